"""The Dask graph of a call: a task for each chunk, after the rounds that a split slice needs."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, product
from math import isnan
from typing import Any

import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array
from dask.graph_manipulation import clone
from dask.highlevelgraph import HighLevelGraph
from dask.tokenize import tokenize

from ..._graph.chunked import ChunkRound, chunked
from ..._graph.task import Derived, Task
from ..._switch import switched_off
from ..._types import Array
from ..base import Runner
from ..lookup import backend_of
from . import tasks
from .chunks import Indexed, Lineup, spans
from .purity import is_repeatable_read
from .tasks import ChunkCall

_FAN_IN = 32  # Summaries that one task merges. Each level of merging adds a rounding.
_HELD_BYTES = 2**27  # Chunks that share their slices wait in memory for the merge up to this size.


class ChunkGraph:
    def __init__(self, task: Task, operands: Sequence[Array]) -> None:
        self._task = task = task._replace(formula=task.graph)
        self._lineup = Lineup(task, operands)
        self._numbers = {i: v for i, v in enumerate(operands) if i not in self._lineup.arrays}
        self._meta = operands[0]._meta
        self._is_split = any(len(self._lineup.chunks[axis]) > 1 for axis in task.axes)

    def results(self) -> list[Array]:
        task, outputs = self._task, range(len(self._task.outputs))
        if not self._is_split:
            steps = [Derived(task.giving(k), tuple(range(len(task.inputs)))) for k in outputs]
            return [self._result("whole", step, None) for step in steps]
        merged = None
        for each in chunked(task).rounds:
            merged = self._merged(each, self._summaries(each, merged))
        return [self._result("finish", chunked(task).finish([k]), merged) for k in outputs]

    def path(self) -> Runner:
        """That of the largest chunk; for a split axis, in its first phase."""
        task, how = self._task, "one at a time"
        step = Derived(task, tuple(range(len(task.inputs))))
        if self._is_split and chunked(task).rounds:
            step, how = chunked(task).rounds[0].summarize, "summarized, merged and finished"
        call, arrays = self._call(step, None)
        samples = call._replace(pairings=()).values([_sample(array) for array, _ in arrays])
        runner, operands = call.runner(samples)
        return runner._replace(
            reason=f"{backend_of(operands[0]).name} chunks, {how}: {runner.reason}"
        )

    def _call(self, step: Derived, merged: Array) -> tuple[ChunkCall, list[Indexed]]:
        """A phase, and the arrays whose chunks it takes. `merged` carries per-slice operands on."""
        task, lineup = self._task, self._lineup
        places = [place for place in step.reads if place in lineup.arrays]
        if merged is not None:
            places = [place for place in places if task.inputs[place].kind == "full"]
        arrays = [lineup.arrays[place] for place in places]
        if merged is not None and self._slab_bytes() > _HELD_BYTES:
            arrays = [(_read_again(array, merged), index) for array, index in arrays]
        if self._is_split and chunked(task).is_placed and (places or merged is None):
            arrays += [(spans(*lineup.owner(axis)), (axis,)) for axis in task.axes]
        call = ChunkCall(
            step, task.inputs, tuple(places), self._numbers, lineup.pairings, bool(switched_off())
        )
        return call, arrays if merged is None else [(merged, (*range(task.rank),)), *arrays]

    def _result(self, phase: str, step: Derived, merged: Array) -> Array:
        (port,), (call, arrays) = step.task.outputs, self._call(step, merged)
        meta = meta_from_array(self._meta, len(port.axes), port.dtype)
        return self._mapped(phase, partial(tasks.result, call), port.axes, arrays, meta)

    def _summaries(self, this: ChunkRound, merged: Array) -> Array:
        call, arrays = self._call(this.summarize, merged)
        work, every = partial(tasks.summarize, call, this.places), range(self._task.rank)
        return self._mapped(
            "summarize", work, every, arrays, meta_from_array(self._meta, len(every))
        )

    def _mapped(
        self,
        phase: str,
        work: "partial[Any]",
        axes: Sequence[int | None],
        arrays: Sequence[Indexed],
        meta: Array,
    ) -> Array:
        token = tokenize(repr(work.args), [(array.name, index) for array, index in arrays])
        # `new_axes` only where needed: Dask loses tasks if it fuses that layer into a broadcast.
        index = self._lineup.index(axes)
        unowned = set(index).difference(*(own for _, own in arrays))
        chunks = {i: 1 if i not in axes else self._lineup.chunks[i] for i in index}
        return da.blockwise(
            work,
            index,
            *chain.from_iterable(arrays),
            name=f"{self._task.name}-{phase}-{token}",
            adjust_chunks=chunks,
            new_axes=dict.fromkeys(unowned, 1),
            align_arrays=False,
            meta=meta,
        )

    def _merged(self, this: ChunkRound, summaries: Array) -> Array:
        """One summary for each set of chunks that share their slices."""
        call = ChunkCall(this.merge, (), (), {}, (), bool(switched_off()))
        merge: Callable[..., Any] = partial(tasks.merge, call, this.places)
        name = f"{self._task.name}-merge-{tokenize(summaries.name)}"
        groups: dict[tuple[int, ...], list[Any]] = {}
        for block in product(*map(range, summaries.numblocks)):
            batch = tuple(0 if axis in self._task.axes else i for axis, i in enumerate(block))
            groups.setdefault(batch, []).append((summaries.name, *block))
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
        chunks = [(1,) if i in self._task.axes else own for i, own in enumerate(summaries.chunks)]
        return da.Array(graph, name, tuple(chunks), meta=summaries._meta)

    def _slab_bytes(self) -> float:
        """The size of the chunks that share their slices; NaN if it is unknown."""
        chunks = enumerate(self._lineup.chunks)
        sizes = [sum(sizes) if axis in self._task.axes else max(sizes) for axis, sizes in chunks]
        return float(np.prod(sizes, dtype=float) * self._meta.dtype.itemsize)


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
