"""logsumexp, also with weights and a sign, and its derivatives."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from .arithmetic import Real, exp, log, log1p, rounded, total, where
from .expected import Expected
from .formats import Array
from .parts import Logits, any_in_row, largest_in_row, quietly
from .slices import Axis


@quietly
def logsumexp(
    x: Any,
    /,
    axis: Axis = -1,
    *,
    mask: Any = None,
    temperature: Any = 1.0,
    weights: Any = None,
    return_sign: bool = False,
    keepdims: bool = False,
    dtype: Any = None,
) -> Expected:
    """With `return_sign`, the sign is in the field `sign`."""
    s = _Sum(x, axis, mask, temperature, weights, dtype)
    peak = s.cooled(s.peak)
    bound = np.where(s.temperature == 1, 2, 4) * s.u * np.abs(rounded(peak))
    if weights is None:
        bound += (8 + 2 * s.mean_gap) * s.u * rounded(s.log_total)
    else:
        bound += 8 * s.u * np.abs(rounded(s.log_size)) - np.log1p(-np.minimum(s.error, 1))
    result, sign = s.result(peak + s.log_size, bound), s.sign
    result.set(s.sign == 0, -np.inf)
    result.unspecify(s.error >= 1)  # Rounding may hide even the sign.
    result.set(s.poisoned, np.abs(s.infinite))
    sign = np.where(s.poisoned, np.sign(s.infinite), sign)
    result.set(s.has_nan | s.bad_temperature | (sign < 0) & (not return_sign), np.nan)
    if not return_sign:
        result.unspecify((s.error >= 1) & ~s.poisoned)
    restore = functools.partial(s.slices.from_column, keepdims=keepdims)
    signs = s.result(np.where(np.isnan(rounded(result.value)), np.nan, sign), np.zeros_like(sign))
    signs.unspecify((s.error >= 1) & ~s.poisoned)
    return replace(result.expected(restore), sign=signs.expected(restore) if return_sign else None)


@quietly
def logsumexp_backward(
    grad: Any,
    x: Any,
    /,
    axis: Axis = -1,
    *,
    mask: Any = None,
    temperature: Any = 1.0,
    weights: Any = None,
    keepdims: bool = False,
    dtype: Any = None,
) -> Expected:
    s = _Sum(x, axis, mask, temperature, weights, dtype)
    g = s.slices.column(grad, keepdims=keepdims).astype(np.float64)
    shares = s.terms / s.sum
    if weights is None:
        error, flushed = np.where(s.temperature == 1, 10, 12) * s.u + s.sensitivity * s.u, s.flushed
    else:
        error = (12 + 2 * s.finite_gap) * s.u + s.error / (1 - s.error)
        flushed = s.flushed + s.flushed_terms / np.abs(rounded(s.sum))
    bound = s.cooled(error * np.abs(rounded(shares) * g)) + flushed * s.gradient_scale(g)
    result = s.result(s.cooled(shares * g), bound)
    result.unspecify(~np.isfinite(g) | (s.error >= 1))
    result.set(~s.live, 0.0)
    result.poison(s.poisoned, ~s.live)
    return result.expected(s.slices.from_rows)


@quietly
def weights_gradient(
    grad: Any, x: Any, /, axis: Axis = -1, *, mask: Any = None, temperature: Any = 1.0, weights: Any
) -> Expected:
    """The gradient of logsumexp to weights with the shape and type of `x`."""
    s, every = _Sum(x, axis, mask, temperature, weights, None), Logits(x, axis, mask, 1.0, None)
    g = s.slices.column(grad, keepdims=False).astype(np.float64)
    rise = s.cooled(s.widen(np.where(every.live, s.given, 0.0)) - s.peak)
    power = rise - s.log_size
    is_huge = rounded(power) > 700
    value = exp(where(is_huge, 0.0, power)) * (g * s.sign)
    error = (10 + 4 * np.abs(rounded(rise)) + 4 * np.abs(rounded(s.log_size))) * s.u
    error += s.error / (1 - s.error)
    result = s.result(value, np.expm1(error) * np.abs(rounded(value)) + s.flushed * np.abs(g))
    result.unspecify(is_huge | (rounded(power) > np.log(s.precision.working.max)) | (s.error >= 1))
    result.unspecify(s.poisoned | ~every.live & (s.given != -np.inf) & every.poisoned)
    result.set(~every.live & ~every.poisoned | ~any_in_row(s.live) & ~every.poisoned, 0.0)
    return result.expected(s.slices.from_rows)


class _Sum(Logits):
    """The sum of the weights `b` times `e`, and the relative `error` that it may have."""

    def __init__(
        self, x: Any, axis: Axis, mask: Any, temperature: Any, weights: Any, dtype: Any
    ) -> None:
        kept = np.asarray(True if mask is None else mask)
        if weights is not None:
            kept = kept & (np.asarray(weights) != 0)
        super().__init__(x, axis, kept, temperature, dtype)
        kept = self.slices.rows(kept & ~np.ma.getmask(x))
        self.b = np.where(kept, self.operand(1.0 if weights is None else weights), 0.0)
        self.infinite = total(np.where(kept & (self.given == np.inf), self.b * np.inf, 0.0))
        self.terms = self.e
        if weights is not None:  # A weight may bring back an `e` that underflows float64.
            root = where(self.live, exp(self.gap * -0.5), 0.0)
            self.terms = root * self.b * root
            self.finite_gap = np.where(rounded(root) > 0, rounded(self.gap), 0.0)
        # A flushed root, squared, times the largest weight there is: 4 smallest normal numbers.
        self.flushed_terms = self.flushed * (1 + np.minimum(largest_in_row(np.abs(self.b)), 4))
        top, lesser = (
            total(np.where(self.top, self.b, 0.0)),
            total(where(self.top, 0.0, self.terms)),
        )
        whole = lesser + top
        self.sign = np.sign(rounded(whole))
        self.sum = where(self.sign == 0, 1.0, whole)
        excess = lesser + (self.widen(top) - 1.0)
        is_near = np.abs(rounded(excess)) < 0.5
        near = log1p(where(is_near, excess, 0.0))
        self.log_size: Real = where(
            is_near, near, log(self.sum * np.where(self.sign < 0, -1.0, 1.0))
        )
        self.error = self._error(top, np.abs(rounded(whole))) * (weights is not None)

    def _error(self, top: Array, size: Array) -> Array:
        sizes = np.abs(rounded(self.terms))
        is_lone = total((self.live & (self.finite_gap == 0) & (sizes > 0)).astype(float)) == 1
        sizes = np.where(self.top & is_lone, np.minimum(np.abs(top), np.abs(top - 1)), sizes)
        error = self.u * total((24 + 2 * self.finite_gap) * sizes)
        error += self.flushed_terms
        return np.where(any_in_row(self.live), np.minimum(error / size, 1), 0.0)
