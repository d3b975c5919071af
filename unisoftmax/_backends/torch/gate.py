"""What is happening around a call, and whether a kernel may touch a tensor behind PyTorch's back.

All of PyTorch's private names that we use are here. If one is missing, the formula runs.
"""

import ctypes
from collections.abc import Callable
from enum import Enum

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.compiler import is_compiling, is_exporting
from torch.nn import Parameter

from ... import _loading

try:
    from torch._C import _are_functorch_transforms_active, _is_tracing, _len_torch_dispatch_stack
    from torch._C._functorch import TransformType, get_interpreter_stack
    from torch.autograd.forward_ad import _current_level  # noqa: F401
    from torch.utils._python_dispatch import is_in_torch_dispatch_mode

    _IS_KNOWN = True
except ImportError:
    _IS_KNOWN = False

# PyTorch's own OpenMP threads are awake after its last operation, and would compete with others.
# Where it has no such team this is 0, and our own threads run.
GOMP_PARALLEL = (
    ctypes.cast(getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", 0), ctypes.c_void_p).value
    or 0
)
# Several times as quick as asking about one kind of device.
any_autocast: Callable[[], bool] = getattr(torch._C, "_is_any_autocast_enabled", lambda: True)
# A device's current stream, without the microseconds of making a Stream object.
raw_stream: Callable[[int], int] = getattr(
    torch._C, "_cuda_getCurrentRawStream", lambda i: torch.cuda.current_stream(i).cuda_stream
)


class Mode(Enum):
    PLAIN = ""
    WATCHED = "PyTorch is tracing operations"
    TRANSFORMED = "a torch.func transform or forward mode is active"
    RECORDED = "PyTorch is recording a program"


def is_plain() -> bool:
    """Whether nothing is transforming or watching PyTorch's operations."""
    return _IS_KNOWN and not (
        _are_functorch_transforms_active()
        or forward_ad._current_level >= 0
        or _len_torch_dispatch_stack()
        or is_in_torch_dispatch_mode()
        or _is_tracing()
    )


def mode(records: bool, is_compiled: bool) -> Mode:
    """`records` says whether autograd is following an operand."""
    if is_plain() and not is_compiling():
        return Mode.PLAIN
    # A recorded program holds only PyTorch's operations, and may be differentiated later.
    if not _IS_KNOWN or _is_tracing() or (is_exporting() and torch.is_grad_enabled()):
        return Mode.RECORDED
    if any(level.key() == TransformType.Functionalize for level in get_interpreter_stack() or ()):
        return Mode.RECORDED  # It cannot pass through an autograd.Function.
    if _are_functorch_transforms_active() or forward_ad._current_level >= 0:
        return Mode.TRANSFORMED
    tracer = _loading.imported("torch.fx.experimental.proxy_tensor")
    is_made_fx = records and not is_compiled and tracer and tracer.get_proxy_mode()
    return Mode.RECORDED if is_made_fx else Mode.WATCHED


def watching() -> str:
    """Why a kernel's work would be missed, or ""."""
    is_watched = not _IS_KNOWN or _len_torch_dispatch_stack() or is_in_torch_dispatch_mode()
    return Mode.WATCHED.value if is_watched or is_compiling() else ""


def is_sharded(tensor: Tensor) -> bool:
    module = type(tensor) is not Tensor and _loading.imported("torch.distributed.tensor")
    return bool(module and isinstance(tensor, module.DTensor))


def not_memory(tensor: Tensor) -> str:
    """Why a kernel cannot read the tensor, or ""."""
    kind = type(tensor)
    if kind is not Tensor and kind is not Parameter:
        return f"{kind.__name__} is not a plain Tensor"
    if not (tensor.is_cpu or (tensor.is_cuda and not torch.version.hip)):
        return f"there are no kernels for the device {tensor.device}"
    try:
        address, room = tensor.data_ptr(), tensor.untyped_storage().nbytes()
    except RuntimeError:
        return "the tensor has no dense storage"
    if tensor.is_nested:
        return "the tensor is nested"
    if room < tensor.nbytes or tensor.storage_offset() or not tensor.is_contiguous():
        _require_room(tensor, room)
    return "" if address and not tensor.is_neg() else "the tensor's values are not in its memory"


def _require_room(tensor: Tensor, room: int) -> None:
    """Sharded training frees a storage under its views. PyTorch's own operations crash on them."""
    last = tensor.storage_offset()
    for size, stride in zip(tensor.shape, tensor.stride(), strict=True):
        last += (size - 1) * stride
    if tensor.numel() and (last + 1) * tensor.itemsize > room and not tensor._is_zerotensor():
        raise ValueError(
            f"a tensor of shape {tuple(tensor.shape)} reaches past its storage, "
            f"which has been resized to {room} bytes"
        )
