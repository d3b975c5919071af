"""JAX."""

from __future__ import annotations

import importlib
import importlib.util
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from ..oracle.formats import Array
from .base import Arithmetic, Backend, Function


class Jax(Backend):
    name = "jax"
    ways = ("eager", "forward", "compiled", "optimized")
    native = "jax"
    costly_shapes = True
    fuses_when_compiled = True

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
