"""Entropy, the Kullback-Leibler divergence, and the gradients that frameworks take of them."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from .arithmetic import Real, expm1, rounded, total, where
from .expected import Expected
from .formats import Array
from .parts import Logits, Result, any_in_row, quietly
from .slices import Axis


@quietly
def entropy(
    x: Any,
    /,
    axis: Axis = -1,
    *,
    mask: Any = None,
    temperature: Any = 1.0,
    keepdims: bool = False,
    dtype: Any = None,
) -> Expected:
    s = Logits(x, axis, mask, temperature, dtype)
    mean, error = _mean_gap(s)
    result = s.result(
        s.log_total + mean, (10 + 2 * s.mean_gap) * s.u * rounded(s.log_total) + error
    )
    result.set(~any_in_row(s.live), 0.0)
    result.set(s.poisoned, np.nan)
    return result.expected(functools.partial(s.slices.from_column, keepdims=keepdims))


@quietly
def entropy_gradient(
    grad: Any, x: Any, /, axis: Axis = -1, *, mask: Any = None, temperature: Any = 1.0
) -> Expected:
    s = Logits(x, axis, mask, temperature, None)
    (mean, error), p, gap = _mean_gap(s), rounded(s.y), _counted(s, s.gap)
    error = (
        error + 2 * s.u * rounded(gap) + (14 + s.sensitivity) * s.u * np.abs(rounded(gap - mean))
    )
    return _gradient(
        s, grad, s.y * (gap - mean), p * error + _lost(s) * (1 + rounded(mean)), s.live
    )


@quietly
def kl_divergence(
    x: Any,
    other: Any,
    /,
    axis: Axis = -1,
    *,
    mask: Any = None,
    temperature: Any = 1.0,
    keepdims: bool = False,
    dtype: Any = None,
) -> Expected:
    c = _Comparison(x, other, axis, mask, temperature, dtype)
    result = c.s.result(c.value, c.bound, np.inf)
    result.set(~any_in_row(c.s.live), 0.0)
    result.allow(c.may_overflow)
    result.set(c.is_infinite, np.inf)
    result.set(c.poisoned, np.nan)
    return result.expected(functools.partial(c.s.slices.from_column, keepdims=keepdims))


@quietly
def kl_divergence_gradients(
    grad: Any, x: Any, other: Any, /, axis: Axis = -1, *, mask: Any = None, temperature: Any = 1.0
) -> dict[str, Expected]:
    """To `x` and to `other`, which has the type of `x`."""
    c = _Comparison(x, other, axis, mask, temperature, None)
    s, t, u, r_error = c.s, c.t, c.s.u, c.r_error + c.shared_error
    p, q, r, value = rounded(s.y), rounded(t.y), np.abs(rounded(c.r)), rounded(c.value)
    rounding = s.precision.result.eps * value  # A backward reads the stored result.
    to_x = p * (r_error + c.bound + rounding + (14 + s.sensitivity) * u * (r + value))
    is_close = c.both & (r < 0.5)
    change = where(is_close, s.y * expm1(where(is_close, c.r, 0.0)), t.y - s.y)
    to_other = np.where(c.both & (r < 2), 3 * np.maximum(p, q) * r_error, 0.0)
    to_other += 4 * u * (14 + c.sensitivity) * np.abs(rounded(change))
    is_inert = c.is_infinite | ~any_in_row(s.live)
    gradients = {}
    for name, slope, bound, live in (
        ("x", -(s.y * (c.r + c.value)), to_x + s.flushed * (1 + r + value), s.live),
        ("other", change, to_other + s.flushed, t.live),
    ):
        gradients[name] = _gradient(s, grad, slope, bound, live & ~is_inert, c)
    return gradients


def _gradient(
    s: Logits, grad: Any, slope: Real, bound: Array, live: Array, c: _Comparison | None = None
) -> Expected:
    g = s.slices.column(grad, keepdims=False).astype(np.float64)
    bound = s.cooled(bound * np.abs(g)) + s.flushed * s.gradient_scale(g)
    result: Result = s.result(s.cooled(slope * g), bound)
    result.unspecify(~np.isfinite(g) | (c.may_overflow if c else False))
    result.set(~live, 0.0)
    result.poison(c.poisoned if c else s.poisoned, ~live | (rounded(s.y) < s.flushed))
    return result.expected(s.slices.from_rows)


def _mean_gap(s: Logits) -> tuple[Real, Array]:
    """sum(p d), and its bound."""
    terms = s.y * _counted(s, s.gap)
    return total(terms), s.u * total((26 + s.sensitivity) * rounded(terms)) + _lost(s)


def _lost(s: Logits) -> float:
    """A flushed probability is multiplied by its gap."""
    return s.flushed * -math.log(s.precision.working.tiny)


def _counted(s: Logits, values: Real) -> Real:
    return where(rounded(s.e) > 0, values, 0.0)


class _Comparison:
    """`s` is p, `t` is q, and r = log(q / p) where `both` are live."""

    def __init__(
        self, x: Any, other: Any, axis: Axis, mask: Any, temperature: Any, dtype: Any
    ) -> None:
        self.s = s = Logits(x, axis, mask, temperature, dtype)
        if np.asarray(other).dtype.kind not in "iu":
            other = np.asanyarray(other).astype(s.precision.working.name)
        self.t = t = Logits(other, axis, mask, temperature, s.precision.working.name)
        self.poisoned, self.both = s.poisoned | t.poisoned, s.live & t.live & (rounded(s.e) > 0)
        self.is_infinite = any_in_row(s.live & ~t.live)
        self.may_overflow = any_in_row(self.both & t.out_of_range)

        shift = t.log_total - s.log_total
        self.r = where(self.both, s.gap - t.gap - shift, 0.0)
        p, q, r, u = rounded(s.y), rounded(t.y), rounded(self.r), s.u
        is_close = self.both & (np.abs(r) < 2.0**-10)  # Where even this precision would cancel.
        small = where(is_close, self.r, 0.0)
        tail = np.polyval([1 / math.factorial(k) for k in range(9, 2, -1)], rounded(small))
        curve = small * small * (small * tail + 0.5)
        is_middling = self.both & (np.abs(r) < 1)
        middling = where(is_middling, self.r, 0.0)
        curve = where(is_close, curve, expm1(middling) - middling)
        terms = where(is_middling, s.y * curve, t.y - s.y - s.y * self.r)
        self.value = total(terms)

        change = np.abs(t.given.astype(float) - s.given.astype(float)) / s.temperature
        gaps = rounded(s.gap + t.gap)
        is_exact = s.given.dtype.kind == t.given.dtype.kind == "f"
        size = np.fmin(change, gaps) if is_exact else gaps
        self.r_error = np.where(self.both, 4 * u * (size + np.abs(r) + np.abs(rounded(shift))), 0.0)
        logs = [(rounded(each.log_total), each.mean_gap) for each in (s, t)]
        self.shared_error = sum(((8 + 2 * D) * np.minimum(L, 1) + 2 * L) * u for L, D in logs)
        self.sensitivity = (p * s.sensitivity + q * t.sensitivity) / np.maximum(p + q, 5e-324)
        moved = self.r_error + self.shared_error
        each = np.abs(q - p) * self.r_error + np.maximum(p, q) * np.minimum(moved, 1) * moved
        each += (8 * (10 + self.sensitivity) * u + 4 * self.shared_error) * rounded(terms)
        self.bound = total(each) + s.flushed * (1 + np.abs(r).max(1, keepdims=True, initial=0))
