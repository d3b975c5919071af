"""softmax, its logarithm and their derivatives, each with its bound and its special values."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from .arithmetic import exp, expm1, rounded, total, where
from .expected import Expected
from .formats import Array, Precision
from .parts import (
    Logits,
    Output,
    Result,
    any_in_row,
    first_maximum,
    largest_in_row,
    quietly,
    sum_of_others,
)
from .slices import Axis, Slices


@quietly
def softmax(
    x: Any, /, axis: Axis = -1, *, mask: Any = None, temperature: Any = 1.0, dtype: Any = None
) -> Expected:
    s = Logits(x, axis, mask, temperature, dtype)
    result = s.result(s.y, (8 + s.sensitivity) * s.u * rounded(s.y))
    result.set(~s.live, 0.0)
    result.poison(s.poisoned, ~s.live)
    return replace(result.expected(s.slices.from_rows), sums_over=s.slices.axes)


@quietly
def log_softmax(
    x: Any, /, axis: Axis = -1, *, mask: Any = None, temperature: Any = 1.0, dtype: Any = None
) -> Expected:
    s = Logits(x, axis, mask, temperature, dtype)
    result = s.result(-s.surprise, (8 + 2 * s.mean_gap) * s.u * rounded(s.surprise), -np.inf)
    result.set(~s.live, -np.inf)
    result.allow(s.out_of_range)
    result.poison(s.poisoned, ~s.live)
    return result.expected(s.slices.from_rows)


@quietly
def softmax_backward(
    grad: Any, y: Any, /, axis: Axis = -1, *, temperature: Any = 1.0, dtype: Any = None
) -> Expected:
    s = Output(grad, y, axis, temperature, dtype, dead_value=0.0)
    p, g = rounded(s.y), np.abs(s.g)
    others = sum_of_others(s.y, s.top)
    value = s.y * (others * s.g - sum_of_others(s.y * s.g, s.top))
    bound = 16 * s.eps * p * (g * rounded(others) + sum_of_others(p * g, s.top))
    bound += np.where(p <= 0.75, p * g * np.abs(rounded(1.0 - total(s.y))), 0.0)
    return s.gradient(value, bound)


@quietly
def log_softmax_backward(
    grad: Any, y: Any, /, axis: Axis = -1, *, temperature: Any = 1.0, dtype: Any = None
) -> Expected:
    s = Output(grad, y, axis, temperature, dtype, dead_value=-np.inf)
    p, rest, g = exp(s.y), -expm1(s.y), np.abs(s.g)
    largest = first_maximum(g)
    value = rest * s.g - p * sum_of_others(s.widen(s.g), largest)
    others = sum_of_others(g, largest)
    bound = s.eps * (16 * g * rounded(rest) + (16 * rounded(p) - 2 * rounded(p * s.y)) * others)
    return s.gradient(value, bound + s.flushed * largest_in_row(g))


@quietly
def softmax_jacobian(y: Any, /) -> Expected:
    y = np.asarray(y)
    s = Output(0.0, y, -1, 1.0, None, dead_value=0.0)
    n = s.slices.length
    own, every = s.given.reshape(-1, 1), np.repeat(s.given, n, axis=0)  # A row for each y_i.
    diagonal = np.tile(np.eye(n, dtype=bool), (s.slices.count, 1))
    value = where(diagonal, total(s.widen(np.where(diagonal, 0.0, every))), -every) * own
    result = s.result(value, np.where(diagonal, 16, 2) * s.u * np.abs(rounded(value)))
    result.unspecify(any_in_row(np.isnan(every)) & ~np.isnan(rounded(value)))
    return result.expected(lambda rows: rows.reshape(*y.shape, n))


@quietly
def temperature_gradient(
    x_gradient: Expected, x: Any, /, axis: Axis = -1, *, mask: Any = None, temperature: Any
) -> Expected:
    """The gradient to an array `temperature`, from that to `x` of a function of the gaps."""
    temperature = np.asarray(temperature)
    s = Logits(x, axis, mask, temperature, None)
    dx, dx_bound = s.slices.rows(x_gradient.value), s.slices.rows(x_gradient.bound)
    counts = s.live & (dx != 0)
    terms = where(counts, s.gap * dx, 0.0)
    bounds = np.where(counts, (dx_bound + 16 * s.u * np.abs(dx)) * rounded(s.surprise), 0.0)
    shape = (1,) * (len(s.slices.shape) - temperature.ndim) + temperature.shape
    sharing = Slices(s.slices.kept_shape, tuple(k for k, size in enumerate(shape) if size == 1))

    def pooled(column: Array) -> Array:
        return np.asarray(total(sharing.rows(s.slices.from_column(column, keepdims=True))))

    result = Result(
        pooled(np.where(s.poisoned, np.nan, rounded(total(terms)))),
        pooled(total(bounds) + s.flushed),
        Precision(s.precision.working, Precision.of(temperature, None).result),
    )
    return result.expected(lambda column: column.reshape(temperature.shape))
