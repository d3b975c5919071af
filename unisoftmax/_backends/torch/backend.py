"""Kernels where a tensor is plain memory, and the formula everywhere else."""

import ctypes
import mmap
import os
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from math import prod
from typing import Any

import torch
from torch import is_grad_enabled

from ... import _loading
from ..._graph import derivatives
from ..._graph.task import Task
from ..._kernels import Request, cpu, gpu
from ..._kernels.layout import spans_overlap
from ..._switch import switched_off
from ..._types import ITEMSIZE, Array
from .. import fused
from ..base import Runner, number_signature
from ..strided import Allocator, Strided
from . import autograd, gate
from .evaluator import EVALUATOR
from .gate import Mode, any_autocast, is_plain, not_memory
from .onnx import ONNX_EVALUATOR

_NAMES = {getattr(torch, name): name for name in ITEMSIZE}
_HUGE_PAGE = 2**21


class Torch(Strided):
    refused_types = ("uint64",)
    has_wide_numbers = True
    is_compiled = False

    def adopt(self, value: Any, name: str) -> Array:
        if value.is_nested or value.layout is not torch.strided:
            kind = "nested" if value.is_nested else f"sparse or opaque ({value.layout})"
            raise TypeError(f"{name} is a {kind} Tensor; only dense tensors are supported")
        return value

    def shape(self, array: Array) -> tuple[Any, ...]:
        return tuple(None if _depends_on_data(size) else size for size in array.shape)

    def name_of(self, dtype: Any) -> str:
        if isinstance(dtype, torch.dtype):
            return _NAMES.get(dtype) or str(dtype)
        return dtype if isinstance(dtype, str) else super().name_of(dtype)

    def default_float(self, array: Array) -> str:
        return _NAMES[torch.get_default_dtype()]

    def widest_integer(self, array: Array) -> str:
        return "int64"

    def offers(self, dtype: str, array: Array) -> bool:
        return True

    def widens(self, array: Array, where: str) -> bool:
        device = array.device.type
        applies = where == "everywhere" or (where == "on accelerators" and device != "cpu")
        is_known = applies and torch.amp.is_autocast_available(device)
        return bool(is_known and torch.is_autocast_enabled(device))

    def exports(self) -> bool:
        onnx = _loading.imported("torch.onnx")
        return bool(onnx and not is_plain() and onnx.is_in_onnx_export())

    def signature(self, operands: Sequence[Any]) -> Hashable:
        if not is_plain():
            return None
        key: list[Hashable] = [is_grad_enabled(), any_autocast() and _autocasts()]
        for value in operands:
            if value is None:
                key.append(value)
            elif type(value) is float or type(value) is int:
                key.append(number_signature(value))
            elif not_memory(value):
                return None
            else:
                # The device's number, or -1: a device object is slow to make and to hash.
                device = value.get_device()
                key += (value.shape, value.stride(), value.dtype, value.requires_grad, device)
        return tuple(key)

    def prepare(self, task: Task, operands: Sequence[Array]) -> Runner:
        """The mode says how the task is differentiated, and the tensors say how it runs."""
        if self.exports():  # Nothing will differentiate it.
            return Runner(partial(ONNX_EVALUATOR.run, task), False, "ONNX is being exported")
        wanted = _followed_by_autograd(operands)
        is_sharded = any(map(gate.is_sharded, _tensors(operands)))
        mode = gate.mode(bool(wanted), self.is_compiled)
        if mode is Mode.RECORDED and not is_sharded:
            run = partial(autograd.recorded, lambda step: self.portable(step, "").run, task)
            return Runner(run, False, mode.value)
        rule = autograd.Rule(task, partial(self._execute, task), self.run, bool(switched_off()))
        if mode is Mode.TRANSFORMED:  # The tensors are known only once it has unwrapped them.
            run = partial(autograd.TransformedCall.apply, lambda: rule)
            return Runner(run, False, mode.value)
        runner = self.execution(task, operands)
        if wanted:
            if mode is Mode.PLAIN and runner.fused and _is_worth_reusing(task, operands):
                reuse = derivatives.reuse(task, wanted)
                runner = self.execution(reuse.forward, operands) if reuse else runner
            rule, saves = rule._replace(forward=runner.run), derivatives.to_save(task, wanted)
            runner = runner._replace(run=partial(autograd.Call.apply, rule, wanted, saves))
            if type(operands[0]) not in (torch.Tensor, torch.nn.Parameter) and not runner.fused:
                runner = runner._replace(run=partial(autograd.without_views, runner.run))
        return _sharded().with_dtensors(runner) if is_sharded else runner

    def execution(self, task: Task, operands: Sequence[Array]) -> Runner:
        """How the task runs, with no thought for derivatives."""
        if any(map(gate.is_sharded, _tensors(operands))):
            reason = "DTensor: each rank's shard takes the path of `to_local()`"
            return Runner(partial(_sharded().run, self.run, task), False, reason)
        if reason := self._no_kernels(operands):
            return self.portable(task, reason)
        return fused.runner(self, task, operands)

    def writer(self, task: Task, operands: Sequence[Array], out: Array) -> Runner | None:
        if _followed_by_autograd([*operands, out]):
            raise ValueError("out cannot be used in a call that records gradients")
        if not is_plain() or self._no_kernels([*operands, out]):
            return None
        return fused.writer(self, task, operands, out)

    def is_on_gpu(self, array: Array) -> bool:
        return bool(array.is_cuda)

    def is_watched(self) -> str:
        return gate.mode(False, self.is_compiled).value

    def steps(self, array: Array) -> Sequence[float]:
        return tuple(array.stride())

    def order(self, task: Task, first: Array) -> list[int]:
        # Asked first, since strides that depend on data cannot be compared.
        return list(range(task.rank)) if first.is_contiguous() else super().order(task, first)

    def in_order(self, result: Array, order: Sequence[int]) -> Array:
        """By operations that every transform and tracer can follow."""
        if (sorted_view := result.permute(order)).is_contiguous():
            return result
        return sorted_view.contiguous().permute([order.index(i) for i in sorted(order)]).clone()

    def allocator(
        self, like: Array, shape: tuple[int, ...], strides: tuple[int, ...], dtype: str
    ) -> Allocator:
        kind, device = getattr(torch, dtype), like.device
        allocate: Allocator = torch.empty_like
        if (like.shape, like.stride(), like.dtype) != (shape, strides, kind):
            allocate = lambda _: torch.empty_strided(shape, strides, dtype=kind, device=device)  # noqa: E731
        is_large = like.is_cpu and prod(shape) * ITEMSIZE[dtype] >= 2 * _HUGE_PAGE
        if is_large and _madvise:
            return lambda like: _on_huge_pages(allocate(like))
        return allocate

    def overlaps(self, array: Array, out: Array) -> bool:
        return spans_overlap(
            *((t.data_ptr(), t.itemsize, t.shape, t.stride()) for t in (array, out))
        )

    def claim(self, out: Array) -> None:
        if self.is_compiled or torch.compiler.is_compiling():
            return
        if out.is_inference() and not torch.is_inference_mode_enabled():
            raise ValueError(
                "out is an inference tensor, which is read-only outside inference mode"
            )
        torch.autograd.graph.increment_version(out)

    def assign(self, destination: Array, source: Array) -> Array:
        return destination.copy_(source)

    def launcher(self, request: Request, first: Array) -> tuple[Callable[..., None], str]:
        if first.is_cpu:
            return cpu.launcher(request, team=_team, address_of=torch.Tensor.data_ptr)
        device = first.device

        def scratch(nbytes: int) -> tuple[int, object]:
            space = torch.empty(nbytes, dtype=torch.uint8, device=device)
            return space.data_ptr(), space

        stream = partial(gate.raw_stream, device.index)
        return gpu.launcher(
            request, gpu.Device(device.index, torch.Tensor.data_ptr, stream, scratch)
        )

    def _execute(self, task: Task, *operands: Array) -> Sequence[Array]:
        results: Sequence[Array] = self.execution(task, operands).run(*operands)
        return results

    def _no_kernels(self, operands: Sequence[Array]) -> str:
        return gate.watching() or next(filter(None, map(not_memory, _tensors(operands))), "")


def _is_worth_reusing(task: Task, operands: Sequence[Array]) -> bool:
    """Each reduction that is kept costs an allocation, and memory for each slice."""
    sizes = task.shape([getattr(value, "shape", ()) for value in operands])
    return prod(sizes[axis] for axis in task.axes) >= 32 and prod(sizes) >= 2**15


def _autocasts() -> tuple[bool, bool]:
    return torch.is_autocast_enabled("cpu"), torch.is_autocast_enabled("cuda")


def _tensors(operands: Sequence[Array]) -> list[Array]:
    return [value for value in operands if isinstance(value, torch.Tensor)]


def _followed_by_autograd(operands: Sequence[Array]) -> tuple[int, ...]:
    needs = [isinstance(value, torch.Tensor) and value.requires_grad for value in operands]
    return tuple(i for i, need in enumerate(needs) if need) if is_grad_enabled() else ()


def _depends_on_data(size: Any) -> bool:
    if not isinstance(size, torch.SymInt):
        return False
    return bool(torch.fx.experimental.symbolic_shapes.has_free_unbacked_symbols(size))


def _sharded() -> Any:
    return _loading.module(".sharded", __package__)


def _team() -> tuple[int, int]:
    # OpenMP's threads do not survive a fork, and it would wait for them forever.
    is_forked = os.getpid() != _loading.FIRST_PROCESS
    return torch.get_num_threads(), 0 if is_forked else gate.GOMP_PARALLEL


def _on_huge_pages(tensor: Array) -> Array:
    """Faulting in small pages costs more than the kernel. NumPy gives the same advice."""
    start = tensor.data_ptr() // mmap.PAGESIZE * mmap.PAGESIZE
    _madvise(ctypes.c_void_p(start), ctypes.c_size_t(tensor.nbytes), mmap.MADV_HUGEPAGE)
    return tensor


_madvise: Any = hasattr(mmap, "MADV_HUGEPAGE") and ctypes.CDLL(None).madvise

BACKEND = Torch("PyTorch", EVALUATOR)
