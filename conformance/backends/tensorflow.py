"""TensorFlow."""

from __future__ import annotations

import importlib
import importlib.util
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..oracle.formats import Array
from .base import Arithmetic, Backend, Function


class TensorFlow(Backend):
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
