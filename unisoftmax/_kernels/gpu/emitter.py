"""Graph nodes as Triton statements, on tiles of [slices, positions]."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..._graph.nodes import REDUCTIONS, Graph, Node
from ..._graph.operations import OPERATIONS
from .source import Source

_OPERATIONS = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "divide({}, {})",
    "negative": "-{}",
    "equal": "{} == {}",
    "less": "{} < {}",
    "less_equal": "{} <= {}",
    "logical_and": "{} & {}",
    "logical_or": "{} | {}",
    "logical_not": "~{}",
    "where": "tl.where({}, {}, {})",
    "abs": "tl.abs({})",
    "sqrt": "sqrt({})",
    "exp": "exp({})",
    "log": "tl.log({})",
    "gap": "{} - {}",  # A kernel reads the same bits wherever it reads them.
    "spread": "{}",
}
LACKING = frozenset(OPERATIONS) - {*_OPERATIONS, "astype"}
_LONGEST_RUN = 8  # Of values that one thread adds one after another.


class Part(NamedTuple):
    """Some positions of each slice in a tile. Reductions span all of the tile's parts."""

    width: int
    position: str
    inside: str


class Emitter(NamedTuple):
    source: Source
    slices: int
    threads: int
    rough_exp: bool  # The result is so narrow that the hardware's exponential is exact for it.

    def emit(
        self, graph: Graph, parts: Sequence[Part], leaf: Callable[[Node, int], str]
    ) -> list[list[str]]:
        """Each output's variable in each part. `leaf` gives an input, or the length, in a part."""
        values: dict[Node, list[str]] = {}
        for node in graph.nodes:
            if node.op in REDUCTIONS:
                values[node] = [self._reduced(node.op, values[node.args[0]], parts)] * len(parts)
                continue
            found = [
                self.source.let(
                    self._expression(node, [values[a][k] for a in node.args], part) or leaf(node, k)
                )
                for k, part in enumerate(parts if node.varies else parts[:1])
            ]
            values[node] = found if node.varies else found * len(parts)
        return [values[node] for node in graph.outputs]

    def _expression(self, node: Node, args: list[str], part: Part) -> str:
        if node.op == "constant":
            number = f'float("{node.value}")' if isinstance(node.value, float) else node.value
            return f"tl.full([], {number}, tl.{'int1' if node.dtype == 'bool' else node.dtype})"
        if node.op in ("astype", "position"):
            return f"{args[0] if args else part.position}.to(tl.{node.dtype})"
        if node.op == "exp" and node.args[0].sign < 0:
            return f"tl.exp({args[0]})" if self.rough_exp else f"exp_of_gap({args[0]})"
        return _OPERATIONS.get(node.op, "").format(*args)

    def _reduced(self, op: str, terms: list[str], parts: Sequence[Part]) -> str:
        let, total = self.source.let, ""
        identity, combined = (
            ("0.0", "{} + {}") if op == "sum" else ('float("-inf")', "larger({}, {})")
        )
        for term, part in zip(terms, parts, strict=True):
            term, width = let(f"tl.where({part.inside}, {term}, {identity})"), part.width
            # A thread adds its own values in a row, so halve first, within its registers.
            while op == "sum" and width > _LONGEST_RUN * max(1, self.threads // self.slices):
                width //= 2
                term = let(f"tl.sum(tl.reshape({term}, [{self.slices}, 2, {width}]), 1)")
            reduction = "tl.sum({}, 1" if op == "sum" else "tl.reduce({}, 1, larger"
            term = let(reduction.format(term) + ")")
            # A lone slice's values are scalars, which tie no two parts to one register layout.
            term = let(f"{term}[:, None]" if self.slices > 1 else f"tl.sum({term}, 0)")
            total = let(combined.format(total, term)) if total else term
        return total
