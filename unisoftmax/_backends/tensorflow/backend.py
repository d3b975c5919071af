"""TensorFlow's own operations run each task: eagerly, in a graph, or compiled by XLA."""

import sys
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from ..._graph.task import Port, Task, shape_of
from ..._types import Array
from ..base import Backend, Runner
from . import gradients
from .evaluator import EVALUATOR


class TensorFlow(Backend):
    follows_array_api = False

    def adopt(self, value: Any, name: str) -> Array:
        if isinstance(value, tf.RaggedTensor | tf.SparseTensor | tf.IndexedSlices):
            raise TypeError(f"{name} is a {type(value).__name__}; only dense tensors are supported")
        tensor = tf.convert_to_tensor(value)
        if tensor.shape.rank is None:
            raise TypeError(f"{name} is a Tensor of unknown rank; declare it with tf.ensure_shape")
        return tensor

    def device(self, array: Array) -> Any:
        return None  # TensorFlow places operands itself, and a graph's tensor has no device yet.

    def name_of(self, dtype: Any) -> str:
        return str(dtype.name) if isinstance(dtype, tf.DType) else super().name_of(dtype)

    def default_float(self, array: Array) -> str:
        return "float32"

    def widest_integer(self, array: Array) -> str:
        return "int64"

    def offers(self, dtype: str, array: Array) -> bool:
        return True

    def place(self, host: Array, beside: Array) -> Array:
        with tf.device(beside.device):
            return tf.constant(np.asarray(host, host.dtype.newbyteorder("=")))

    def wants_logits(self) -> bool:
        return "keras" in sys.modules

    def attach_logits(self, probabilities: Array, logits: Array) -> None:
        """Without them, the losses of Keras clip the probabilities. They cannot take -inf."""
        probabilities._keras_logits = tf.maximum(logits, logits.dtype.min)

    def prepare(self, task: Task, operands: Sequence[Array]) -> Runner:
        return Runner(partial(_run, task), False, "TensorFlow's own operations run the formula")


def _run(task: Task, *operands: Array) -> Sequence[Array]:
    with tf.device(operands[0].device):
        shapes = [value.shape if tf.is_tensor(value) else () for value in operands]
        if any(None in tuple(shape) for shape in shapes):
            sizes = task.shape([EVALUATOR.sizes(v) if tf.is_tensor(v) else () for v in operands])
            others = map(partial(_fitted, sizes), task.inputs[1:], operands[1:])
            operands = (operands[0], *others)
        return gradients.run(task, operands)


def _fitted(sizes: Sequence[Any], port: Port, value: Array) -> Array:
    """The graph must refuse an operand that turns out not to fit. A size of 1 broadcasts."""
    if not port.axes:
        return value
    shape = [tf.cast(size, "int64") for size in shape_of(port.axes, sizes)]
    return tf.broadcast_to(value, shape, name=f"{port.name}_must_fit")


BACKEND = TensorFlow("TensorFlow", EVALUATOR)
