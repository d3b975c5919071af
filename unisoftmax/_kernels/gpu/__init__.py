"""Triton kernels for arrays in CUDA memory. Triton and the driver load on first use."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, NamedTuple

from .. import Kernel, Unavailable


class Device(NamedTuple):
    """What an array library provides, so that kernels run as its own operations would."""

    ordinal: int
    address_of: Callable[[Any], int]
    current_stream: Callable[[], int]
    scratch: Callable[[int], tuple[int, object]]  # An address, and what keeps it allocated.


def launcher(kernel: Kernel, device: Device) -> tuple[Callable[..., None], str]:
    if not (find_spec("triton") and find_spec("cuda") and find_spec("cuda.bindings")):
        raise Unavailable("GPU kernels need Triton and cuda-bindings: install the cuda extra")
    from . import driver, plan

    graph, results, layout, kinds = kernel
    gpu = driver.gpu(device.ordinal)
    chosen = plan.Plan(graph, results, layout, gpu.l2_bytes)
    return driver.bind(chosen, kinds, device), f"Triton kernel for {chosen.description}"
