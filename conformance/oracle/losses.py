"""Cross-entropy with all its options, and its derivatives."""

from __future__ import annotations

from typing import Any

import numpy as np

from .arithmetic import Real, rounded, total, where
from .expected import Expected
from .formats import Array, Precision
from .parts import Logits, Result, any_in_row, first_maximum, quietly, sum_of_others
from .slices import Axis, Slices


@quietly
def cross_entropy(
    x: Any,
    target: Any,
    /,
    axis: Axis = -1,
    *,
    mask: Any = None,
    temperature: Any = 1.0,
    weight: Any = None,
    label_smoothing: Any = 0.0,
    ignore_index: int | None = None,
    reduction: str = "none",
    dtype: Any = None,
) -> Expected:
    s = Logits(x, axis, mask, temperature, dtype)
    t = _Target(s, target, weight, label_smoothing, ignore_index, reduction)
    terms = where(s.live & (t.size != 0), s.surprise * t.shares, 0.0)
    error = (8 if t.is_labels and not t.smoothing else 24) + 2 * s.mean_gap + t.roundings
    bound = error * s.u * total(np.where(s.live & (t.size != 0), rounded(s.surprise) * t.size, 0.0))
    working = Precision(s.precision.working, s.precision.working)
    precision = s.precision if reduction == "none" else working
    bound += s.flushed * (1 + total(t.size) * (t.roundings > 0))
    result = Result(total(terms), bound, precision, np.inf)
    result.set(t.on_dead, t.infinite)
    result.allow(t.out_of_range)
    result.poison(s.poisoned, t.on_dead)
    result.set(t.invalid, np.nan)
    result.set(t.ignored, 0.0)
    return result.expected(s.slices.from_column) if reduction == "none" else _total(result, s)


def _total(losses: Result, s: Logits) -> Expected:
    each = losses.expected(lambda column: column.reshape(1, -1))
    is_finite = np.isfinite(each.value)
    value = total(s.widen(np.where(is_finite, each.value, 0.0)) + each.residual)
    bound = total(each.bound + 16 * s.u * np.where(is_finite, np.abs(each.value), 0.0))
    result = s.result(value, bound, np.inf)
    result.set(any_in_row(~is_finite), total(each.value))
    result.allow(any_in_row(each.either))
    return result.expected(lambda matrix: matrix.reshape(()))


@quietly
def cross_entropy_backward(
    grad: Any,
    x: Any,
    target: Any,
    /,
    axis: Axis = -1,
    *,
    mask: Any = None,
    temperature: Any = 1.0,
    weight: Any = None,
    label_smoothing: Any = 0.0,
    ignore_index: int | None = None,
    reduction: str = "none",
    dtype: Any = None,
) -> Expected:
    s = Logits(x, axis, mask, temperature, dtype)
    t = _Target(s, target, weight, label_smoothing, ignore_index, reduction)
    g = s.slices.column(grad, keepdims=False).astype(np.float64)
    largest, rest = first_maximum(t.size), sum_of_others(s.y, s.top)
    value = s.y * sum_of_others(t.shares, largest) - rest * t.shares
    bound = (24 + t.roundings + s.sensitivity) * rounded(s.y) * sum_of_others(t.size, largest)
    bound += (24 + t.roundings + 6 * s.mean_gap) * rounded(rest) * t.size
    flushed = s.flushed * (total(t.size) + (t.roundings > 0)) * s.gradient_scale(g)
    result = s.result(s.cooled(value * g), s.cooled(bound * s.u * np.abs(g)) + flushed)
    result.unspecify(~np.isfinite(g) | t.out_of_range)
    result.set(~s.live, 0.0)
    if t.is_labels:
        result.set(t.on_dead, 0.0)
    else:
        result.unspecify(t.on_dead)
    result.poison(s.poisoned | t.invalid, ~s.live | t.on_dead | t.invalid)
    result.set(t.ignored, 0.0)
    return result.expected(s.slices.from_rows)


@quietly
def target_gradient(
    grad: Any,
    x: Any,
    /,
    axis: Axis = -1,
    *,
    mask: Any = None,
    temperature: Any = 1.0,
    weight: Any = None,
    label_smoothing: Any = 0.0,
    reduction: str = "none",
) -> Expected:
    """The gradient of cross_entropy to probabilities of the type of `x`."""
    s = Logits(x, axis, mask, temperature, None)
    t = _Target(s, np.ones(s.slices.shape), weight, label_smoothing, None, reduction)
    g = t.of_given * s.slices.column(grad, keepdims=False).astype(np.float64)
    bound = (10 + 2 * s.mean_gap + t.roundings) * s.u * rounded(s.surprise) + s.flushed
    result = s.result(s.surprise * g, bound * np.abs(rounded(g)))
    result.set(~s.live, np.inf * rounded(g))
    result.allow(~s.live)
    is_odd = ~np.isfinite(rounded(g)) | ~s.live & (rounded(g) == 0)
    result.unspecify(s.poisoned | s.out_of_range | is_odd)
    return result.expected(s.slices.from_rows)


class _Target:
    """Labels or probabilities, smoothed, weighted and divided, as the `shares` of the entries."""

    def __init__(
        self,
        s: Logits,
        target: Any,
        weight: Any,
        smoothing: Any,
        ignored: int | None,
        reduction: str,
    ) -> None:
        target, slices = np.asarray(target), s.slices
        self.is_labels = target.dtype.kind in "iu" and target.ndim < max(len(slices.shape), 1)
        self.ignored = self.invalid = np.zeros((slices.count, 1), bool)
        if self.is_labels:
            labels = slices.column(target, keepdims=False)
            given = (labels == np.arange(slices.length)).astype(np.float64)
            self.invalid = ~any_in_row(given != 0)
            self.ignored = self.ignored if ignored is None else labels == ignored
        else:
            given = slices.rows(target).astype(np.float64)
        self.smoothing = float(np.asarray(smoothing).astype(s.precision.working.name))
        weights = np.ones(1) if weight is None else s.operand(_along(weight, slices))
        scale: Real = s.widen(weights)
        if reduction == "mean":
            is_weighted = self.is_labels and weight is not None
            counts = total(given * weights) if is_weighted else np.ones((slices.count, 1))
            divisor = total(s.widen(np.where(self.ignored, 0.0, counts).reshape(1, -1)))
            scale = where(rounded(divisor) == 0, 0.0, scale / divisor)
        self.of_given = scale * (1.0 - s.widen(np.asarray(self.smoothing)))
        even = scale * self.smoothing / np.maximum(total(s.live.astype(float)), 1) * s.live
        self.shares = self.of_given * given + even
        self.size = np.abs(rounded(self.of_given) * given) + np.abs(rounded(even))
        options = [weight is not None, self.smoothing > 0, (s.temperature != 1).any()]
        self.roundings = 8 * any(options) + 20 * (reduction == "mean")

        dead_shares = np.where(s.live, 0.0, rounded(self.shares))
        self.on_dead = any_in_row(dead_shares != 0)
        self.infinite = total(np.where(dead_shares != 0, dead_shares * np.inf, 0.0))
        self.out_of_range = any_in_row(s.out_of_range & (self.size != 0))


def _along(weight: Any, slices: Slices) -> Array:
    (axis,) = slices.axes
    return np.asarray(weight).reshape(-1, *[1] * (len(slices.shape) - 1 - axis))
