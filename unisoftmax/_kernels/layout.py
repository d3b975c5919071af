"""Reduce any shape and strides to one axis and as few batch dimensions as there can be."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from math import inf, prod
from typing import NamedTuple


class Dim(NamedTuple):
    size: int
    strides: tuple[int, ...]  # In elements, for each input and then each output; 0 if broadcast.


class Layout(NamedTuple):
    axis: Dim
    batch: tuple[Dim, ...]  # Never empty; in the leading operand's memory order, slowest first.
    lead: int  # The first of the operands that are broadcast least.

    @property
    def slices(self) -> int:
        return prod(dim.size for dim in self.batch)

    @property
    def is_columns(self) -> bool:
        """Whether neighbouring slices lie closer in the leading operand than a slice's entries."""
        return _distance(self.batch[-1].strides[self.lead]) < _distance(
            self.axis.strides[self.lead]
        )


def arrange(
    shape: Sequence[int], axes: Sequence[int], strides: Sequence[Sequence[int]]
) -> Layout | None:
    """None if the axes cannot be walked as one. `strides` has a row for each operand."""
    dims = [Dim(size, tuple(row[i] for row in strides)) for i, size in enumerate(shape)]
    repeats = [(row.count(0), sum(row[i] == 0 for i in axes)) for row in strides]
    lead = repeats.index(min(repeats))
    order = memory_order(strides[lead])
    single = [Dim(1, (0,) * len(strides))]
    axis = _joined(dims[i] for i in order if i in axes) or single
    batch = _joined(dims[i] for i in order if i not in axes) or single
    return Layout(axis[0], tuple(batch), lead) if len(axis) == 1 else None


def over_all_axes(
    axes: Sequence[int | None], strides: Sequence[float], sizes: Sequence[int]
) -> list[int]:
    """An operand's stride along each axis, given the axis of each of its own dimensions."""
    own = dict(zip(axes, strides, strict=True))
    return [int(own.get(axis, 0)) * (size > 1) for axis, size in enumerate(sizes)]


def memory_order(strides: Sequence[float]) -> list[int]:
    """The dimensions from slowest to fastest."""
    return sorted(range(len(strides)), key=lambda i: -_distance(strides[i]))


def dense_strides(shape: Sequence[int], order: Sequence[int]) -> tuple[int, ...]:
    strides, step = [0] * len(shape), 1
    for i in reversed(order):
        strides[i], step = step, step * max(shape[i], 1)
    return tuple(strides)


def _distance(stride: float) -> float:
    return abs(stride) or inf  # Nothing is gained by walking a broadcast dimension first.


def _joined(dims: Iterable[Dim]) -> list[Dim]:
    joined: list[Dim] = []
    for dim in dims:
        if dim.size == 1:
            continue
        if joined and joined[-1].strides == tuple(s * dim.size for s in dim.strides):
            dim = Dim(joined.pop().size * dim.size, dim.strides)
        joined.append(dim)
    return joined


Span = tuple[int, int, Sequence[int], Sequence[float]]  # Address, itemsize, shape, strides.


def spans_overlap(first: Span, second: Span) -> bool:
    """Whether two arrays may share memory, other than entry for entry."""
    (low, high), (other_low, other_high) = _bounds(*first), _bounds(*second)
    return first != second and low < other_high and other_low < high


def _bounds(
    address: int, itemsize: int, shape: Sequence[int], strides: Sequence[float]
) -> tuple[float, float]:
    reaches = [(size - 1) * stride * itemsize for size, stride in zip(shape, strides, strict=True)]
    below, above = sum(r for r in reaches if r < 0), sum(r for r in reaches if r > 0)
    return address + below, address + above + itemsize


def overlaps_itself(shape: Sequence[int], strides: Sequence[float]) -> bool:
    """Whether two of an array's entries share memory. Strides are in entries, maybe fractions."""
    dims = sorted((abs(step), size) for size, step in zip(shape, strides, strict=True) if size > 1)
    if 0 in shape:
        return False
    # A dimension that steps past all of the faster ones cannot meet them.
    while dims and dims[-1][0] >= 1 + sum(step * (size - 1) for step, size in dims[:-1]):
        dims.pop()
    reach = sum(step * (size - 1) for step, size in dims)
    if prod(size for _, size in dims) > 1 + reach:
        return True
    places = [0.0]  # Interleaved dimensions, as only as_strided makes them: list every place.
    for step, size in dims:
        places = [place + step * i for place in places for i in range(size)]
    return any(later - earlier < 1 for earlier, later in pairwise(sorted(places)))
