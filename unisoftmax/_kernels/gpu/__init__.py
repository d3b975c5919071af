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


class Hardware(NamedTuple):
    """What the choice and the compilation of a kernel depend on."""

    capability: int  # 90 for compute capability 9.0.
    l2_bytes: int
    shared_bytes: int  # The most that one program may ask for.
    cuda_version: int  # The driver's major one.


def launcher(request: Request, device: Device) -> tuple[Callable[..., None], str]:
    driver = building.once("Triton", "Triton", _loaded)
    plan = driver.fitting.fitted(request, driver.gpu(device.ordinal).hardware)
    return driver.bind(plan, request.passed_as, device), f"Triton kernel for {plan.description}"


def _loaded() -> Any:
    if not (find_spec("triton") and find_spec("cuda") and find_spec("cuda.bindings")):
        raise Unavailable("GPU kernels need Triton and cuda-bindings: install the cuda extra")
    return import_module(".driver", __package__)
