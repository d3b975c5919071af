"""Run the GPU's kernels and launcher on host memory: Triton's interpreter behind a mock driver.

This checks indexing, masks, merging and the launch arguments. It is not a GPU, and says nothing of
concurrency, hardware rounding or speed.
"""

import ctypes
import os

os.environ["TRITON_INTERPRET"] = "1"

import numpy as np
import pytest
import triton.language as tl
from cuda.bindings import driver as cuda
from triton.runtime import interpreter

from tests.fresh import forget_calls
from tests.guarded import guarded
from tests.random_calls import guard_results
from unisoftmax._backends.numpy import NUMPY
from unisoftmax._kernels import building, gpu
from unisoftmax._kernels.gpu import compiler, driver, elementary

OK = cuda.CUresult.CUDA_SUCCESS
STREAM = 0x5EED


class MockDriver:
    CUdevice_attribute, CUfunction_attribute = cuda.CUdevice_attribute, cuda.CUfunction_attribute

    def __init__(self):
        self.contexts, self.launches, self.l2_bytes = [], [], 50 * 2**20
        self.stream, self.work = STREAM, []  # What a captured graph would do again.
        self.capability, self.shared_bytes, self.version = (9, 0), 227 * 1024, 13000
        self.ordinals = []  # Of the device that each launch ran on.

    def cuInit(self, flags):
        return (OK,)

    def cuDeviceGet(self, ordinal):
        return OK, ordinal

    def cuDeviceGetAttribute(self, attribute, device):
        values = (*self.capability, self.l2_bytes, self.shared_bytes)
        return OK, values[["MAJOR", "MINOR", "SIZE", "OPTIN"].index(attribute.name.split("_")[-1])]

    def cuDriverGetVersion(self):
        return OK, self.version

    def cuDevicePrimaryCtxRetain(self, device):
        return OK, f"context {device}"

    def cuCtxPushCurrent(self, context):
        self.contexts.append(context)
        return (OK,)

    def cuCtxPopCurrent(self):
        return OK, self.contexts.pop()

    def cuModuleLoadData(self, image):
        return OK, (*image, self.contexts[-1])

    def cuModuleGetFunction(self, module, name):
        return OK, module

    def cuFuncSetAttribute(self, function, attribute, value):
        return (OK,)

    def cuMemsetD32Async(self, address, value, words, stream):
        assert (len(self.contexts), stream) == (1, self.stream)
        return self._do(lambda: ctypes.memset(address, value, 4 * words))

    def cuLaunchKernel(self, function, programs, *rest):
        (text, aligned, context), (*_, stream, (values, types), _) = function, rest
        assert (self.contexts, stream) == ([context], self.stream)
        self.ordinals.append(int(context.split()[1]))
        assert len(values) == len(types) == len(text.parameters) + 2
        arguments = []
        for parameter, value, c_type in zip(text.parameters, values, types, strict=False):
            is_address = parameter.type.startswith("*")
            if parameter.multiple > 1 and (aligned or not is_address):
                assert value % parameter.multiple == 0, f"{parameter} is a false promise"
            kind = tl.str_to_ty(parameter.type, None)
            stored = np.array([value], np.uint64 if is_address else c_type)
            arguments.append(tl.tensor(interpreter.TensorHandle(stored, kind), kind))
        self.launches.append(text)
        return self._do(lambda: compiler.function(text.body)[(programs,)](*arguments))

    def _do(self, step):
        self.work.append(np.errstate(all="ignore")(step))
        self.work[-1]()
        return (OK,)


def _not_compiled(text, aligned, hardware):
    return compiler.Binary("", (text, aligned), shared_bytes=0, spilled_bytes=0)


def _scratch(nbytes):
    space = guarded((nbytes,), (1,), np.uint8, at_end=True)
    return space.ctypes.data, space


def _reduce_with_numpy(generic):
    """The interpreter takes a Python call for each entry of a reduction that it does not know."""

    def reduce(self, tensors):
        if self.combine_fn is elementary.larger and tensors[0].handle.data.size > 64:
            return self.min_max(tensors[0], np.max)
        return generic(self, tensors)

    return reduce


def _round_to_bfloat16(truncating):
    """The interpreter truncates, and mishandles subnormals, where a GPU rounds to nearest."""

    def cast(self, source, target):
        if target.scalar == tl.bfloat16:
            data = source.data.astype("bfloat16").view(np.uint16)
        elif source.dtype.scalar == tl.bfloat16:
            data = source.data.view("bfloat16").astype(interpreter._get_np_dtype(target))
        else:
            return truncating(self, source, target)
        return interpreter.TensorHandle(data, target.scalar)

    return cast


def _fuse_float32(fma):
    """Triton 3.6's interpreter rounds the product, where a GPU rounds only the sum."""

    def create_fma(self, x, y, z):
        if z.data.dtype != np.float32:
            return fma(self, x, y, z)
        wide = x.data.astype(np.float64) * y.data + z.data
        return interpreter.TensorHandle(wide.astype(np.float32), tl.float32)

    return create_fma


def _keep_booleans(splat):
    """The interpreter labels a comparison with its operands' type, and broadcasts it as that."""

    def create_splat(self, kind, value):
        is_boolean = value.data.dtype == bool
        return splat(
            self, kind, interpreter.TensorHandle(value.data, tl.int1) if is_boolean else value
        )

    return create_splat


@pytest.fixture(autouse=True)
def mock_driver(monkeypatch):
    """NumPy arrays take the GPU's path."""
    mock = MockDriver()
    device = gpu.Device(0, lambda array: array.ctypes.data, lambda: STREAM, _scratch)
    monkeypatch.setattr(driver, "cuda", mock)
    monkeypatch.setattr(compiler, "compiled", _not_compiled)
    monkeypatch.setattr(NUMPY, "launcher", lambda kernel, first: gpu.launcher(kernel, device))
    reductions, builder = interpreter.ReduceOps, interpreter.InterpreterBuilder
    monkeypatch.setattr(reductions, "generic_reduce", _reduce_with_numpy(reductions.generic_reduce))
    monkeypatch.setattr(builder, "cast_impl", _round_to_bfloat16(builder.cast_impl))
    monkeypatch.setattr(builder, "create_fma", _fuse_float32(builder.create_fma))
    monkeypatch.setattr(builder, "create_splat", _keep_booleans(builder.create_splat))
    guard_results(monkeypatch)
    monkeypatch.setattr(building, "_built", {})
    driver.gpu.cache_clear()
    forget_calls()
    yield mock
    assert not mock.contexts
