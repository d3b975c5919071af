"""Graph nodes as vector instructions."""

import operator
from collections.abc import Callable, Iterable, Sequence
from math import inf

from ...._graph.nodes import Node
from ...._graph.operations import OPERATIONS
from ...._types import HALVES
from ..code import BOOL, TYPES, Code, Value, vector
from ..target import Target
from . import elementary, storage
from .schedule import needs, taken

IDENTITY = {"max": -inf, "peak": -inf, "sum": -0.0}  # -0.0 + x is x, to the bit.
STATE_SIZE = {"max": 1, "peak": 1, "sum": 3}  # Vectors in a running reduction; see `started`.

_OPERATIONS: dict[str, Callable[..., Value]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "equal": Value.equals,
    "less": operator.lt,
    "less_equal": operator.le,
    "logical_and": operator.and_,
    "logical_or": operator.or_,
    "logical_not": operator.invert,
    "where": Value.where,
    "abs": elementary.magnitude,
    "sqrt": lambda x: x.code.intrinsic("sqrt", x),
    "exp": elementary.exp,
    "expm1": elementary.expm1,
    "log": elementary.log,
    "log1p": elementary.log1p,
    "gap": operator.sub,  # A kernel reads the same bits in every pass.
    "spread": lambda value: value,
}
LACKING = frozenset(OPERATIONS) - {*_OPERATIONS, "astype"}


def evaluate(
    code: Code,
    target: Target,
    lanes: int,
    roots: Sequence[Node],
    values: dict[Node, Value],
    leaf: Callable[[Node], Value],
    is_quick: bool,
) -> list[Value]:
    """Emit what `roots` need beyond `values`, which grows. `leaf` gives inputs and reductions."""
    for node in needs(roots, values, is_quick=is_quick):
        if node.op == "shortcut":
            values[node] = values[taken(node, is_quick)]
            continue
        args = [values[arg] for arg in node.args]
        if node.op == "constant":
            values[node] = code.constant(node.value, vector(TYPES[node.dtype], lanes))
        elif node.op == "astype":
            values[node] = _cast(args[0], node.args[0].dtype, node.dtype, target)
        elif node.op == "exp" and node.args[0].sign < 0:
            values[node] = elementary.exp_of_gap(args[0], target.has_fma)
        elif node.op in _OPERATIONS:
            values[node] = _OPERATIONS[node.op](*args)
        else:
            values[node] = leaf(node)
    return [values[root] for root in roots]


def _cast(value: Value, old: str, new: str, target: Target) -> Value:
    """A half is held as it is stored."""
    if old in HALVES:
        return storage.decode(value, old, new, target.has_half)
    if new in HALVES:
        return storage.encode(value, new, target.has_half)
    return value.to(TYPES[new], signed=value.element != BOOL)


def combined(op: str, terms: Sequence[Value]) -> Value:
    """Reduce a few vectors lane by lane, as a tree."""
    if op == "sum":
        return _tree(operator.add, terms)
    if op == "peak" or len(terms) == 1:
        return _tree(Value.at_least, terms)
    # The fast maximum drops NaN. One comparison finds it in two vectors, and all ones is a NaN.
    pairs = zip(terms[::2], [*terms[1::2], terms[-1]], strict=False)
    holds_nan = _tree(operator.or_, [a.unordered(b) for a, b in pairs])
    peak = _tree(Value.at_least, terms).view()
    return (peak | holds_nan.to(peak.element)).view(terms[0].element)


def started(op: str, first: Value) -> list[Value]:
    """The state of a running reduction: a maximum, or a sum, its error and its plain sum."""
    return [first, first.like(0.0), first] if op == "sum" else [first]


def accumulate(op: str, state: list[Value], terms: Sequence[Value]) -> None:
    part = combined(op, terms)
    if op == "peak":
        state[0] = state[0].at_least(part)
        return
    if op == "max":
        # `at_least` keeps a NaN only on its left, so a new one is found apart.
        peak = state[0].at_least(part).view()
        state[0] = (peak | part.unordered(part).to(peak.element)).view(part.element)
        return
    total, error, plain = state  # Kahan's sum: its error does not grow with the length.
    corrected = part - error
    grown = total + corrected
    state[:] = grown, (grown - total) - corrected, plain + part


def finished(op: str, state: Sequence[Value]) -> Value:
    if op != "sum":
        return state[0]
    total, _, plain = state  # After an infinite term the error is NaN, and the plain sum is right.
    return (abs(total) < inf).where(total, plain)


def across(op: str, rows: Sequence[Value]) -> Value:
    """Lane i is the reduction of all lanes of rows[i]. Every row goes through the same tree."""
    lanes = rows[0].lanes
    while (half := len(rows) // 2) > 0:
        low = [i + lanes - half if i & half else i for i in range(lanes)]
        high = [pick + half for pick in low]
        pairs = zip(rows[:half], rows[half:], strict=True)
        rows = [combined(op, [a.shuffle(low, b), a.shuffle(high, b)]) for a, b in pairs]
    return rows[0]


def _tree(operation: Callable[[Value, Value], Value], terms: Iterable[Value]) -> Value:
    level = list(terms)
    while len(level) > 1:
        odd = level[-1:] * (len(level) % 2)
        level = [*map(operation, level[::2], level[1::2]), *odd]
    return level[0]
