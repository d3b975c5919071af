"""Line an operand's chunks up with those of the first array, which are never changed."""

from math import isnan
from typing import NamedTuple

import dask.array as da
import numpy as np

from .._shapes import without_axes
from .._task import Task
from .._types import Array


class Aligned(NamedTuple):
    array: Array
    axes: tuple[int, ...]  # For each of its axes, the first array's.
    paired: tuple[int, ...]  # Its axes whose chunks can only be seen to match once computed.


def aligned(task: Task, name: str, array: Array, first: Array) -> Aligned:
    axes = tuple(range(first.ndim - array.ndim, first.ndim))
    if name in task.squeezed and array.ndim:
        axes = without_axes(range(first.ndim), task.axes)
    if array is first:
        return Aligned(array, axes, ())
    wanted, paired, to_cut = {}, [], []
    for own, axis in enumerate(axes):
        size, is_known = array.shape[own], not isnan(first.shape[axis])
        may_broadcast = is_known or axis in task.axes or name in ("mask", "temperature")
        if (size == 1 and may_broadcast) or (size == 0 and is_known):
            array = array.blocks[*[slice(None)] * own, array.chunks[own].index(size)]
        elif is_known and not isnan(size):
            wanted[own] = first.chunks[axis]
        elif name == "temperature" and axis in task.axes:
            raise ValueError("temperature must have length 1 along the axis, not an unknown length")
        elif array.numblocks[own] == first.numblocks[axis]:
            paired.append(own)
        elif array.numblocks[own] == 1:
            to_cut.append(own)
        else:
            raise ValueError(
                f"{name} has {array.numblocks[own]} chunks along axis {axis} and {task.names[0]} "
                f"has {first.numblocks[axis]}, but sizes are unknown; call compute_chunk_sizes()"
            )
    array = array.rechunk(wanted) if wanted else array
    for own in to_cut:
        index = tuple(range(array.ndim))
        array = da.blockwise(
            _cut,
            index,
            *(array, index, spans(first, axes[own]), (own,), own, None, name, None),
            adjust_chunks={own: first.chunks[axes[own]]},
            align_arrays=False,
            meta=array._meta,
        )
    return Aligned(array, axes, tuple(paired))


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
    count = 3 * array.numblocks[axis]
    return da.blockwise(_spans, "j", sizes, "i", new_axes={"j": count}, **options).rechunk(3)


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
