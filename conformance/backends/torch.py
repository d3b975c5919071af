"""PyTorch, on the CPU or a CUDA device."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import os
import shutil
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..oracle.formats import Array, numpy_dtype
from .base import Arithmetic, Function, Strided, Unavailable
from .layouts import PLACEMENTS, Placement


class Torch(Strided):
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
