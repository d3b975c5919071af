"""Launch compiled kernels through the CUDA driver, on the caller's stream.

Triton's own launcher needs a C compiler, ignores CuPy's stream, and takes twice as long.
"""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

from cuda.bindings import driver as cuda

from .. import Unavailable, building
from . import Device, Hardware, compiler, fitting
from .kernels import Step
from .plan import GpuPlan
from .source import Place, Text

_OLDEST_CAPABILITY = 75
_C_TYPES = {
    "i32": ctypes.c_int32,
    "i64": ctypes.c_int64,
    "fp32": ctypes.c_float,
    "fp64": ctypes.c_double,
}


class Gpu(NamedTuple):
    context: Any  # The primary one, which PyTorch and CuPy both use.
    hardware: Hardware


class _Loaded(NamedTuple):
    function: Any
    shared_bytes: int
    types: tuple[Any, ...]


@cache
def gpu(ordinal: int) -> Gpu:
    _checked(cuda.cuInit(0))
    device = _checked(cuda.cuDeviceGet(ordinal))

    def attribute(name: str) -> int:
        key = getattr(cuda.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(_checked(cuda.cuDeviceGetAttribute(key, device)))

    major, minor = attribute("COMPUTE_CAPABILITY_MAJOR"), attribute("COMPUTE_CAPABILITY_MINOR")
    if 10 * major + minor < _OLDEST_CAPABILITY:
        raise Unavailable(f"kernels need compute capability 7.5, and this GPU has {major}.{minor}")
    hardware = Hardware(
        10 * major + minor,
        attribute("L2_CACHE_SIZE"),
        attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
        _checked(cuda.cuDriverGetVersion()) // 1000,
    )
    return Gpu(_checked(cuda.cuDevicePrimaryCtxRetain(device)), hardware)


def bind(plan: GpuPlan, kinds: Sequence[type], device: Device) -> Callable[..., None]:
    context = gpu(device.ordinal).context
    readers = [device.address_of if kind is object else kind for kind in kinds]
    steps = [_bound(step, device.ordinal) for step in plan.steps]

    def launch(*operands: Any) -> None:
        arguments = [read(operand) for read, operand in zip(readers, operands, strict=True)]
        stream = device.current_stream()
        if plan.scratch_bytes:
            # The allocator hands it out again only to later work on the same stream.
            scratch, _held = device.scratch(plan.scratch_bytes)
            arguments.append(scratch)
        # A new thread, such as autograd's, may have no current context, or another device's.
        _checked(cuda.cuCtxPushCurrent(context))
        try:
            if plan.counters:
                _checked(cuda.cuMemsetD32Async(arguments[-1], 0, plan.counters, stream))
            for step in steps:
                step(arguments, stream)
        finally:
            _checked(cuda.cuCtxPopCurrent())

    return launch


def _bound(step: Step, ordinal: int) -> Callable[[list[Any], int], None]:
    places = [(i, *value) for i, value in enumerate(step.values) if isinstance(value, Place)]
    vectors = [i for i, _, _ in places if step.text.parameters[i].multiple > 1]
    template: list[Any] = [*step.values, *[0] * compiler.HIDDEN_POINTERS]
    threads, usual = 32 * step.text.warps, _load(step.text, True, ordinal)

    def launch(arguments: list[Any], stream: int) -> None:
        values, low_bits = template.copy(), 0
        for i, argument, offset in places:
            values[i] = arguments[argument] + offset
        for i in vectors:
            low_bits |= values[i]
        function, shared_bytes, types = _load(step.text, False, ordinal) if low_bits & 15 else usual
        parameters = (tuple(values), types)
        _checked(
            cuda.cuLaunchKernel(
                function, step.programs, 1, 1, threads, 1, 1, shared_bytes, stream, parameters, 0
            )
        )

    return launch


def _load(text: Text, aligned: bool, ordinal: int) -> _Loaded:
    key = (text, aligned, ordinal)
    return building.once(key, "loading this kernel", lambda: _loaded(*key))


def _loaded(text: Text, aligned: bool, ordinal: int) -> _Loaded:
    context, hardware = gpu(ordinal)
    binary = fitting.binary(text, aligned, hardware)
    if binary.shared_bytes > hardware.shared_bytes:  # Only the aligned kernel was fitted.
        raise Unavailable("the kernel for unaligned arrays needs too much shared memory")
    _checked(cuda.cuCtxPushCurrent(context))
    try:
        module = _checked(cuda.cuModuleLoadData(binary.cubin))
        function = _checked(cuda.cuModuleGetFunction(module, b"kernel"))
        limit = cuda.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        _checked(cuda.cuFuncSetAttribute(function, limit, binary.shared_bytes))
    finally:
        _checked(cuda.cuCtxPopCurrent())
    types = (_C_TYPES.get(parameter.type, ctypes.c_void_p) for parameter in text.parameters)
    hidden = [ctypes.c_void_p] * compiler.HIDDEN_POINTERS
    return _Loaded(function, binary.shared_bytes, (*types, *hidden))


def _checked(result: tuple[Any, ...]) -> Any:
    if result[0]:
        kind = MemoryError if result[0].name == "CUDA_ERROR_OUT_OF_MEMORY" else RuntimeError
        raise kind(f"CUDA driver: {result[0].name}")
    return result[-1]
