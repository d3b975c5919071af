"""Record a formula as a graph of elementwise operations and reductions."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, NamedTuple

from .._types import FLOATS, INTEGERS, Formula

REDUCTIONS = ("max", "sum")


class Input(NamedTuple):
    """An operand. `dtype` is as stored: floats are read as the working type, integers as int64.

    A full one varies along the slice, a per-slice one does not, and a number is passed by value.
    """

    name: str
    dtype: str
    kind: Literal["full", "slice", "number"]


@dataclass(frozen=True, eq=False)
class Node:
    """One value. Nodes are shared: the same operation on the same arguments is the same node.

    Leaves: input (`value` is its index), constant (`value`), position, length.
    Elementwise: add, subtract, multiply, divide, negative, equal, less, less_equal, logical_and,
    logical_or, logical_not, where, astype, exp, expm1, log1p. Reductions: max, sum.
    The argument of exp and expm1 must be too small to overflow them: subtract the maximum first.
    """

    op: str
    args: tuple[Node, ...]
    dtype: str
    value: Any
    varies: bool  # Along the slice; otherwise there is one value a slice.
    depth: int  # How many rounds of reductions must end before it is known.


class Graph(NamedTuple):
    formula: Formula
    inputs: tuple[Input, ...]
    outputs: tuple[Node, ...]
    gives_tuple: bool  # Even of one output.
    reductions: tuple[Node, ...]  # In the order that the formula asks for them.
    work: str
    position_type: str


@cache
def record(formula: Formula, inputs: tuple[Input, ...], work: str, index: str = "int32") -> Graph:
    recorder = _Recorder(work, index)
    operands = {spec.name: recorder.input(i, spec) for i, spec in enumerate(inputs)}
    results = formula(recorder, recorder, **operands)
    gives_tuple = isinstance(results, tuple)
    outputs = tuple(result.node for result in (results if gives_tuple else (results,)))
    return Graph(formula, inputs, outputs, gives_tuple, tuple(recorder.reductions), work, index)


def outline(formula: Formula, dtypes: Mapping[str, str], work: str) -> tuple[tuple[str, ...], bool]:
    """A formula's reductions, and whether it gives one value a slice, from its operands' types."""
    first, *others = dtypes.items()
    graph = record(formula, (Input(*first, "full"), *(Input(*o, "slice") for o in others)), work)
    return tuple(node.op for node in graph.reductions), not graph.outputs[0].varies


def ordered(roots: Iterable[Node], known: Container[Node] = ()) -> list[Node]:
    """The nodes that `roots` need, arguments first, not looking at or behind the `known`."""
    found: dict[Node, None] = {}

    def visit(node: Node) -> None:
        if node not in found and node not in known:
            for arg in node.args:
                visit(arg)
            found[node] = None

    for root in roots:
        visit(root)
    return list(found)


def _operator(op: str, reflected: bool = False) -> Callable[[_Symbol, Any], _Symbol]:
    def method(self: _Symbol, other: Any) -> _Symbol:
        return self.recorder.apply(op, *((other, self) if reflected else (self, other)))

    return method


class _Symbol:
    """What a formula holds in place of an array."""

    def __init__(self, recorder: _Recorder, node: Node) -> None:
        self.recorder, self.node, self.dtype = recorder, node, node.dtype

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __lt__, __gt__ = _operator("less"), _operator("less", True)
    __le__, __ge__ = _operator("less_equal"), _operator("less_equal", True)
    __and__, __or__ = _operator("logical_and"), _operator("logical_or")
    __eq__ = _operator("equal")  # type: ignore[assignment]

    def __ne__(self, other: object) -> Any:
        return ~self.recorder.apply("equal", self, other)

    def __neg__(self) -> _Symbol:
        return self.recorder.apply("negative", self)

    def __invert__(self) -> _Symbol:
        return self.recorder.apply("logical_not", self)

    def __bool__(self) -> bool:
        raise TypeError("a formula cannot branch on a value; use xp.where")


class _Recorder:
    """Stands in for both `xp` and `along`."""

    float32, float64, int32, int64 = "float32", "float64", "int32", "int64"

    def __init__(self, work: str, index: str) -> None:
        self._work, self._index = work, index
        self._nodes: dict[object, Node] = {}
        self.reductions: list[Node] = []

    def input(self, index: int, spec: Input) -> _Symbol:
        dtype = (
            self._work if spec.dtype in FLOATS else "int64" if spec.dtype in INTEGERS else "bool"
        )
        return self._node("input", (), dtype, index, varies=spec.kind == "full")

    def apply(self, op: str, *args: Any) -> _Symbol:
        operands = self._alike(args)
        compares = op in ("equal", "less", "less_equal")
        return self._node(op, operands, "bool" if compares else operands[0].dtype)

    def where(self, condition: _Symbol, chosen: Any, otherwise: Any) -> _Symbol:
        branches = self._alike((chosen, otherwise))
        return self._node("where", (condition.node, *branches), branches[0].dtype)

    def astype(self, x: _Symbol, dtype: str) -> _Symbol:
        return x if x.dtype == dtype else self._node("astype", (x.node,), dtype)

    def exp(self, x: _Symbol) -> _Symbol:
        return self.apply("exp", x)

    def expm1(self, x: _Symbol) -> _Symbol:
        return self.apply("expm1", x)

    def log1p(self, x: _Symbol) -> _Symbol:
        return self.apply("log1p", x)

    def max(self, x: _Symbol) -> _Symbol:
        return self._reduce("max", x)

    def sum(self, x: _Symbol) -> _Symbol:
        return self._reduce("sum", x)

    @property
    def position(self) -> _Symbol:
        return self._node("position", (), self._index, varies=True)

    @property
    def length(self) -> _Symbol:
        return self._node("length", (), "int64")

    def _reduce(self, op: str, x: _Symbol) -> _Symbol:
        result = self._node(op, (x.node,), x.dtype)
        self.reductions.append(result.node)
        return result

    def _alike(self, args: tuple[Any, ...]) -> tuple[Node, ...]:
        """Numbers take the type of the symbols beside them, which must agree."""
        (dtype,) = {arg.dtype for arg in args if isinstance(arg, _Symbol)} or {self._work}
        cast = float if dtype in FLOATS else int
        return tuple(
            (arg if isinstance(arg, _Symbol) else self._node("constant", (), dtype, cast(arg))).node
            for arg in args
        )

    def _node(
        self, op: str, args: tuple[Node, ...], dtype: str, value: Any = None, varies: bool = False
    ) -> _Symbol:
        reduces = op in REDUCTIONS
        varies = not reduces and (varies or any(arg.varies for arg in args))
        depth = max((arg.depth for arg in args), default=0) + reduces
        node = Node(op, args, dtype, value, varies, depth)
        return _Symbol(self, self._nodes.setdefault((op, args, dtype, repr(value)), node))
