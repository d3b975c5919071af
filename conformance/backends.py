"""The array libraries, behind one small interface: NumPy array in, the library's array, and back.

>>> backend = load("numpy")
>>> with backend.scope():
...     backend.to_numpy(backend.from_numpy(np.eye(2), layout="transposed")).shape
(2, 2)
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.util
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ._formats import FORMATS, Array, numpy_dtype
from .layouts import PLACEMENTS, Placement

__all__ = ["NAMES", "Backend", "Unavailable", "load"]

Function: TypeAlias = Callable[..., Any]


class Unavailable(Exception):
    """A back end or subject cannot run here. The message says why."""


class Arithmetic(NamedTuple):
    """What a small program needs beside operators."""

    tanh: Function
    constant: Function
    """A NumPy array with the type and device of another array."""
    through_bfloat16: Function
    """A cast to bfloat16 and back."""


class Backend:
    """One array library on one device."""

    name: str
    layouts: tuple[str, ...] = ("contiguous",)
    ways: tuple[str, ...] = ()
    """How it differentiates: eager, forward, functional (`torch.func`), compiled (traced to a
    graph), optimized (compiled by XLA or Inductor)."""
    arithmetic: Arithmetic
    """Of a back end that has the way "optimized"."""
    native: str | None = None
    """The subject that is this library's own softmax."""
    mutable = False
    """Whether `out=` applies."""
    costly_shapes = False
    """Whether each new shape is compiled or planned, so that sweeps should take a sample."""
    on_gpu = False
    runs_apart = False
    """Whether it spends so long compiling that the command gives it a process of its own."""

    @functools.cached_property
    def float_types(self) -> tuple[str, ...]:
        """The names of the float types that it can exchange with NumPy."""
        has_bfloat16 = importlib.util.find_spec("ml_dtypes") is not None
        return tuple(name for name in FORMATS if has_bfloat16 or name != "bfloat16")

    def from_numpy(self, array: Any, layout: str = "contiguous") -> Any:
        """A copy of `array` in this library, with the same type."""
        if layout not in self.layouts:
            raise ValueError(f"{self.name} has the layouts {self.layouts}, not {layout!r}")
        return self._from_numpy(np.asarray(array), layout)

    def to_numpy(self, array: Any) -> Array:
        """A NumPy copy of one of this library's arrays."""
        return np.array(array)

    def owns(self, array: Any) -> bool:
        raise NotImplementedError

    def device(self, array: Any) -> Any:
        return array.device

    def dtype(self, name: str) -> Any:
        """This library's object for a type, to pass as `dtype=`."""
        return numpy_dtype(name)

    def default_float(self) -> str:
        """The type that integers give."""
        return "float64"

    def scope(self, *, wide: bool = True) -> AbstractContextManager[Any]:
        """Make and use arrays inside this. `wide` switches JAX's 64-bit types on or off."""
        return contextlib.nullcontext()

    def threads(self, count: int) -> AbstractContextManager[Any]:
        """Limit the threads of a fused CPU kernel."""
        from unittest import mock  # Slow to import, and rarely needed.

        return mock.patch.dict(os.environ, OMP_NUM_THREADS=str(count))

    def transformed(self, function: Function, way: str) -> Function:
        """`function` of arrays, run in one of `ways`."""
        return function

    def vjp(
        self, function: Function, primals: Sequence[Any], grad: Any, way: str = "eager"
    ) -> tuple[Any, Sequence[Any]]:
        """The result of `function(*primals)`, and the gradients that `grad` gives the primals."""
        raise TypeError(f"{self.name} takes no gradients")

    def jvp(self, function: Function, primal: Any, tangent: Any) -> tuple[Any, Any]:
        """The result of `function(primal)` and its derivative along `tangent`."""
        raise TypeError(f"{self.name} takes no gradients")

    def _from_numpy(self, array: Array, layout: str) -> Any:
        raise NotImplementedError


class Strided(Backend):
    """A library whose arrays are views of a flat buffer."""

    layouts = tuple(PLACEMENTS)
    mutable = True

    def upload(self, buffer: Array) -> Any:
        """A flat NumPy buffer on this library's device. It may share memory."""
        return buffer

    def view(self, buffer: Any, placement: Placement) -> Any:
        return placement.view(buffer)

    def strides(self, array: Any) -> tuple[int, ...]:
        """In elements."""
        return tuple(stride // array.itemsize for stride in array.strides)

    def _from_numpy(self, array: Array, layout: str) -> Any:
        placement = PLACEMENTS[layout](array.shape)
        return self.view(self.upload(placement.buffer(array)), placement)


class _NumPy(Strided):
    name = "numpy"
    layouts = (*PLACEMENTS, "read-only", "byte-swapped", "unaligned")
    native = "scipy"

    def owns(self, array: Any) -> bool:
        return isinstance(array, np.ndarray | np.generic)

    def _from_numpy(self, array: Array, layout: str) -> Any:
        if layout == "read-only":
            return np.broadcast_to(array.copy(), array.shape)
        if layout == "byte-swapped":
            return array.astype(array.dtype.newbyteorder())
        if layout == "unaligned":
            return np.ndarray(array.shape, array.dtype, bytearray(1) + array.tobytes(), offset=1)
        return super()._from_numpy(array, layout)


class _Strict(Backend):
    name = "strict"
    layouts = (*PLACEMENTS, "other-device")
    float_types = ("float32", "float64")

    def __init__(self) -> None:
        self._xp = importlib.import_module("array_api_strict")

    def to_numpy(self, array: Any) -> Array:
        return np.from_dlpack(array.to_device(self._xp.Device("CPU_DEVICE"))).copy()

    def owns(self, array: Any) -> bool:
        return type(array) is type(self._xp.empty(0))

    def dtype(self, name: str) -> Any:
        return getattr(self._xp, name)

    def _from_numpy(self, array: Array, layout: str) -> Any:
        if layout == "other-device":
            return self._xp.asarray(array.copy(), device=self._xp.Device("device1"))
        return self._xp.asarray(_NumPy().from_numpy(array, layout))


class _Torch(Strided):
    layouts = tuple(layout for layout in PLACEMENTS if layout != "reversed")
    ways: tuple[str, ...] = ("eager", "forward", "functional", "compiled", "optimized")
    native = "torch"

    def __init__(self, name: str, device: str) -> None:
        self.name, self._device, self.on_gpu = name, device, device == "cuda"
        self._torch = importlib.import_module("torch")
        if self.on_gpu and not self._torch.cuda.is_available():
            raise Unavailable("PyTorch sees no CUDA device")
        if not self.on_gpu and not shutil.which(os.environ.get("CXX", "g++")):
            self.ways = self.ways[:-1]  # Inductor needs a C++ compiler.
        self.arithmetic = Arithmetic(
            self._torch.tanh,
            lambda values, like: self._torch.from_numpy(values).to(like),
            lambda x: x.bfloat16().to(x.dtype),
        )

    def upload(self, buffer: Array) -> Any:
        if buffer.dtype.name == "bfloat16":  # PyTorch does not know ml_dtypes.
            return self.upload(buffer.view(np.int16)).view(self._torch.bfloat16)
        return self._torch.from_numpy(buffer).to(self._device)

    def view(self, buffer: Any, placement: Placement) -> Any:
        return buffer.as_strided(placement.shape, placement.strides, placement.offset)

    def strides(self, array: Any) -> tuple[int, ...]:
        return tuple(array.stride())

    def to_numpy(self, array: Any) -> Array:
        if array.dtype == self._torch.bfloat16:
            bits = self.to_numpy(array.detach().view(self._torch.int16))
            return bits.view(numpy_dtype("bfloat16"))
        return np.array(array.numpy(force=True))

    def owns(self, array: Any) -> bool:
        return isinstance(array, self._torch.Tensor)

    def dtype(self, name: str) -> Any:
        return getattr(self._torch, name)

    def default_float(self) -> str:
        return str(self._torch.get_default_dtype()).removeprefix("torch.")

    @contextlib.contextmanager
    def threads(self, count: int) -> Iterator[None]:
        before = self._torch.get_num_threads()
        self._torch.set_num_threads(count)
        try:
            yield
        finally:
            self._torch.set_num_threads(before)

    def transformed(self, function: Function, way: str) -> Function:
        if way == "functional":
            batched = self._torch.func.vmap(function)
            return lambda *arrays: batched(*(array[None] for array in arrays))[0]
        if way in ("compiled", "optimized"):
            # Dynamo allows each code object only a few compilations, so give it a new one.
            def fresh(*arrays: Any) -> Any:
                return function(*arrays)

            fresh.__code__ = fresh.__code__.replace()
            compiler = "inductor" if way == "optimized" else "aot_eager"
            options = {"backend": compiler, "fullgraph": True, "dynamic": False}
            return self._torch.compile(fresh, **options)  # type: ignore[no-any-return]
        return function

    def vjp(
        self, function: Function, primals: Sequence[Any], grad: Any, way: str = "eager"
    ) -> tuple[Any, Sequence[Any]]:
        if way == "functional":
            result, pull_back = self._torch.func.vjp(function, *primals)
            return result, pull_back(grad)
        leaves = [primal.detach().requires_grad_() for primal in primals]
        result = self.transformed(function, way)(*leaves)
        return result, self._torch.autograd.grad(result, leaves, grad)

    def jvp(self, function: Function, primal: Any, tangent: Any) -> tuple[Any, Any]:
        result, derivative = self._torch.func.jvp(function, (primal,), (tangent,))
        return result, derivative


class _Jax(Backend):
    name = "jax"
    ways = ("eager", "forward", "compiled", "optimized")
    native = "jax"
    costly_shapes = True

    def __init__(self) -> None:
        self._jax = importlib.import_module("jax")
        self.runs_apart = self._jax.default_backend() == "cpu"  # On a GPU it takes all the memory.
        self.arithmetic = Arithmetic(
            self._jax.numpy.tanh,
            lambda values, like: values.astype(like.dtype),
            lambda x: x.astype("bfloat16").astype(x.dtype),
        )

    def owns(self, array: Any) -> bool:
        return isinstance(array, self._jax.Array)

    def device(self, array: Any) -> Any:
        return array.devices()

    def default_float(self) -> str:
        return str(self._jax.dtypes.canonicalize_dtype(np.float64))

    def scope(self, *, wide: bool = True) -> AbstractContextManager[Any]:
        return self._jax.enable_x64(wide)  # type: ignore[no-any-return]

    def transformed(self, function: Function, way: str) -> Function:
        return self._jax.jit(function) if way in ("compiled", "optimized") else function

    def vjp(
        self, function: Function, primals: Sequence[Any], grad: Any, way: str = "eager"
    ) -> tuple[Any, Sequence[Any]]:
        def both(grad: Any, *primals: Any) -> tuple[Any, Sequence[Any]]:
            result, pull_back = self._jax.vjp(function, *primals)
            return result, pull_back(grad)

        result, gradients = self.transformed(both, way)(grad, *primals)
        return result, gradients

    def jvp(self, function: Function, primal: Any, tangent: Any) -> tuple[Any, Any]:
        result, derivative = self._jax.jvp(function, (primal,), (tangent,))
        return result, derivative

    def _from_numpy(self, array: Array, layout: str) -> Any:
        if self._jax.dtypes.canonicalize_dtype(array.dtype) != array.dtype:
            raise TypeError(f"JAX would narrow {array.dtype}: work inside `with backend.scope():`")
        return self._jax.device_put(array.copy())


class _CuPy(Strided):
    name = "cupy"
    native = "cupyx"
    on_gpu = True

    def __init__(self) -> None:
        self._cupy = importlib.import_module("cupy")
        if not self._cupy.is_available():
            raise Unavailable("CuPy sees no CUDA device")

    def upload(self, buffer: Array) -> Any:
        return self._cupy.asarray(buffer)

    def view(self, buffer: Any, placement: Placement) -> Any:
        start = buffer.data + placement.offset * buffer.itemsize
        strides = tuple(stride * buffer.itemsize for stride in placement.strides)
        return self._cupy.ndarray(placement.shape, buffer.dtype, start, strides)

    def to_numpy(self, array: Any) -> Array:
        return np.asarray(array.get())

    def owns(self, array: Any) -> bool:
        return isinstance(array, self._cupy.ndarray)


class _Dask(Backend):
    """Over NumPy chunks. By default the longest axis is cut in two unequal parts."""

    name = "dask"
    layouts = ("contiguous", "one-chunk", "every-axis-split", "empty-chunks")
    costly_shapes = True
    runs_apart = True

    def __init__(self) -> None:
        self._array = importlib.import_module("dask.array")

    def to_numpy(self, array: Any) -> Array:
        result = np.array(array.compute(scheduler="synchronous"))
        if (result.shape, result.dtype) != (array.shape, array.dtype):
            promised = f"{array.dtype}{list(array.shape)}"
            raise ValueError(f"a Dask array of {promised} gave {result.dtype}{list(result.shape)}")
        return result

    def owns(self, array: Any) -> bool:
        return isinstance(array, self._array.Array)

    def device(self, array: Any) -> Any:
        return "cpu"

    def _from_numpy(self, array: Array, layout: str) -> Any:
        longest = max(reversed(range(array.ndim)), key=lambda k: array.shape[k], default=None)

        def chunks(axis: int, size: int) -> tuple[int, ...]:
            if layout == "empty-chunks":
                return (0, size // 2, 0, size - size // 2)
            split = layout == "every-axis-split" or (layout == "contiguous" and axis == longest)
            return (size // 2 + 1, size - size // 2 - 1) if split and size > 2 else (size,)

        sizes = tuple(chunks(axis, size) for axis, size in enumerate(array.shape))
        return self._array.from_array(array.copy(), chunks=sizes, name=False)


class _TensorFlow(Backend):
    name = "tensorflow"
    layouts = ("contiguous", "variable")
    ways = ("eager", "forward", "compiled", "optimized")
    native = "keras"

    def __init__(self) -> None:
        self._tf = tf = importlib.import_module("tensorflow")
        self.arithmetic = Arithmetic(
            tf.tanh,
            lambda values, like: tf.constant(values, like.dtype),
            lambda x: tf.cast(tf.cast(x, "bfloat16"), x.dtype),
        )

    def to_numpy(self, array: Any) -> Array:
        return np.array(array.numpy())

    def owns(self, array: Any) -> bool:
        return bool(self._tf.is_tensor(array))

    def dtype(self, name: str) -> Any:
        return self._tf.as_dtype(name)

    def default_float(self) -> str:
        return "float32"

    def transformed(self, function: Function, way: str) -> Function:
        if way not in ("compiled", "optimized"):
            return function
        jit = way == "optimized"
        return self._tf.function(function, autograph=False, jit_compile=jit)  # type: ignore[no-any-return]

    def vjp(
        self, function: Function, primals: Sequence[Any], grad: Any, way: str = "eager"
    ) -> tuple[Any, Sequence[Any]]:
        def both(grad: Any, *primals: Any) -> tuple[Any, Sequence[Any]]:
            with self._tf.GradientTape() as tape:
                tape.watch(primals)
                result = function(*primals)
            return result, tape.gradient(result, primals, output_gradients=grad)

        result, gradients = self.transformed(both, way)(grad, *primals)
        return result, gradients

    def jvp(self, function: Function, primal: Any, tangent: Any) -> tuple[Any, Any]:
        with self._tf.autodiff.ForwardAccumulator(primal, tangent) as accumulator:
            result = function(primal)
        return result, accumulator.jvp(result)

    def _from_numpy(self, array: Array, layout: str) -> Any:
        return (self._tf.Variable if layout == "variable" else self._tf.constant)(array.copy())


_BACKENDS: dict[str, Callable[[], Backend]] = {
    "numpy": _NumPy,
    "strict": _Strict,
    "torch": lambda: _Torch("torch", "cpu"),
    "torch-cuda": lambda: _Torch("torch-cuda", "cuda"),
    "jax": _Jax,
    "cupy": _CuPy,
    "dask": _Dask,
    "tensorflow": _TensorFlow,
}
NAMES = tuple(_BACKENDS)


@functools.cache
def load(name: str) -> Backend:
    """The back end of that name. Raises `Unavailable` if its library or device is missing."""
    if name not in _BACKENDS:
        raise ValueError(f"no back end is called {name!r}; choose from {', '.join(NAMES)}")
    try:
        return _BACKENDS[name]()
    except Exception as error:  # A broken installation or driver may raise anything.
        raise Unavailable(str(error)) from error
