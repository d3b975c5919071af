"""CuPy arrays."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import array_api_compat.cupy as xp
import cupy
import numpy as np

from .._graph.task import Task
from .._kernels import Request, gpu
from .._kernels.layout import memory_order, spans_overlap
from .._types import Array
from . import fused
from .base import Runner, number_signature
from .numpy import NumPyEvaluator, NumPyLike
from .strided import Allocator

# A captured graph uses its memory at each replay, but the pool would hand it out meanwhile.
_captured_memory: list[object] = []


class CuPy(NumPyLike):
    def signature(self, operands: Sequence[Any]) -> Hashable:
        key: tuple[Hashable, ...] = ()
        for value in operands:
            if value is None:
                key += (None,)
            elif isinstance(value, cupy.ndarray):
                key += (value.shape, value.strides, value.dtype, value.data.device_id)
            elif (number := number_signature(value)) is not None:
                key += (number,)
            else:
                return None
        return key

    def is_on_gpu(self, array: Array) -> bool:
        return True

    def place(self, host: Array, beside: Array) -> Array:
        return _beside(super().place, beside.device, host, beside)

    def prepare(self, task: Task, operands: Sequence[Array]) -> Runner:
        runner = fused.runner(self, task, operands)
        return runner._replace(run=partial(_beside, runner.run, operands[0].device))

    def writer(self, task: Task, operands: Sequence[Array], out: Array) -> Runner | None:
        runner = fused.writer(self, task, operands, out)
        return runner and runner._replace(run=partial(_beside, runner.run, out.device))

    def assign(self, destination: Array, source: Array) -> Array:
        return _beside(super().assign, destination.device, destination, source)

    def allocator(
        self, like: Array, shape: tuple[int, ...], strides: tuple[int, ...], dtype: str
    ) -> Allocator:
        order, kind, device = memory_order(strides), np.dtype(dtype), like.device
        stored, back = tuple(shape[i] for i in order), tuple(map(order.index, range(len(order))))
        is_plain = order == sorted(order)

        def allocate(_: Array) -> Array:
            with device:
                array = cupy.ndarray(stored, kind)
            return array if is_plain else array.transpose(back)

        return allocate

    def overlaps(self, array: Array, out: Array) -> bool:
        return spans_overlap(
            *((a.data.ptr, a.itemsize, a.shape, self.steps(a)) for a in (array, out))
        )

    def launcher(self, request: Request, first: Array) -> tuple[Callable[..., None], str]:
        return gpu.launcher(request, gpu.Device(first.device.id, _address, _stream, _scratch))


def _beside(work: Callable[..., Any], device: Any, *arguments: Any) -> Any:
    """CuPy computes and allocates on the current device, so all work selects the array's."""
    with device:
        if not cupy.cuda.get_current_stream().is_capturing():
            return work(*arguments)
        with cupy.cuda.using_allocator(partial(_kept, cupy.cuda.get_allocator())):
            return work(*arguments)


def _kept(allocate: Callable[[int], Any], nbytes: int) -> Any:
    _captured_memory.append(memory := allocate(nbytes))
    return memory


def _address(array: Array) -> int:
    return int(array.data.ptr)


def _stream() -> int:
    return int(cupy.cuda.get_current_stream().ptr)


def _scratch(nbytes: int) -> tuple[int, object]:
    space = cupy.cuda.alloc(nbytes)
    return space.ptr, space


BACKEND = CuPy("CuPy", NumPyEvaluator(xp))
