"""CuPy arrays."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import array_api_compat.cupy as xp
import cupy
import numpy as np

from .._kernels import Kernel, gpu
from .._kernels.layout import memory_order, spans_overlap
from .._task import Runner, Task
from .._types import Array
from .base import plain_signature
from .numpy import NumPyLike


class CuPy(NumPyLike):
    """CuPy computes and allocates on the current device, so each step selects the array's."""

    def signature(self, operands: Sequence[Any]) -> Hashable:
        key: tuple[Hashable, ...] = ()
        for value in operands:
            if isinstance(value, cupy.ndarray):
                key += (value.shape, value.strides, value.dtype, value.data.device_id)
            else:
                key += (plain_signature(value),)
        return key

    def prepare(self, task: Task, operands: Sequence[Array]) -> Runner:
        runner, device = super().prepare(task, operands), operands[0].device

        def run(*operands: Array) -> Array:
            with device:
                if not cupy.cuda.get_current_stream().is_capturing():
                    return runner.run(*operands)
                with cupy.cuda.using_allocator(partial(_kept, cupy.cuda.get_allocator())):
                    return runner.run(*operands)

        return runner._replace(run=run)

    def cast(self, array: Array, name: str) -> Array:
        with array.device:
            return array.astype(self.type_named(name), copy=False)

    def integer_gaps(
        self, x: Array, mask: Array, axes: tuple[int, ...], work: str
    ) -> tuple[Array, Array]:
        with x.device:
            gaps, peak = super().integer_gaps(x, mask, axes, work)
            return self.assign(cupy.empty_like(x, gaps.dtype), gaps), peak

    def evaluate(self, task: Task, *operands: Array) -> Array:
        with operands[0].device:
            return super().evaluate(task, *operands)

    def assign(self, destination: Array, source: Array) -> Array:
        with destination.device:
            return super().assign(destination, source)

    def allocator(
        self, like: Array, shape: tuple[int, ...], strides: tuple[int, ...], dtype: str
    ) -> Callable[[Array], Array]:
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
            *(
                (a.data.ptr, a.itemsize, a.shape, [s / a.itemsize for s in a.strides])
                for a in (array, out)
            )
        )

    def compiler(self, array: Array) -> str:
        return "Triton"

    def launcher(self, kernel: Kernel, first: Array) -> tuple[Callable[..., None], str]:
        device = first.device

        def scratch(nbytes: int) -> tuple[int, object]:
            with device:
                space = cupy.cuda.alloc(nbytes)
            return space.ptr, space

        def stream() -> int:
            return int(cupy.cuda.get_current_stream(device.id).ptr)

        return gpu.launcher(kernel, gpu.Device(device.id, _address, stream, scratch))


# A captured graph uses its memory at each replay, but the pool would hand it out meanwhile.
_captured_memory: list[object] = []


def _kept(allocate: Callable[[int], Any], nbytes: int) -> Any:
    _captured_memory.append(memory := allocate(nbytes))
    return memory


def _address(array: Array) -> int:
    return int(array.data.ptr)


CUPY = CuPy("CuPy", xp)
