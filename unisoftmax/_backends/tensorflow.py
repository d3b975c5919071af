"""TensorFlow tensors and variables: the formulas on its own operations, in any of its modes."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import tensorflow as tf

from .. import _formulas, _gradients
from .._shapes import without_axes
from .._task import Runner, Task
from .._types import FLOATS, Array, Formula
from .along import ArrayAlong
from .base import Backend

_FOLDS, _FOLDED_PARTS = 8, 8  # These leave one value of every 2^24.


def _where(condition: Array, chosen: Array, otherwise: Array) -> Array:
    # Left to itself, TensorFlow makes float32 or int32 of a number.
    dtype = (chosen if tf.is_tensor(chosen) else otherwise).dtype
    return tf.where(condition, *(tf.convert_to_tensor(v, dtype) for v in (chosen, otherwise)))


def _sum(values: Array, axis: tuple[int, ...], keepdims: bool, dtype: Any = None) -> Array:
    return tf.reduce_sum(tf.cast(values, dtype or values.dtype), axis, keepdims)


# As much of the array API as the formulas use. tf.experimental.numpy would widen bfloat16.
_xp = SimpleNamespace(
    abs=tf.abs,
    astype=tf.cast,
    exp=tf.exp,
    expand_dims=tf.expand_dims,
    expm1=tf.math.expm1,
    float64=tf.float64,
    iinfo=tf.as_dtype,
    log1p=tf.math.log1p,
    ones_like=tf.ones_like,
    pow=tf.pow,
    squeeze=tf.squeeze,
    sum=_sum,
    where=_where,
)


class _Along(ArrayAlong):
    """Never slices, and reads lengths from the array, since a size may be unknown until it runs."""

    def __init__(self, array: Array, axes: tuple[int, ...]) -> None:
        super().__init__(_xp, tuple(array.shape), axes)
        self._array = array

    def max(self, values: Array, /) -> Array:
        return tf.reduce_max(self.detach(values), self.axes, keepdims=True)

    def sum(self, values: Array, /) -> Array:
        return self.split_sum(values) if values.dtype == tf.float64 else self.widened_sum(values)

    @property
    def position(self) -> Array:
        trailing = len(self.shape) - 1 - self.axes[0] if self.axes else -1
        return tf.reshape(tf.range(self.length), [-1, *[1] * trailing] if self.axes else [])

    @property
    def length(self) -> Array:
        return _sizes(self._array)[self.axes[0]] if self.axes else tf.constant(1, tf.int64)

    def detach(self, values: Array) -> Array:
        return tf.stop_gradient(values)


class _SpreadingAlong(_Along):
    """For a backward, which forward mode transposes: a plain broadcast would become a plain sum."""

    def sum(self, values: Array, /) -> Array:
        return _spread(super().sum(values), _sizes(self._array), self.axes)


class _FoldingAlong(_Along):
    """For sums that forward mode looks into: the tangent of `split_sum` is a plain sum."""

    def split_sum(self, values: Array) -> Array:
        for axis in self.axes:
            for _ in range(_FOLDS):
                room = [(0, 0)] * values.shape.rank
                room[axis] = (0, -tf.shape(values)[axis] % _FOLDED_PARTS)
                values = tf.add_n(tf.split(tf.pad(values, room), _FOLDED_PARTS, axis))
        return self.native_sum(values)


class TensorFlow(Backend):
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

    def type_named(self, name: str) -> Any:
        return tf.as_dtype(name)

    def default_float(self, array: Array) -> str:
        return "float32"

    def widest_integer(self, array: Array) -> str:
        return "int64"

    def offers(self, name: str, array: Array) -> bool:
        return True

    def cast(self, array: Array, name: str) -> Array:
        return tf.cast(array, name)

    def place(self, host: Array, beside: Array) -> Array:
        with tf.device(beside.device):
            return tf.constant(np.asarray(host, host.dtype.newbyteorder("=")))

    def filled(self, number: float, name: str, beside: Array) -> Array:
        return tf.constant(number, name)

    def along(self, array: Array, axes: tuple[int, ...]) -> ArrayAlong:
        return _Along(array, axes)

    def prepare(self, task: Task, operands: Sequence[Array]) -> Runner:
        return Runner(partial(_run, task), False, "TensorFlow's own operations run the formula")


TENSORFLOW = TensorFlow("TensorFlow", _xp)


def _run(task: Task, *operands: Array) -> Array:
    first, named = operands[0], task.named(operands)
    with tf.device(first.device):
        named = {name: _fitted(task, name, value, first) for name, value in named.items()}
        task = task._replace(names=tuple(named))
        if not _gradients.has_rule(task):
            return TENSORFLOW.evaluate(task, *named.values())
        if tf.is_tensor(temperature := named.get("temperature")):
            named["temperature"] = _one_a_slice(temperature, first, task)
        result = _with_rule(task, named)
        if task.formula is _formulas.softmax and "keras" in sys.modules:
            # Keras's losses look here first. Without it they clip the probabilities.
            logs = task._replace(formula=_formulas.log_softmax)
            logits = first if len(named) == 1 else _with_rule(logs, named)
            result._keras_logits = tf.maximum(tf.cast(logits, result.dtype), result.dtype.min)
        return result


def _fitted(task: Task, name: str, value: Array, first: Array) -> Array:
    """Where a size is unknown, the graph must refuse an operand that would enlarge `first`."""
    if value is first or not tf.is_tensor(value) or None not in (*first.shape, *value.shape):
        return value
    sizes = _sizes(first, task.axes if name == "temperature" else ())
    if name in task.squeezed:
        sizes = list(without_axes(sizes, task.axes))
    own = zip(value.shape, sizes[len(sizes) - value.shape.rank :], strict=True)
    fitting = [1 if known == 1 else size for known, size in own]
    return tf.broadcast_to(value, fitting, name=f"{name}_must_fit") if fitting else value


def _one_a_slice(temperature: Array, x: Array, task: Task) -> Array:
    """As its gradient has, which is then summed over the slices that share a temperature."""
    temperature = tf.cast(temperature, task.work)[(None,) * (x.shape.rank - temperature.shape.rank)]
    shared = tuple(axis for axis, size in enumerate(temperature.shape) if size == 1)
    return _spread(temperature, _sizes(x, task.axes), shared)


def _with_rule(task: Task, named: dict[str, Array]) -> Array:
    """The formula, whose derivatives in either mode come from the backward formulas."""
    wanted = {
        name: value.dtype.name
        for name, value in named.items()
        if name != "offset" and tf.is_tensor(value) and value.dtype.name in FLOATS
    }
    result, in_forward_mode = None, False

    def backward(grad: Array) -> list[Array]:
        nonlocal in_forward_mode
        in_forward_mode = result is None  # It asks at once, before the call has returned.
        y = _with_rule(task, named) if in_forward_mode else result  # Its rule gives higher orders.
        saved = _gradients.to_save(task, named, y, wanted)
        with tf.device(named["x"].device):
            grad = tf.convert_to_tensor(grad)  # That of tf.gather is sparse.
            found = _gradients.gradients(_backward_step, task, saved, grad, wanted)
            return [tf.cast(found[name], dtype) for name, dtype in wanted.items()]

    def ruled(task: Task, prepared: Callable[[Array], Array]) -> Array:
        def forward(*learned: Array) -> tuple[Array, Callable[[Array], list[Array]]]:
            operands = named | dict(zip(wanted, map(prepared, learned), strict=True))
            return TENSORFLOW.evaluate(task, *operands.values()), backward

        return tf.custom_gradient(forward)(*(named[name] for name in wanted))

    result = ruled(task, tf.stop_gradient)
    if in_forward_mode and not tf.executing_eagerly():
        # In a graph it then discards the answer, and differentiates the steps inside the rule.
        result = ruled(task._replace(formula=partial(_differentiable, task.formula)), tf.identity)
    return result


def _differentiable(formula: Formula, xp: Any, along: _Along, **operands: Array) -> Array:
    def detach(value: Array) -> Array:
        return tf.stop_gradient(value) if tf.is_tensor(value) else value

    along = _FoldingAlong(operands["x"], along.axes)
    return _formulas.differentiable(formula, detach, xp, along, **operands)


def _backward_step(task: Task, operands: Sequence[Array]) -> Array:
    if task.formula not in (_formulas.slice_peak, _formulas.temperature_backward):
        task = task._replace(formula=partial(_transposable, task.formula))
    return TENSORFLOW.evaluate(task, *operands)


def _transposable(formula: Formula, xp: Any, along: _Along, **operands: Array) -> Array:
    first = next(iter(operands.values()))
    if "x" in operands:  # These take one `grad` a slice, and sum nothing that depends on it.
        operands["grad"] = _spread(operands["grad"], _sizes(first), along.axes)
        return formula(xp, along, **operands)
    return formula(xp, _SpreadingAlong(first, along.axes), **operands)


def _spread(values: Array, sizes: list[Array], axes: tuple[int, ...]) -> Array:
    """Broadcast along `axes`, with a gradient that is summed accurately."""

    def backward(grad: Array) -> Array:
        return tf.reshape(_Along(grad, axes).sum(grad), tf.shape(values))

    return tf.custom_gradient(lambda v: (tf.broadcast_to(v, sizes), backward))(values)


def _sizes(array: Array, reduced: tuple[int, ...] = ()) -> list[Array]:
    """The shape as the graph will find it, with 1 on the `reduced` axes."""
    sizes = tf.unstack(tf.shape(array, tf.int64))
    return [tf.constant(1, tf.int64) if i in reduced else size for i, size in enumerate(sizes)]
