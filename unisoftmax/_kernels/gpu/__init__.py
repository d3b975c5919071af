"""Triton kernels for arrays in CUDA memory. Triton and the driver load on first use."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

from .. import Request, Unavailable, building


class Device(NamedTuple):
    """What an array library provides, so that kernels run as its own operations would."""

    ordinal: int
    address_of: Callable[[Any], int]
    current_stream: Callable[[], int]
    scratch: Callable[[int], tuple[int, object]]  # An address, and what keeps it allocated.


def launcher(request: Request, device: Device) -> tuple[Callable[..., None], str]:
    driver = building.once("Triton", "Triton", _loaded)
    plan = driver.GpuPlan(request, driver.gpu(device.ordinal).l2_bytes)
    return driver.bind(plan, request.passed_as, device), f"Triton kernel for {plan.description}"


def _loaded() -> Any:
    if not (find_spec("triton") and find_spec("cuda") and find_spec("cuda.bindings")):
        raise Unavailable("GPU kernels need Triton and cuda-bindings: install the cuda extra")
    return import_module(".driver", __package__)
