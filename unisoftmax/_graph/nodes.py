"""The graph: elementwise operations, and reductions along a slice."""

from __future__ import annotations

import json
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, Literal, NamedTuple, TypeAlias

REDUCTIONS = ("max", "peak", "sum")

# A full operand varies along the slice, a per-slice one does not, and a number is passed by value.
Kind: TypeAlias = Literal["full", "slice", "number"]


class Input(NamedTuple):
    dtype: str  # That it is read as, whatever it is stored in.
    kind: Kind


class Node:
    """One value. Its `op` is one of the table in `operations.py`, a reduction, or one of these:

    input       `value` is its place among the inputs
    constant    `value` is the number
    position    each entry's index in its slice
    length      the number of entries in a slice
    merged      its first argument, a sum. The second is that sum's merge rule; see `rounds.py`
    shortcut    its first argument. The third is as good where the second, one a slice, holds
    native      see `Along.native`. `value` is its name and its fill
    native sum  see `Along.native_sum`. `value` is its name
    own         inside a merge rule, one tile's own value of its argument
    """

    __slots__ = ("args", "depth", "dtype", "op", "sign", "value", "varies")

    def __init__(
        self,
        op: str,
        args: Sequence[Node],
        dtype: str,
        value: Any = None,
        varies: bool | None = None,
    ) -> None:
        self.op, self.args, self.dtype, self.value = op, tuple(args), dtype, value
        # Whether it varies along the slice. Otherwise there is one value a slice.
        self.varies: bool = _varies(op, args) if varies is None else varies
        # How many rounds of reductions must end before it is known.
        self.depth: int = max((arg.depth for arg in args), default=0) + (op in REDUCTIONS)
        # -1 for a multiple of a gap, which is never above 0; 1 if it is never below; else 0.
        self.sign: int = _sign(self)

    def on(self, args: Sequence[Node]) -> Node:
        """The same operation on other arguments."""
        return Node(self.op, args, self.dtype, self.value) if args else self


def input_node(place: int, spec: Input) -> Node:
    return Node("input", (), spec.dtype, place, varies=spec.kind == "full")


def spread(node: Node) -> Node:
    """A per-slice value as a full one."""
    return node if node.varies else Node("spread", (node,), node.dtype)


class Graph:
    """A formula with its types fixed. Graphs with the same text are one object; see `graph_of`."""

    def __init__(self, text: str) -> None:
        self.text = text
        work, inputs, steps, outputs = json.loads(text)
        self.work: str = work
        self.inputs = tuple(Input(*spec) for spec in inputs)
        self.nodes: list[Node] = []
        for op, args, dtype, value in steps:
            if op == "input":
                self.nodes.append(input_node(value, self.inputs[value]))
            else:
                self.nodes.append(Node(op, [self.nodes[i] for i in args], dtype, value))
        self.outputs = tuple(self.nodes[i] for i in outputs)
        self.reductions = tuple(node for node in self.nodes if node.op in REDUCTIONS)

    def __reduce__(self) -> tuple[Any, ...]:
        return from_text, (self.text,)

    def __repr__(self) -> str:
        return self.text


@cache
def from_text(text: str) -> Graph:
    return Graph(text)


def graph_of(inputs: Mapping[int, Input], outputs: Sequence[Node], work: str) -> Graph:
    """Number the inputs, which come by their places, in order. Repeated work is done once."""
    places = {place: i for i, place in enumerate(inputs)}
    steps: dict[str, int] = {}
    numbers: dict[Node, int] = {}
    for node in ordered(outputs):
        value = places[node.value] if node.op == "input" else node.value
        step = json.dumps([node.op, [numbers[arg] for arg in node.args], node.dtype, value])
        numbers[node] = steps.setdefault(step, len(steps))
    head = json.dumps([work, list(inputs.values())]).removesuffix("]")
    return from_text(f"{head}, [{', '.join(steps)}], {[numbers[node] for node in outputs]}]")


def ordered(roots: Iterable[Node], known: Container[Node] = ()) -> list[Node]:
    """The nodes that `roots` need, arguments first, not looking at or behind the `known`."""
    found: dict[Node, None] = {}
    waiting = list(roots)[::-1]
    while waiting:
        node = waiting[-1]
        if node in found or node in known:
            waiting.pop()
        elif missing := [arg for arg in node.args if arg not in found and arg not in known]:
            waiting += reversed(missing)
        else:
            found[waiting.pop()] = None
    return list(found)


def rewritten(
    roots: Sequence[Node],
    rewrite: Callable[[Node, list[Node]], Node] = Node.on,
    known: Mapping[Node, Node] | None = None,
) -> list[Node]:
    """Copies of `roots`. `rewrite` makes each node's copy from those of its arguments."""
    copies = dict(known or {})
    for node in ordered(roots, copies):
        copies[node] = rewrite(node, [copies[arg] for arg in node.args])
    return [copies[root] for root in roots]


def _varies(op: str, args: Sequence[Node]) -> bool:
    if op in (*REDUCTIONS, "merged", "native sum"):
        return False
    return op in ("position", "spread", "own") or any(arg.varies for arg in args)


def _sign(node: Node) -> int:
    signs = [arg.sign for arg in node.args]
    match node.op:
        case "constant":
            return int(node.value > 0)
        case "abs" | "exp" | "sqrt":
            return 1
        case "gap":
            return -1
        case "multiply" | "divide":
            return signs[0] * signs[1]
        case "spread":
            return signs[0]
        case "subtract":
            values, top = node.args
            return -1 if top.op in ("max", "peak") and top.args == (values,) else 0
    return 0
