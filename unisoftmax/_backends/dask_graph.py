"""The Dask graph of a call: one task a chunk, or for a split axis summarize, merge and finish."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, product
from math import isnan
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array
from dask.graph_manipulation import clone
from dask.highlevelgraph import HighLevelGraph
from dask.tokenize import tokenize

from .. import _formulas, _phases
from .._graph.nodes import outline
from .._shapes import without_axes
from .._switch import switched_off
from .._task import Runner, Task
from .._types import Array
from . import backend_of, dask_tasks
from .dask_chunks import aligned, spans
from .dask_purity import is_repeatable_read
from .dask_tasks import Job

_FAN_IN = 32  # Summaries that one task merges. Each level of merging adds a rounding.
_HELD_BYTES = 2**27  # Chunks that share their slices wait in memory for the merge up to this size.

Indexed = tuple[Array, tuple[int, ...]]  # An array, and for each of its axes the first array's.


class _Plan(NamedTuple):
    job: Job
    arrays: list[Indexed]
    is_split: bool
    is_per_slice: bool


def over_chunks(task: Task, *operands: Array) -> Array:
    job, arrays, is_split, is_per_slice = _plan(task, operands)
    first, index = arrays[0]
    batch = without_axes(index, task.axes)
    meta = meta_from_array(first._meta, len(index if task.keepdims else batch), task.result)
    if is_per_slice and task.keepdims:
        result_index = tuple(~axis if axis in task.axes else axis for axis in index)
        new_axes = {~axis: 1 for axis in task.axes}
    else:
        result_index, new_axes = batch if is_per_slice else index, {}
    if not is_split:
        return _mapped(dask_tasks.whole, job, result_index, arrays, meta, new_axes=new_axes)

    merged = _merged(job, _mapped(dask_tasks.summarize, job, index, arrays, first._meta))
    if is_per_slice:
        arrays = []
    elif _slab_bytes(first, task.axes) > _HELD_BYTES:
        arrays = [(_read_again(array, merged), axes) for array, axes in arrays]
    arrays = [(merged, batch), *arrays]
    return _mapped(dask_tasks.finish, job, result_index, arrays, meta, new_axes=new_axes)


def jacobian(task: Task, y: Array) -> Array:
    job = Job(task, {}, (), (), (), switched_off.get())
    *batch, i, j, k = range(y.ndim + 2)
    rows, count = (y, (*batch, i)), y.numblocks[-1]
    meta = meta_from_array(y._meta, dtype=task.work)
    totals = _mapped(dask_tasks.chunk_total, job, (*batch, i), [rows], meta, adjust_chunks={i: 1})
    totals = da.blockwise(
        dask_tasks.joined, (*batch, k), totals, (*batch, i), new_axes={k: count}, meta=meta
    )
    numbers = da.arange(count, chunks=1)
    arrays = [rows, (y, (*batch, j)), (numbers, (i,)), (numbers, (j,)), (totals, (*batch, k))]
    meta = meta_from_array(backend_of(meta).adopt(meta, "y"), y.ndim + 1, task.result)
    return _mapped(dask_tasks.jacobian_block, job, (*batch, i, j), arrays, meta)


def chunk_runner(task: Task, operands: Sequence[Array]) -> Runner:
    """The path of the largest chunk; for a split axis, that of its first phase."""
    if task.formula is _formulas.softmax_jacobian:
        chunk = _sample(operands[0])
        return backend_of(chunk).runner(task, [chunk])
    job, arrays, is_split, _ = _plan(task, operands)
    named, _ = dask_tasks.plain_operands(job._replace(paired=()), [_sample(a) for a, _ in arrays])
    library = backend_of(next(iter(named.values()))).name
    if is_split:
        runner = job.runner(_phases.summarize(task.formula), named, result=task.work, keepdims=True)
    else:
        runner = job.runner(task.formula, named)
    how = "summarized, merged and finished" if is_split else "one at a time"
    return runner._replace(reason=f"{library} chunks, {how}: {runner.reason}")


def _plan(task: Task, operands: Sequence[Array]) -> _Plan:
    first, named = operands[0], task.named(operands)
    numbers = {name: value for name, value in named.items() if not isinstance(value, da.Array)}
    found = {name: aligned(task, name, named[name], first) for name in named if name not in numbers}
    arrays = {name: (one.array, one.axes) for name, one in found.items()}
    full = [
        name
        for name, (array, axes) in arrays.items()
        if any(size != 1 for size, axis in zip(array.shape, axes, strict=True) if axis in task.axes)
    ]
    is_split = any(first.numblocks[axis] > 1 for axis in task.axes)
    if is_split and "label" in named:
        arrays["span"] = spans(first, task.axes[0]), task.axes
    operations, is_per_slice = _reductions(task, named)
    job = Job(
        task._replace(names=tuple(arrays)),
        numbers,
        tuple(dict.fromkeys([next(iter(named)), *full, "mask"])),  # A masked array brings a mask.
        tuple((name, own, one.axes[own]) for name, one in found.items() for own in one.paired),
        operations,
        switched_off.get(),
    )
    return _Plan(job, list(arrays.values()), is_split, is_per_slice)


def _reductions(task: Task, named: dict[str, Array]) -> tuple[tuple[str, ...], bool]:
    """The formula's reductions, and whether its result has one value a slice."""
    if task.formula in (dask_tasks.integer_gaps, dask_tasks.integer_peak):
        return ("max",), task.formula is dask_tasks.integer_peak
    types = {name: np.result_type(value).name for name, value in named.items()}
    return outline(task.formula, types, task.work)


def _mapped(
    step: Callable[..., Any],
    job: Job,
    index: tuple[int, ...],
    arrays: Sequence[Indexed],
    meta: Array,
    **options: Any,
) -> Array:
    token = tokenize(step, job, [(array.name, axes) for array, axes in arrays])
    return da.blockwise(
        partial(step, job),
        index,
        *chain.from_iterable(arrays),
        name=f"{job.task.formula.__name__}-{step.__name__}-{token}",
        align_arrays=False,
        meta=meta,
        **options,
    )


def _merged(job: Job, summaries: Array) -> Array:
    """One summary for each set of chunks that share their slices."""
    axes, merge = job.task.axes, partial(dask_tasks.merge, job)
    name = f"{job.task.formula.__name__}-merge-{tokenize(summaries.name)}"
    groups: dict[tuple[int, ...], list[Any]] = {}
    for block in product(*map(range, summaries.numblocks)):
        groups.setdefault(without_axes(block, axes), []).append((summaries.name, *block))
    layer: dict[Any, Any] = {}
    for batch, keys in groups.items():
        while len(keys) > _FAN_IN:
            level = {
                (f"partial-{name}", *batch, len(keys), i): (merge, keys[i : i + _FAN_IN])
                for i in range(0, len(keys), _FAN_IN)
            }
            layer |= level
            keys = list(level)
        layer[name, *batch] = (merge, keys)
    graph = HighLevelGraph.from_collections(name, layer, dependencies=[summaries])
    return da.Array(graph, name, without_axes(summaries.chunks, axes), meta=summaries._meta)


def _slab_bytes(array: Array, axes: tuple[int, ...]) -> float:
    """The size of the chunks that share their slices; NaN if it is unknown."""
    sizes = [sum(sizes) if i in axes else max(sizes) for i, sizes in enumerate(array.chunks)]
    return float(np.prod(sizes, dtype=float) * array.itemsize)


def _read_again(array: Array, merged: Array) -> Array:
    """A stored array is read a second time, after the merge, so that no chunk waits in memory.

    Anything else may be slow to compute, or come out differently, and is left for Dask to spill.
    """
    if not is_repeatable_read(array):
        return array
    # Dask fuses a private copy into the task that finishes the chunk, which waits for the merge.
    # `bind` would make every slice wait for every other, and a part of the result read the whole.
    return clone(array, seed=(merged.name, array.name))


def _sample(array: Array) -> Array:
    """Like its largest chunk. Untouched, the zeros take no memory."""
    shape = tuple(2 if isnan(sum(sizes)) else max(sizes) for sizes in array.chunks)
    return backend_of(array._meta).xp.zeros(shape, dtype=array.dtype)
