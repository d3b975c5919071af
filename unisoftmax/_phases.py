"""A formula for a slice cut into tiles or chunks, as three formulas derived from its text.

`summarize` gives the results of one tile's reductions. `merge` reduces those over the tiles.
`finish` runs the text again, with the merged results in place of the reductions. The last two take
them as the operands `summary0`, `summary1`, ...

A tile that is not the first needs the optional per-slice operands `start` and `length`, its place
in the slice and the slice's length, if the formula asks for positions.
"""

from collections.abc import Callable, Iterable
from functools import cache

from ._formulas import MERGES
from ._types import Along, Array, Formula, Namespace

_SUMMARIZED: dict[Formula, Formula] = {}


def merge_rule(formula: Formula) -> Formula | None:
    """A chunk may be cut into tiles in its turn, and its summary merges as the formula's does."""
    return merge_rule(_SUMMARIZED[formula]) if formula in _SUMMARIZED else MERGES.get(formula)


def summary_operands(summary: Iterable[Array]) -> dict[str, Array]:
    return {f"summary{i}": value for i, value in enumerate(summary)}


@cache
def summarize(formula: Formula) -> Formula:
    def summarized(xp: Namespace, along: Along, **operands: Array) -> tuple[Array, ...]:
        summary = []

        def reduce(operation: str, values: Array) -> Array:
            summary.append(getattr(along, operation)(values))
            return summary[-1]

        tile = _Tile(xp, along, reduce, operands)
        formula(xp, tile, **operands)
        return tuple(summary)

    _SUMMARIZED[summarized] = formula
    return summarized


@cache
def merge(formula: Formula, operations: tuple[str, ...]) -> Formula:
    """`operations` names the formula's reductions, in order. Pass only per-slice operands."""

    def merged(xp: Namespace, along: Along, **operands: Array) -> tuple[Array, ...]:
        summary = _take_summary(operands)
        if rule := merge_rule(formula):
            return tuple(rule(xp, along, summary, **operands))
        return tuple(getattr(along, op)(part) for op, part in zip(operations, summary, strict=True))

    return merged


@cache
def finish(formula: Formula) -> Formula:
    def finished(xp: Namespace, along: Along, **operands: Array) -> Array:
        summary = iter(_take_summary(operands))
        tile = _Tile(xp, along, lambda operation, values: next(summary), operands)
        return formula(xp, tile, **operands)

    return finished


def _take_summary(operands: dict[str, Array]) -> list[Array]:
    return [operands.pop(name) for name in list(operands) if name.startswith("summary")]


class _Tile:
    """`along` for one tile. It takes `start` and `length` out of the operands."""

    def __init__(
        self,
        xp: Namespace,
        along: Along,
        reduce: Callable[[str, Array], Array],
        operands: dict[str, Array],
    ) -> None:
        self._xp, self._along, self._reduce = xp, along, reduce
        self._start, self._length = operands.pop("start", None), operands.pop("length", None)

    def max(self, values: Array, /) -> Array:
        return self._reduce("max", values)

    def sum(self, values: Array, /) -> Array:
        return self._reduce("sum", values)

    @property
    def position(self) -> Array:
        position = self._along.position
        if self._start is None:
            return position
        return self._xp.astype(position, self._xp.int64) + self._start

    @property
    def length(self) -> Array:
        return self._along.length if self._length is None else self._length
