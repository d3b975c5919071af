"""What a Dask worker does with chunks. All that it is sent can be pickled and tokenized."""

from collections.abc import Sequence
from math import inf
from typing import Any, NamedTuple

import numpy as np
from dask.core import flatten

from .. import _formulas, _masked_arrays, _phases
from .._switch import switched_off
from .._task import Runner, Task
from .._types import INTEGERS, Along, Array, Formula, Namespace
from . import NUMPY, backend_of

Named = dict[str, Array]


class Job(NamedTuple):
    """A call, as it was when its graph was built. Chunks come in the order of `task.names`."""

    task: Task
    numbers: dict[str, float]  # The operands that are not arrays.
    full: tuple[str, ...]  # The operands that vary along the slice.
    paired: tuple[tuple[str, int, int], ...]  # An operand's axis, and the first's, of unknown size.
    operations: tuple[str, ...]  # The formula's reductions.
    switched_off: str

    def runner(self, formula: Formula, named: Named, **changes: Any) -> Runner:
        """How the first operand's library runs `formula`, the task's own or one of its phases."""
        task = self.task._replace(formula=formula, names=tuple(named), **changes)
        operands = tuple(named.values())
        backend = backend_of(operands[0])
        if backend.type_name(operands[0]) in INTEGERS:  # Only `integer_gaps`, which casts itself.
            along = backend.along(operands[0], task.axes)
            options = {**named, "dtype": backend.type_named(task.work)}
            return Runner(lambda *_: formula(backend.xp, along, **options), False, "integers")
        token = switched_off.set(self.switched_off or switched_off.get())
        try:
            return backend.runner(task, operands)
        finally:
            switched_off.reset(token)

    def run(self, formula: Formula, named: Named, **changes: Any) -> Array:
        return self.runner(formula, named, **changes).run(*named.values())

    def run_reductions(self, formula: Formula, named: Named) -> Array:
        return self.run(formula, named, result=self.task.work, keepdims=True)


class Summary(NamedTuple):
    """All that is left of a chunk, or of several along the slice, once they are reduced."""

    values: tuple[Array, ...]
    operands: Named  # Those that vary along the slice are emptied.
    hidden: Array  # The slices that a masked array hides wholly; None for a plain array.
    is_empty: bool


def whole(job: Job, *chunks: Array) -> Array:
    """The result for a chunk that holds whole slices."""
    named, hidden = plain_operands(job, chunks)
    return _restored(job, job.run(job.task.formula, named), hidden)


def summarize(job: Job, *chunks: Array) -> Summary:
    named, hidden = plain_operands(job, chunks)
    axes, first = job.task.axes, next(iter(named.values()))
    return Summary(
        job.run_reductions(_phases.summarize(job.task.formula), named),
        named
        | {name: _emptied(named[name], axes, first.ndim) for name in job.full if name in named},
        None if hidden is None else hidden.all(axes, keepdims=True),
        any(first.shape[axis] == 0 for axis in axes),
    )


def merge(job: Job, summaries: list[Summary]) -> Summary:
    summaries = [one for one in summaries if not one.is_empty] or summaries  # No integer is -inf.
    first, xp = summaries[0], backend_of(summaries[0].values[0]).xp
    columns = zip(*(one.values for one in summaries), strict=True)
    named = _phases.summary_operands(xp.concat(parts, axis=job.task.axes[0]) for parts in columns)
    named |= {name: value for name, value in first.operands.items() if name not in job.full}
    hidden = [one.hidden for one in summaries]
    return first._replace(
        values=job.run_reductions(_phases.merge(job.task.formula, job.operations), named),
        hidden=None if any(part is None for part in hidden) else np.all(hidden, axis=0),
    )


def finish(job: Job, merged: Summary, *chunks: Array) -> Array:
    """Without chunks, a per-slice result: it needs nothing more from them."""
    named, hidden = plain_operands(job, chunks) if chunks else (merged.operands, merged.hidden)
    named = named | _phases.summary_operands(merged.values)
    return _restored(job, job.run(_phases.finish(job.task.formula), named), hidden)


def plain_operands(job: Job, chunks: Sequence[Any]) -> tuple[Named, Array]:
    """The operands as plain arrays of one library, and what the first one hid, if it is masked."""
    given = job.task.named([next(flatten([chunk])) for chunk in chunks])
    span = given.pop("span", None)
    first_name, first = next(iter(given.items()))
    backend, hidden = backend_of(first), _masked_arrays.hidden(first)
    for name, own_axis, axis in job.paired:
        if given[name].shape[own_axis] != first.shape[axis]:
            raise ValueError(
                f"a chunk of {name} has shape {given[name].shape}, but that of {first_name} has "
                f"shape {first.shape}; call compute_chunk_sizes() on arrays of unknown size"
            )
    named = {}
    for name, chunk in given.items():
        if name in ("label", "temperature"):
            chunk = _masked_arrays.whole(chunk, name)
        is_log = name == "y" and job.task.formula is _formulas.log_softmax_backward
        source = backend_of(chunk)
        if source not in (backend, NUMPY):
            raise TypeError(f"{name} has {source.name} chunks, but {first_name} has {backend.name}")
        chunk = source.adopt(_masked_arrays.filled(chunk, -inf if is_log else 0), name)
        named[name] = chunk if source is backend else backend.place(chunk, first)
    if hidden is not None and first_name == "x":
        named["mask"] = np.asarray(named.get("mask", True) & ~hidden)
    if span is not None:
        named |= {"start": int(span[0]), "length": int(span[2])}
    return named | job.numbers, hidden


def _restored(job: Job, result: Array, hidden: Array) -> Array:
    restore = _masked_arrays.restorer(hidden, None, job.task.axes)
    return result if restore is None else restore(result)


def _emptied(chunk: Array, axes: tuple[int, ...], ndim: int) -> Array:
    kept = [slice(0 if axis in axes else None) for axis in range(ndim - chunk.ndim, ndim)]
    return chunk[*kept, ...].copy()  # A view would keep the chunk alive.


def chunk_total(job: Job, y: Array) -> Array:
    return job.run_reductions(_total, plain_operands(job, [y])[0])


def joined(parts: list[Array]) -> Array:
    return backend_of(parts[0]).xp.concat(parts, axis=-1)


def jacobian_block(job: Job, rows: Array, columns: Array, i: Array, j: Array, totals: Any) -> Array:
    """Cut from the Jacobian of a shorter vector: the two chunks, or one and the others' totals."""
    rows, columns = (plain_operands(job, [chunk])[0]["y"] for chunk in (rows, columns))
    backend, (totals,), (i,), (j,) = backend_of(rows), totals, i, j
    others = [totals[..., :i], totals[..., i + 1 :]] if i == j else [columns]
    y = joined([backend.cast(part, job.task.work) for part in (rows, *others)])
    size = rows.shape[-1]
    block = job.run(job.task.formula, {"y": y})[..., :size, :]
    return (block[..., :size] if i == j else block[..., size:]).copy()


def _total(xp: Namespace, along: Along, y: Array) -> Array:
    return along.sum(y)


def integer_gaps(xp: Namespace, along: Along, x: Array, dtype: Any, mask: Array = None) -> Array:
    return _formulas.integer_gaps(xp, along, x, mask, dtype)[0]


def integer_peak(xp: Namespace, along: Along, x: Array, dtype: Any, mask: Array = None) -> Array:
    return _formulas.integer_gaps(xp, along, x, mask, dtype)[1]
