"""Line up the chunks of a call's arrays. Along each axis, the first that spans it keeps its own."""

from collections.abc import Sequence
from itertools import count
from math import isnan
from typing import TypeAlias

import dask.array as da
import numpy as np

from ..._graph.task import Port, Task
from ..._types import Array
from .tasks import Pairing

Indexed: TypeAlias = tuple[Array, tuple[int, ...]]  # An array, and the axis of each dimension.


class Lineup:
    def __init__(self, task: Task, operands: Sequence[Array]) -> None:
        self._task, self._operands = task, operands
        self._owners: dict[int | None, tuple[int, int]] = {}
        for place, port in enumerate(task.inputs):
            self._owners = {axis: (place, i) for i, axis in enumerate(port.axes)} | self._owners
        self.chunks = [array.chunks[i] for array, i in map(self.owner, range(task.rank))]
        self.pairings: tuple[Pairing, ...] = ()
        self.arrays = {
            place: (self._aligned(place, port), self.index(port.axes))
            for place, port in enumerate(task.inputs)
            if port.kind != "number"
        }

    def owner(self, axis: int) -> tuple[Array, int]:
        """The array that gives an axis its chunks, and its dimension there."""
        place, dimension = self._owners[axis]
        return self._operands[place], dimension

    def index(self, axes: Sequence[int | None]) -> tuple[int, ...]:
        """A single chunk is broadcast along any axis, so one of length 1 takes any that is free."""
        free = (axis for axis in count() if axis not in axes)
        return tuple(next(free) if axis is None else axis for axis in axes)

    def _aligned(self, place: int, port: Port) -> Array:
        array, wanted, to_cut = self._operands[place], {}, []
        for own, axis in enumerate(port.axes):
            size = array.shape[own]
            if axis is None and isnan(size):
                raise ValueError(
                    f"{port.name} must have length 1 along the axis, not an unknown one"
                )
            if axis is None:
                if array.numblocks[own] > 1:  # The others are empty.
                    array = array.blocks[*[slice(None)] * own, array.chunks[own].index(1)]
            elif self._owners[axis][0] == place:
                continue
            elif size == 0 == sum(self.chunks[axis]):
                array = array.blocks[*[slice(None)] * own, 0]
            elif not isnan(size + sum(self.chunks[axis])):
                wanted[own] = self.chunks[axis]
            elif array.numblocks[own] == len(self.chunks[axis]):
                self.pairings += (Pairing(place, own, *self._owners[axis]),)
            elif array.numblocks[own] == 1:
                to_cut.append((own, axis))
            else:
                owner = self._task.inputs[self._owners[axis][0]].name
                raise ValueError(
                    f"{port.name} has {array.numblocks[own]} chunks along axis {axis} and {owner} "
                    f"has {len(self.chunks[axis])}, but sizes are unknown; "
                    "call compute_chunk_sizes()"
                )
        array = array.rechunk(wanted) if wanted else array
        for own, axis in to_cut:
            index = tuple(range(array.ndim))
            array = da.blockwise(
                _cut,
                index,
                *(array, index, spans(*self.owner(axis)), (own,), own, None, port.name, None),
                adjust_chunks={own: self.chunks[axis]},
                align_arrays=False,
                meta=array._meta,
            )
        return array


def spans(array: Array, axis: int) -> Array:
    """One chunk for each along `axis`: where it starts and stops, and the length of the axis."""
    if not isnan(array.shape[axis]):
        return da.from_array(_spans(array.chunks[axis]), chunks=3)
    line = array.blocks[tuple(slice(None) if i == axis else 0 for i in range(array.ndim))]
    others = [i for i in range(array.ndim) if i != axis]
    options = {"align_arrays": False, "meta": np.empty(0, np.int64)}
    sizes = line.map_blocks(
        _size, axis, chunks=(1,) * array.ndim, meta=np.empty((0,) * array.ndim, np.int64)
    ).squeeze(tuple(others))
    length = 3 * array.numblocks[axis]
    return da.blockwise(_spans, "j", sizes, "i", new_axes={"j": length}, **options).rechunk(3)


def _size(chunk: Array, axis: int) -> Array:
    return np.full((1,) * chunk.ndim, chunk.shape[axis], np.int64)


def _spans(sizes: Array) -> Array:
    stops = np.cumsum(sizes, dtype=np.int64)
    return np.column_stack([stops - np.ravel(sizes), stops, np.full_like(stops, stops[-1])]).ravel()


def _cut(chunk: Array, span: Array, axis: int, name: str) -> Array:
    start, stop, length = span
    if chunk.shape[axis] != length:
        raise ValueError(f"{name} has length {chunk.shape[axis]} along axis {axis}, not {length}")
    return chunk[*[slice(None)] * axis, start:stop]
