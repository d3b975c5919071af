"""The portable path on TensorFlow's operations. In a graph, any size may be unknown."""

from collections.abc import Sequence
from math import prod
from types import SimpleNamespace
from typing import Any

import tensorflow as tf

from ..._types import Array, Namespace
from .. import sums
from ..portable import Axes, Evaluator

_LONGEST_IN_TWO_PARTS = 2048  # In float32. Beyond it the rest is no longer small enough.
_FOLDS, _FOLDED_PARTS = 8, 8  # These leave one value of every 2^24.


def _where(condition: Array, chosen: Array, otherwise: Array) -> Array:
    # Left to itself, TensorFlow makes float32 or int32 of a number.
    dtype = (chosen if tf.is_tensor(chosen) else otherwise).dtype
    return tf.where(condition, *(tf.convert_to_tensor(v, dtype) for v in (chosen, otherwise)))


# As much of the array API as graphs use. tf.experimental.numpy would widen bfloat16.
_xp = SimpleNamespace(
    abs=tf.abs,
    arange=lambda size, dtype: tf.range(tf.cast(size, dtype)),
    astype=tf.cast,
    broadcast_to=lambda values, shape: tf.broadcast_to(
        values, [tf.cast(n, "int64") for n in shape] or tf.zeros(0, "int64")
    ),
    exp=tf.exp,
    expand_dims=tf.expand_dims,
    expm1=tf.math.expm1,
    float64=tf.float64,
    full=lambda shape, number, dtype: tf.constant(number, dtype),
    isfinite=tf.math.is_finite,
    isinf=tf.math.is_inf,
    isnan=tf.math.is_nan,
    log=tf.math.log,
    log1p=tf.math.log1p,
    max=tf.reduce_max,
    pow=tf.pow,
    sqrt=tf.sqrt,
    squeeze=tf.squeeze,
    stack=tf.stack,
    sum=lambda values, axis, keepdims, dtype: tf.reduce_sum(tf.cast(values, dtype), axis, keepdims),
    tanh=tf.tanh,
    where=_where,
)


class TensorFlowEvaluator(Evaluator):
    lacking = frozenset({"logaddexp", "maximum", "minimum"})  # Its own two may drop NaN.

    def type_named(self, name: str) -> Any:
        return tf.as_dtype(name)

    def cast(self, array: Array, dtype: str, copy: bool = False) -> Array:
        return tf.cast(array, dtype)

    def sizes(self, array: Array) -> Sequence[Any]:
        known = list(array.shape)
        if None not in known:
            return known
        found = tf.unstack(tf.shape(array, tf.int64))
        return [found[i] if size is None else size for i, size in enumerate(known)]

    def where_is(self, array: Array) -> dict[str, Any]:
        return {}

    def sum(self, values: Array, axes: Axes) -> Array:
        if values.dtype == tf.float64:
            return sums.in_two_parts(_xp, values, axes)
        if tf.executing_eagerly():
            return sums.widened(_xp, values, axes)
        # A graph may be converted for TFLite, which has no float64.
        lengths = [values.shape[axis] for axis in axes]
        is_long = None in lengths or prod(lengths) > _LONGEST_IN_TWO_PARTS
        return sums.in_two_parts(_xp, values, axes, _folded if is_long else sums.native)


class FoldingEvaluator(TensorFlowEvaluator):
    """For sums that forward mode looks into: the tangent of a sum in two parts is a plain sum."""

    def sum(self, values: Array, axes: Axes) -> Array:
        return (_folded if values.dtype == tf.float64 else sums.widened)(_xp, values, axes)


def _folded(xp: Namespace, values: Array, axes: Axes) -> Array:
    """A tree of a fixed depth, since the lengths may be unknown."""
    for axis in axes:
        for _ in range(_FOLDS):
            if values.shape[axis] == 1:
                break
            room: list[tuple[Any, Any]] = [(0, 0)] * values.shape.rank
            room[axis] = (0, -EVALUATOR.sizes(values)[axis] % _FOLDED_PARTS)
            values = tf.add_n(tf.split(tf.pad(values, room), _FOLDED_PARTS, axis))
    return sums.native(xp, values, axes)


EVALUATOR, FOLDING_EVALUATOR = TensorFlowEvaluator(_xp), FoldingEvaluator(_xp)
