"""The real CuPy over a stand-in for the CUDA runtime, whose two devices are host memory.

CuPy's own kernels do nothing on it: their results have a type and a shape, and no values. It
tests our calls to CuPy: pointers, devices, streams and the pool. It says nothing about a GPU.
"""

import ctypes
import importlib
import itertools
import threading

from cuda.bindings import cydriver, cyruntime

WORD = ctypes.c_size_t
capturing = set()  # The handles of the streams that are being captured.

_libc = ctypes.CDLL(None)
_libc.aligned_alloc.restype = ctypes.c_void_p
_current, _handles, _callbacks = threading.local(), itertools.count(0x1000, 16), []


def _put(kind, address, value):
    kind.from_address(address).value = value


def _answer(value):
    return lambda address, *_: _put(ctypes.c_int, address, value)


def _create(address, *_):
    _put(WORD, address, next(_handles))


def _allocate(address, size, *_):
    _put(WORD, address, _libc.aligned_alloc(WORD(512), WORD(-(-size // 512) * 512)))


def _copy(to, source, size, *_):
    ctypes.memmove(to, source, size)


_CALLS = {
    "cudaGetDeviceCount": _answer(2),
    "cudaGetDevice": lambda at, *_: _put(ctypes.c_int, at, getattr(_current, "device", 0)),
    "cudaSetDevice": lambda device, *_: setattr(_current, "device", device & 0xFF),
    "cudaMalloc": _allocate,
    "cudaHostAlloc": _allocate,
    "cudaMemcpy": _copy,
    "cudaMemcpyAsync": _copy,
    "cudaMemsetAsync": lambda at, byte, size, *_: ctypes.memset(at, byte & 0xFF, size),
    "cudaStreamCreate": _create,
    "cudaStreamCreateWithFlags": _create,
    "cudaStreamCreateWithPriority": _create,
    "cudaEventCreateWithFlags": _create,
    "cudaStreamIsCapturing": lambda stream, at, *_: _put(ctypes.c_int, at, stream in capturing),
    "cudaPointerGetAttributes": lambda at, *_: ctypes.memset(at, 0, 24),
    "cudaDeviceGetAttribute": _answer(0),
    "cudaRuntimeGetVersion": _answer(12090),
    "cudaDriverGetVersion": _answer(12090),
}


def _replace(library, prefix):
    set_pointer = ctypes.pythonapi.PyCapsule_SetPointer
    set_pointer.argtypes = [ctypes.py_object, ctypes.c_void_p]
    for name, capsule in library.__pyx_capi__.items():
        if name.startswith(prefix) and "GetError" not in name:
            act = _CALLS.get(name, lambda *_: None)

            def call(*arguments, act=act):
                act(*arguments)
                return 0

            _callbacks.append(ctypes.CFUNCTYPE(ctypes.c_int, WORD, WORD, WORD, WORD)(call))
            set_pointer(capsule, ctypes.cast(_callbacks[-1], ctypes.c_void_p))


_replace(cyruntime, "cuda")
_replace(cydriver, "cu")
cupy = importlib.import_module("cupy")
cupy.cuda.compiler._compile_module_with_cache = lambda *_, **__: cupy.cuda.function.Module()
