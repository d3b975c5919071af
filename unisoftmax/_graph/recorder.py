"""What a formula is given in place of arrays and a library, so that running it builds a graph."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import cache, partial
from typing import Any, NamedTuple

from .._types import FLOATS, Array
from .nodes import Graph, Node, graph_of, rewritten, spread
from .operations import OPERATIONS


class Types(NamedTuple):
    work: str  # Of floats.
    integer: str = "int64"  # The widest that the library has.
    position: str = "int32"  # Wide enough for the slice.


def _operator(op: str, reflected: bool = False) -> Callable[[Symbol, Any], Symbol]:
    def method(self: Symbol, other: Any) -> Any:
        if not isinstance(other, Symbol | int | float):
            return NotImplemented
        return _applied(op, *((other, self) if reflected else (self, other)))

    return method


class Symbol:
    """An array, to a formula."""

    def __init__(self, node: Node) -> None:
        self.node, self.dtype, self.varies = node, node.dtype, node.varies

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __lt__, __gt__ = _operator("less"), _operator("less", True)
    __le__, __ge__ = _operator("less_equal"), _operator("less_equal", True)
    __and__, __or__ = _operator("logical_and"), _operator("logical_or")
    __eq__ = _operator("equal")  # type: ignore[assignment]

    def __ne__(self, other: object) -> Any:
        return ~_applied("equal", self, other)

    def __neg__(self) -> Symbol:
        return _applied("negative", self)

    def __abs__(self) -> Symbol:
        return _applied("abs", self)

    def __invert__(self) -> Symbol:
        return _applied("logical_not", self)

    def __bool__(self) -> bool:
        raise TypeError("a formula cannot branch on a value; use xp.where")


class Recorder:
    """A formula's `xp`. It has the operations of the table, under their array-API names."""

    float32, float64, int32, int64 = "float32", "float64", "int32", "int64"

    def __init__(self, work: str) -> None:
        self.work = work

    def __getattr__(self, name: str) -> Callable[..., Symbol]:
        if name not in OPERATIONS:
            raise AttributeError(f"formulas have no xp.{name}; they have {', '.join(OPERATIONS)}")
        return partial(_applied, name)

    def asarray(self, number: float, dtype: str | None = None) -> Symbol:
        return Symbol(_constant(number, dtype or self.work))

    def where(self, condition: Symbol, chosen: Array, otherwise: Array) -> Symbol:
        if not isinstance(chosen, Symbol) and not isinstance(otherwise, Symbol):
            chosen = self.asarray(chosen)
        branches = _alike("where", chosen, otherwise)
        return Symbol(Node("where", (condition.node, *branches), branches[0].dtype))

    def astype(self, x: Symbol, dtype: str) -> Symbol:
        if dtype == "bool" != x.dtype:
            return Symbol((x != 0).node)
        return x if x.dtype == dtype else Symbol(Node("astype", (x.node,), dtype))


class Along:
    """What a formula may ask about its slice. A reduction gives one value a slice."""

    def __init__(self, types: Types) -> None:
        self._types = types

    def sum(self, values: Array) -> Array:
        """Accurate to a few roundings at any length."""
        return _reduced("sum", values)

    def max(self, values: Array) -> Array:
        """NaN if any value is, and -inf if there are none."""
        return _reduced("max", values)

    def peak(self, values: Array) -> Array:
        """A cheaper `max`, to shift by: it may pass over NaN, and it has no derivative."""
        return _reduced("peak", values)

    def gap(self, values: Array, peak: Array) -> Array:
        """`values - peak`, for values that are at most `peak`.

        It is exactly 0 at the peak and never above, even where a compiler would join the
        subtraction to the step that made the values. Its exponential is the cheaper one.
        """
        return _applied("gap", values, peak)

    def spread(self, value: Array) -> Array:
        """A per-slice value at each of the slice's entries."""
        return Symbol(spread(value.node))

    @property
    def position(self) -> Array:
        """Each entry's index in its slice, which must lie along one axis."""
        return Symbol(Node("position", (), self._types.position))

    @property
    def length(self) -> Array:
        """The number of entries in a slice."""
        return Symbol(Node("length", (), self._types.integer))

    def shortcut(self, careful: Array, holds: Array, quick: Array) -> Array:
        """`careful`, for which `quick` may stand in the slices where `holds` does.

        A kernel that can branch then pays for rare cases only in the slices that have them.
        Everywhere else, and for derivatives, it is `careful` alone.
        """
        if holds.varies:
            raise TypeError("a shortcut holds for a whole slice, or not at all")
        args = (spread(careful.node), holds.node, spread(quick.node))
        return Symbol(Node("shortcut", args, careful.dtype))

    def native(self, name: str, logits: Array, factor: Array, fill: float) -> Array:
        """The library's own function of that name along the slice. Only for an exported formula.

        It is of `logits` times `factor`, if there is one. A slice that is all -inf gives `fill`.
        """
        args = [spread(logits.node), *([] if factor is None else [factor.node])]
        return Symbol(Node("native", args, logits.dtype, [name, fill]))

    def native_sum(self, name: str, logits: Array) -> Array:
        """As `native`, for a function that gives one value a slice."""
        return Symbol(Node("native sum", [spread(logits.node)], logits.dtype, name))

    # Merge rules, which save a split slice a round; see `rounds.py`.

    def merged(self, total: Array, share: Array) -> Array:
        """The sum `total`, which for a slice in tiles is the sum of each tile's `share`."""
        return Symbol(Node("merged", (total.node, share.node), total.dtype))

    def own(self, value: Array) -> Array:
        """In a `share`, what a per-slice value would be if the tile were the whole slice."""
        return Symbol(Node("own", (value.node,), value.dtype))


@cache
def careful(graph: Graph) -> Graph:
    """With no shortcut."""
    outputs = rewritten(
        graph.outputs, lambda n, args: args[0] if n.op == "shortcut" else n.on(args)
    )
    return graph_of(dict(enumerate(graph.inputs)), outputs, graph.work)


@cache
def lowered(graph: Graph, lacking: Collection[str], branches: bool = False) -> Graph:
    """For whole slices, so with no merge rules, on a target that lacks some operations."""
    xp = Recorder(graph.work)

    def lower(node: Node, args: list[Node]) -> Node:
        if node.op == "merged" or (node.op == "shortcut" and not branches):
            return args[0]
        if node.op in lacking and (built := OPERATIONS[node.op].built):
            return rewritten([built(xp, *map(Symbol, args)).node], lower, dict(zip(args, args)))[0]  # noqa: B905
        return node.on(args)

    return graph_of(dict(enumerate(graph.inputs)), rewritten(graph.outputs, lower), graph.work)


def _applied(op: str, *args: Any) -> Symbol:
    operands = _alike(op, *args)
    return Symbol(Node(op, operands, operands[0].dtype if OPERATIONS[op].slopes else "bool"))


def _reduced(op: str, values: Symbol) -> Symbol:
    return Symbol(Node(op, (spread(values.node),), values.dtype))


def _alike(op: str, *args: Any) -> list[Node]:
    """Numbers take the type of the symbols beside them, which must agree."""
    dtypes = sorted({arg.dtype for arg in args if isinstance(arg, Symbol)})
    if len(dtypes) != 1:
        raise TypeError(f"{op} needs operands of one type, not {dtypes}; use xp.astype")
    return [arg.node if isinstance(arg, Symbol) else _constant(arg, *dtypes) for arg in args]


def _constant(number: float, dtype: str) -> Node:
    if dtype not in FLOATS and number != int(number):
        raise TypeError(f"{number} is not of the type {dtype} beside it; use xp.astype")
    kind = float if dtype in FLOATS else bool if dtype == "bool" else int
    return Node("constant", (), dtype, kind(number))
