"""Dask arrays: every call only adds to the graph, and each chunk takes its own library's path."""

from collections.abc import Sequence
from functools import cached_property, partial
from math import isnan
from typing import Any

import dask.array as da
import numpy as np

from .. import _formulas, _masked_arrays
from .._task import Runner, Task
from .._types import Array
from . import NUMPY, backend_of
from .base import Backend
from .dask_graph import chunk_runner, jacobian, over_chunks
from .dask_tasks import integer_gaps, integer_peak


class _LazyRunner(Runner):
    """Finding the chunks' path compiles their kernel, which a client needs only for `explain`."""

    task: Task
    operands: Sequence[Array]

    @cached_property
    def _of_chunks(self) -> Runner:
        return chunk_runner(self.task, self.operands)

    @property
    def fused(self) -> bool:
        return self._of_chunks.fused

    @property
    def reason(self) -> str:
        return self._of_chunks.reason


class Dask(Backend):
    def adopt(self, value: Any, name: str) -> Array:
        try:
            backend_of(value._meta)
        except TypeError as error:
            raise TypeError(f"{name} is a Dask array with unsupported chunks: {error}") from None
        if name == "temperature":  # Clamping it would drop a masked array's mask.
            return value.map_blocks(partial(_masked_arrays.whole, name=name), meta=value._meta)
        return value

    def shape(self, array: Array) -> tuple[int, ...]:
        return tuple(None if isnan(size) else int(size) for size in array.shape)  # type: ignore[misc]

    def device(self, array: Array) -> Any:
        return None

    def name_of(self, dtype: Any) -> str:
        return NUMPY.name_of(dtype)

    def type_named(self, name: str) -> Any:
        return np.dtype(name)

    def default_float(self, array: Array) -> str:
        return backend_of(array._meta).default_float(array._meta)

    def widest_integer(self, array: Array) -> str:
        return backend_of(array._meta).widest_integer(array._meta)

    def offers(self, name: str, array: Array) -> bool:
        return backend_of(array._meta).offers(name, array._meta)

    def cast(self, array: Array, name: str) -> Array:
        return array.astype(name)

    def place(self, host: Array, beside: Array) -> Array:
        return da.from_array(host, chunks=-1)

    def integer_gaps(
        self, x: Array, mask: Array, axes: tuple[int, ...], work: str
    ) -> tuple[Array, Array]:
        names = ("x", None if mask is None else "mask")
        return (
            over_chunks(Task(integer_gaps, names, axes, work, work), x, mask),
            over_chunks(Task(integer_peak, names, axes, work, work), x, mask),
        )

    def prepare(self, task: Task, operands: Sequence[Array]) -> Runner:
        build = jacobian if task.formula is _formulas.softmax_jacobian else over_chunks
        runner = _LazyRunner(partial(build, task), False, "")
        runner.task, runner.operands = task, operands
        return runner


DASK = Dask("Dask", da)
