"""Every call only adds to the graph, and each chunk takes its own library's path."""

from collections.abc import Sequence
from functools import partial
from math import isnan
from typing import Any

import dask.array as da

from ... import _loading
from ..._graph.task import Task
from ..._types import Array, Namespace
from ..base import Backend, Runner
from ..lookup import backend_of
from ..numpy import NUMPY, NumPyEvaluator
from .graph import ChunkGraph


class Dask(Backend):
    def adopt(self, value: Any, name: str) -> Array:
        try:
            backend_of(value._meta)
        except TypeError as error:
            raise TypeError(f"{name} is a Dask array with unsupported chunks: {error}") from None
        return value

    def shape(self, array: Array) -> tuple[Any, ...]:
        return tuple(None if isnan(size) else int(size) for size in array.shape)

    def device(self, array: Array) -> Any:
        return None

    def name_of(self, dtype: Any) -> str:
        return NUMPY.name_of(dtype)

    def default_float(self, array: Array) -> str:
        return backend_of(array._meta).default_float(array._meta)

    def widest_integer(self, array: Array) -> str:
        return backend_of(array._meta).widest_integer(array._meta)

    def offers(self, dtype: str, array: Array) -> bool:
        return backend_of(array._meta).offers(dtype, array._meta)

    def array_api(self) -> Namespace:
        return _loading.module("array_api_compat.dask.array", None)

    def place(self, host: Array, beside: Array) -> Array:
        return da.from_array(host, chunks=-1)

    def prepare(self, task: Task, operands: Sequence[Array]) -> Runner:
        return Runner(partial(_results, task), False, "")

    def explained(self, task: Task, operands: Sequence[Array]) -> Runner:
        """Finding the chunks' path compiles their kernel, which a client otherwise never needs."""
        return ChunkGraph(task, operands).path()


def _results(task: Task, *operands: Array) -> list[Array]:
    return ChunkGraph(task, operands).results()


BACKEND = Dask("Dask", NumPyEvaluator(da))
