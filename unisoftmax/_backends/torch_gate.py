"""When a kernel may touch a tensor behind PyTorch's back. A string is a reason why not, or ""."""

import sys

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.compiler import is_compiling, is_exporting
from torch.nn import Parameter

try:
    from torch._C import (
        _are_functorch_transforms_active,
        _is_tracing,
        _len_torch_dispatch_stack,
    )
    from torch.autograd.forward_ad import _current_level  # noqa: F401
    from torch.utils._python_dispatch import is_in_torch_dispatch_mode

    _IS_KNOWN = True
except ImportError:
    _IS_KNOWN = False


def tracing() -> str:
    """Whether something is watching or transforming each of PyTorch's operations."""
    if is_compiling():
        return "torch.compile or torch.export is tracing the call"
    if not _IS_KNOWN:
        return "this version of PyTorch does not say whether a transform is active"
    if _are_functorch_transforms_active():
        return "a torch.func transform is active"
    if forward_ad._current_level >= 0:
        return "forward-mode differentiation is active"
    if _len_torch_dispatch_stack() or is_in_torch_dispatch_mode() or _is_tracing():
        return "PyTorch is tracing operations"
    return ""


def differentiates_text(records: bool) -> bool:
    """Under `tracing`, whether derivatives may be taken without our autograd.Function."""
    if not _IS_KNOWN or _are_functorch_transforms_active() or forward_ad._current_level >= 0:
        return True
    if is_exporting():
        return bool(torch.is_grad_enabled())  # The program may be trained later.
    # jit.trace checks its graph against one traced without gradients, so it always gets the same.
    return not is_compiling() and (records or _is_tracing())


def calls_out(tensors: list[Tensor]) -> bool:
    """Whether a compiled graph calls our kernels: on the CPU they beat what Inductor generates."""
    return not is_exporting() and all(type(t) in (Tensor, Parameter) and t.is_cpu for t in tensors)


def is_sharded(tensor: Tensor) -> bool:
    module = type(tensor) is not Tensor and sys.modules.get("torch.distributed.tensor")
    return bool(module and isinstance(tensor, module.DTensor))


def not_memory(tensor: Tensor) -> str:
    kind = type(tensor)
    if kind is not Tensor and kind is not Parameter:
        return f"{kind.__name__} is a subclass of Tensor"
    if not (tensor.is_cpu or (tensor.is_cuda and not torch.version.hip)):
        return f"there are no kernels for the device {tensor.device}"
    try:
        is_there = tensor.data_ptr() and not tensor.is_neg() and not tensor.is_nested
    except RuntimeError:
        return "the tensor has no dense storage"
    return "" if is_there else "the tensor's values are not in its memory"
