"""PyTorch tensors: kernels where a tensor is plain memory, and the formula everywhere else."""

import ctypes
import mmap
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from math import prod
from typing import Any

import array_api_compat.torch as compat
import numpy as np
import torch

from .. import _formulas, _gradients
from .._kernels import Kernel, cpu, gpu
from .._kernels.layout import spans_overlap
from .._task import Runner, Task
from .._types import ITEMSIZE, Array
from . import is_forked, torch_gate
from .along import ArrayAlong
from .base import Backend, plain_signature
from .strided import Strided
from .torch_autograd import with_rule

_NAMES = {getattr(torch, name): name for name in ITEMSIZE}
_HUGE_PAGE = 2**21

# PyTorch's own OpenMP threads are awake after its last operation, and would compete with others.
_GOMP_PARALLEL = ctypes.cast(
    getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", 0), ctypes.c_void_p
).value


class _Namespace:
    def __getattr__(self, name: str) -> Any:
        return getattr(compat, name)

    def expm1(self, x: Array) -> Array:
        """Inductor turns the native one into exp(x) - 1, which loses a saturated entry."""
        half = torch.tanh(x / 2)
        return torch.where(x.abs() < 1, 2 * half / (1 - half), torch.exp(x) - 1)


xp = _Namespace()


class _Along(ArrayAlong):
    def detach(self, values: Array) -> Array:
        return values.detach()

    def sum(self, values: Array, /) -> Array:
        if values.dtype == torch.float64:
            return self.split_sum(values)
        has_float64 = values.device.type in ("cpu", "cuda", "meta")
        return self.widened_sum(values) if has_float64 else super().sum(values)


class Torch(Strided):
    refused_types = ("uint64",)

    def adopt(self, value: Any, name: str) -> Array:
        if value.is_nested or value.layout is not torch.strided:
            kind = "nested" if value.is_nested else f"sparse or opaque ({value.layout})"
            raise TypeError(f"{name} is a {kind} Tensor; only dense tensors are supported")
        return value

    def name_of(self, dtype: Any) -> str:
        if isinstance(dtype, torch.dtype):
            return _NAMES.get(dtype) or str(dtype)
        return dtype if isinstance(dtype, str) else super().name_of(dtype)

    def default_float(self, array: Array) -> str:
        return _NAMES[torch.get_default_dtype()]

    def widest_integer(self, array: Array) -> str:
        return "int64"

    def offers(self, name: str, array: Array) -> bool:
        return True

    def forward_type(self, array: Array, natural: str, is_loss: bool) -> str:
        device = array.device.type
        widens = (is_loss or device != "cpu") and torch.amp.is_autocast_available(device)
        autocasts = widens and torch.is_autocast_enabled(device)
        return "float32" if autocasts and natural != "float64" else natural

    def cast(self, array: Array, name: str) -> Array:
        return array.to(getattr(torch, name))

    def traced(self, value: Any, beside: Array) -> Any:
        if torch.compiler.is_dynamo_compiling() and not isinstance(value, torch.Tensor):
            return torch.as_tensor(np.asarray(value), device=beside.device)
        return value

    def integer_gaps(
        self, x: Array, mask: Array, axes: tuple[int, ...], work: str
    ) -> tuple[Array, Array]:
        if mask is not None and torch_gate.is_sharded(x):
            from .torch_sharded import replicated

            mask = replicated(mask, x)
        return super().integer_gaps(x.long(), mask, axes, work)  # uint32 has no arithmetic.

    def along(self, array: Array, axes: tuple[int, ...]) -> ArrayAlong:
        return _Along(xp, tuple(array.shape), axes, device=array.device)

    def quiet(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def signature(self, operands: Sequence[Any]) -> Hashable:
        if torch_gate.tracing():
            return None
        key: tuple[Hashable, ...] = (torch.is_grad_enabled(), torch.is_autocast_enabled("cpu"))
        for value in operands:
            if value is None:
                key += (None,)
            elif type(value) is float or not isinstance(value, torch.Tensor):
                key += (plain_signature(value),)
            elif torch_gate.not_memory(value):
                return None
            else:
                # The device's number, or -1: a device object is slow to make and to hash.
                device = value.get_device()
                key += (value.shape, value.stride(), value.dtype, value.requires_grad, device)
                if device >= 0:
                    key += (torch.is_autocast_enabled("cuda"),)
        return key

    def prepare(self, task: Task, operands: Sequence[Array]) -> Runner:
        tensors = [
            value for value in task.named(operands).values() if isinstance(value, torch.Tensor)
        ]
        records = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
        if records and "out" in task.names:
            raise ValueError("out cannot be used in a call that records gradients")
        reason = torch_gate.tracing()
        is_sharded = torch_gate.is_sharded(operands[0])
        if reason and not is_sharded and torch_gate.differentiates_text(records):
            formula = partial(_formulas.differentiable, task.formula, _detached)
            return self.portable(task._replace(formula=formula), reason)
        has_rule = _gradients.has_rule(task)
        if torch.compiler.is_dynamo_compiling():
            is_step = "out" not in task.names and task.formula is not _formulas.softmax_jacobian
            from .torch_compile import in_graph, is_worth_a_call

            may_call = is_step and (has_rule or not records) and torch_gate.calls_out(tensors)
            takes_kernels = may_call and is_worth_a_call(operands[0])
            if takes_kernels or is_sharded or (records and has_rule):
                return Runner(partial(in_graph, task, takes_kernels), takes_kernels, reason)
        if is_sharded:
            runner = self.portable(
                task, "DTensor: each rank's shard takes the path of `to_local()`"
            )
        elif records and not has_rule:
            runner = self.portable(task, reason or "autograd is recording the formula's own steps")
        else:
            for tensor in tensors:
                reason = reason or torch_gate.not_memory(tensor)
            runner = self.portable(task, reason) if reason else super().prepare(task, operands)
        return with_rule(self, task, runner, operands) if records and has_rule else runner

    def evaluate(self, task: Task, *operands: Array) -> Array:
        if not torch_gate.is_sharded(operands[0]):
            return super().evaluate(task, *operands)
        from . import torch_sharded

        return torch_sharded.evaluate(self, task, *operands)

    def strides(self, array: Array) -> tuple[int, ...] | None:
        return tuple(array.stride())

    def allocator(
        self, like: Array, shape: tuple[int, ...], strides: tuple[int, ...], dtype: str
    ) -> Callable[[Array], Array]:
        kind, device = getattr(torch, dtype), like.device
        allocate: Callable[[Array], Array] = torch.empty_like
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
        if torch.compiler.is_compiling():
            return
        if out.is_inference() and not torch.is_inference_mode_enabled():
            raise ValueError(
                "out is an inference tensor, which is read-only outside inference mode"
            )
        torch.autograd.graph.increment_version(out)

    def assign(self, destination: Array, source: Array) -> Array:
        return destination.copy_(source)

    def compiler(self, array: Array) -> str:
        return "llvmlite" if array.is_cpu else "Triton"

    def launcher(self, kernel: Kernel, first: Array) -> tuple[Callable[..., None], str]:
        if first.is_cpu:
            return cpu.launcher(kernel, team=_team, address_of=torch.Tensor.data_ptr)
        device = first.device

        def scratch(nbytes: int) -> tuple[int, object]:
            space = torch.empty(nbytes, dtype=torch.uint8, device=device)
            return space.data_ptr(), space

        stream = partial(torch._C._cuda_getCurrentRawStream, device.index)
        return gpu.launcher(
            kernel, gpu.Device(device.index, torch.Tensor.data_ptr, stream, scratch)
        )


def _detached(value: Array) -> Array:
    return value.detach() if isinstance(value, torch.Tensor) else value


def _team() -> tuple[int, int]:
    # OpenMP's threads do not survive a fork, and it would wait for them forever.
    return torch.get_num_threads(), 0 if is_forked() else _GOMP_PARALLEL or 0


def _on_huge_pages(tensor: Array) -> Array:
    """Faulting in small pages costs more than the softmax. NumPy gives the same advice."""
    start = tensor.data_ptr() // mmap.PAGESIZE * mmap.PAGESIZE
    _madvise(ctypes.c_void_p(start), ctypes.c_size_t(tensor.nbytes), mmap.MADV_HUGEPAGE)
    return tensor


_madvise: Any = hasattr(mmap, "MADV_HUGEPAGE") and ctypes.CDLL(None).madvise

TORCH: Backend = Torch("PyTorch", xp)
