"""Each function from its definition, with its bound and its special values."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .arithmetic import Real, exp, expm1, log1p, residual, rounded, total, where, widen
from .expected import Expected
from .formats import FORMATS, Array, Precision
from .slices import Axis, Slices

_quietly = np.errstate(all="ignore")


@_quietly
def softmax(
    x: Any, /, axis: Axis = -1, *, mask: Any = None, temperature: Any = 1.0, dtype: Any = None
) -> Expected:
    s = _Logits(x, axis, mask, temperature, dtype)
    result = s.result(s.y, (8 + s.sensitivity) * s.u * rounded(s.y))
    result.set(~s.live, 0.0)
    result.poison(s.poisoned, ~s.live)
    return replace(result.expected(s.slices.from_rows), sums_over=s.slices.axes)


@_quietly
def log_softmax(
    x: Any, /, axis: Axis = -1, *, mask: Any = None, temperature: Any = 1.0, dtype: Any = None
) -> Expected:
    s = _Logits(x, axis, mask, temperature, dtype)
    result = s.result(-s.surprise, (8 + 2 * s.mean_gap) * s.u * rounded(s.surprise), -np.inf)
    result.set(~s.live, -np.inf)
    result.allow(s.out_of_range)
    result.poison(s.poisoned, ~s.live)
    return result.expected(s.slices.from_rows)


@_quietly
def logsumexp(
    x: Any, /, axis: Axis = -1, *, mask: Any = None, keepdims: bool = False, dtype: Any = None
) -> Expected:
    s = _Logits(x, axis, mask, 1.0, dtype)
    bound = 2 * s.u * np.abs(rounded(s.peak)) + (8 + 2 * s.mean_gap) * s.u * rounded(s.log_total)
    result = s.result(s.peak + s.log_total, bound)
    result.set(~_any(s.live), -np.inf)
    result.set(s.poisoned, np.inf)
    result.set(s.has_nan, np.nan)
    return result.expected(functools.partial(s.slices.from_column, keepdims=keepdims))


@_quietly
def cross_entropy(
    x: Any,
    target: Any,
    /,
    axis: Axis = -1,
    *,
    mask: Any = None,
    ignore_index: int | None = None,
    dtype: Any = None,
) -> Expected:
    s = _Logits(x, axis, mask, 1.0, dtype)
    t = _Target(s, target, ignore_index)
    terms = where(s.live & (t.weights != 0), s.surprise * t.weights, 0.0)
    share = (8 if t.is_labels else 24) + 2 * s.mean_gap
    result = s.result(total(terms), share * s.u * total(np.abs(rounded(terms))), np.inf)
    result.set(t.on_dead, np.inf)
    result.allow(t.out_of_range)
    result.poison(s.poisoned, t.on_dead)
    result.set(t.invalid, np.nan)
    result.set(t.ignored, 0.0)
    return result.expected(s.slices.from_column)


@_quietly
def softmax_backward(
    grad: Any, y: Any, /, axis: Axis = -1, *, temperature: Any = 1.0, dtype: Any = None
) -> Expected:
    s = _Output(grad, y, axis, temperature, dtype, dead_value=0.0)
    p, g = rounded(s.y), np.abs(s.g)
    others = _others(s.y, s.top)
    value = s.y * (others * s.g - _others(s.y * s.g, s.top))
    bound = 16 * s.eps * p * (g * rounded(others) + _others(p * g, s.top))
    bound += np.where(p <= 0.75, p * g * np.abs(rounded(1.0 - total(s.y))), 0.0)
    return s.gradient(value, bound)


@_quietly
def log_softmax_backward(
    grad: Any, y: Any, /, axis: Axis = -1, *, temperature: Any = 1.0, dtype: Any = None
) -> Expected:
    s = _Output(grad, y, axis, temperature, dtype, dead_value=-np.inf)
    p, rest, g = exp(s.y), -expm1(s.y), np.abs(s.g)
    largest = _first_maximum(g)
    value = rest * s.g - p * _others(s.widen(s.g), largest)
    others = _others(g, largest)
    bound = s.eps * (16 * g * rounded(rest) + (16 * rounded(p) - 2 * rounded(p * s.y)) * others)
    return s.gradient(value, bound + s.flushed * _largest(g))


@_quietly
def logsumexp_backward(
    grad: Any,
    x: Any,
    /,
    axis: Axis = -1,
    *,
    mask: Any = None,
    keepdims: bool = False,
    dtype: Any = None,
) -> Expected:
    s = _Logits(x, axis, mask, 1.0, dtype)
    g = s.slices.column(grad, keepdims=keepdims).astype(np.float64)
    result = s.result(s.y * g, ((10 + s.sensitivity) * s.u * rounded(s.y) + s.flushed) * np.abs(g))
    result.unspecify(~np.isfinite(g))
    result.set(~s.live, 0.0)
    result.poison(s.poisoned, ~s.live)
    return result.expected(s.slices.from_rows)


@_quietly
def cross_entropy_backward(
    grad: Any,
    x: Any,
    target: Any,
    /,
    axis: Axis = -1,
    *,
    mask: Any = None,
    ignore_index: int | None = None,
    dtype: Any = None,
) -> Expected:
    s = _Logits(x, axis, mask, 1.0, dtype)
    t = _Target(s, target, ignore_index)
    g = s.slices.column(grad, keepdims=False).astype(np.float64)
    size = np.abs(t.weights)
    largest, rest = _first_maximum(size), _others(s.y, s.top)
    value = s.y * _others(s.widen(t.weights), largest) - rest * t.weights
    bound = (24 + s.sensitivity) * rounded(s.y) * _others(size, largest)
    bound += (24 + 6 * s.mean_gap) * rounded(rest) * size
    result = s.result(value * g, (bound * s.u + s.flushed * total(size)) * np.abs(g))
    result.unspecify(~np.isfinite(g) | t.out_of_range)
    result.set(~s.live, 0.0)
    if t.is_labels:
        result.set(t.on_dead, 0.0)
    else:
        result.unspecify(t.on_dead)
    result.poison(s.poisoned | t.invalid, ~s.live | t.on_dead | t.invalid)
    result.set(t.ignored, 0.0)
    return result.expected(s.slices.from_rows)


@_quietly
def softmax_jacobian(y: Any, /) -> Expected:
    y = np.asarray(y)
    s = _Output(0.0, y, -1, 1.0, None, dead_value=0.0)
    n = s.slices.length
    own, every = s.given.reshape(-1, 1), np.repeat(s.given, n, axis=0)  # A row for each y_i.
    diagonal = np.tile(np.eye(n, dtype=bool), (s.slices.count, 1))
    value = where(diagonal, total(s.widen(np.where(diagonal, 0.0, every))), -every) * own
    result = s.result(value, np.where(diagonal, 16, 2) * s.u * np.abs(rounded(value)))
    result.unspecify(_any(np.isnan(every)) & ~np.isnan(rounded(value)))
    return result.expected(lambda rows: rows.reshape(*y.shape, n))


@_quietly
def temperature_gradient(
    x_gradient: Expected, x: Any, /, axis: Axis = -1, *, mask: Any = None, temperature: Any
) -> Expected:
    """The gradient to an array `temperature`, from that to `x` of softmax or log_softmax."""
    temperature = np.asarray(temperature)
    s = _Logits(x, axis, mask, temperature, None)
    dx, dx_bound = s.slices.rows(x_gradient.value), s.slices.rows(x_gradient.bound)
    counts = s.live & (dx != 0)
    terms = where(counts, s.gap * dx, 0.0)
    bounds = np.where(counts, (dx_bound + 16 * s.u * np.abs(dx)) * rounded(s.surprise), 0.0)
    shape = (1,) * (len(s.slices.shape) - temperature.ndim) + temperature.shape
    sharing = Slices(s.slices.kept_shape, tuple(k for k, size in enumerate(shape) if size == 1))

    def pooled(column: Array) -> Array:
        return np.asarray(total(sharing.rows(s.slices.from_column(column, keepdims=True))))

    result = _Result(
        pooled(np.where(s.poisoned, np.nan, rounded(total(terms)))),
        pooled(total(bounds) + s.flushed),
        Precision(s.precision.working, Precision.of(temperature, None).result),
    )
    return result.expected(lambda column: column.reshape(temperature.shape))


@_quietly
def target_gradient(grad: Any, x: Any, /, axis: Axis = -1, *, mask: Any = None) -> Expected:
    """The gradient of cross_entropy to probabilities of the type of `x`."""
    s = _Logits(x, axis, mask, 1.0, None)
    g = s.slices.column(grad, keepdims=False).astype(np.float64)
    bound = (10 + 2 * s.mean_gap) * s.u * rounded(s.surprise) + s.flushed
    result = s.result(s.surprise * g, bound * np.abs(g))
    result.set(~s.live, np.inf * g)
    result.allow(~s.live)
    result.unspecify(s.poisoned | s.out_of_range | ~np.isfinite(g) | ~s.live & (g == 0))
    return result.expected(s.slices.from_rows)


@dataclass
class _Result:
    """A value and its bound, to which the special values are applied in turn."""

    value: Real
    bound: Array
    precision: Precision
    alternative: float = 0.0
    either: Any = False

    def __post_init__(self) -> None:
        self.bound = self.bound + self.precision.final_rounding(
            abs(rounded(self.value)) + self.bound
        )
        self.set(~np.isfinite(rounded(self.value)), rounded(self.value))

    def set(self, entries: Array, value: Any) -> None:
        if entries.any():
            self.value = where(entries, value, self.value)
            self.bound = np.where(entries, 0.0, self.bound)
            self.either = self.either & ~entries

    def allow(self, entries: Array) -> None:
        self.either = self.either | entries

    def unspecify(self, entries: Array) -> None:
        self.bound = np.where(entries, np.inf, self.bound)

    def poison(self, slices: Array, dead: Array) -> None:
        self.set(slices, np.nan)
        self.allow(slices & dead)

    def expected(self, restore: Callable[[Array], Array]) -> Expected:
        parts = rounded(self.value), self.bound, residual(self.value), self.either
        value, bound, low, either = map(restore, np.broadcast_arrays(*parts))
        return Expected(value, bound, self.precision.result.name, low, either, self.alternative)


class _Call:
    """What every function needs: the slices, the precision and the temperature."""

    def __init__(self, array: Array, axis: Axis, temperature: Any, dtype: Any) -> None:
        self.slices = Slices(array.shape, axis)
        self.precision = Precision.of(array, dtype)
        self.u = self.precision.u
        self.flushed = self.slices.length * self.precision.working.tiny
        given = self.slices.column(temperature, keepdims=True).astype(np.float64)
        self.bad_temperature = ~(np.isfinite(given) & (given > 0))
        self.temperature = np.where(self.bad_temperature, 1.0, given)

    def widen(self, array: Array) -> Real:
        return widen(array, paired=self.precision.is_double)

    def cooled(self, a: Real) -> Real:
        return a if (self.temperature == 1).all() else a / self.temperature

    def result(self, value: Real, bound: Array, alternative: float = 0.0) -> _Result:
        return _Result(value, bound + self.flushed, self.precision, alternative)


class _Logits(_Call):
    """The distribution that each slice of `x` stands for."""

    def __init__(self, x: Any, axis: Axis, mask: Any, temperature: Any, dtype: Any) -> None:
        hidden, x = np.ma.getmask(x), np.asarray(np.ma.getdata(x))
        super().__init__(x, axis, temperature, dtype)
        kept = self.slices.rows(~hidden if mask is None else np.asarray(mask) & ~hidden)
        x = self.slices.rows(x)
        if x.dtype.name in FORMATS:
            x = x.astype(np.float64)
        self.live = kept & np.isfinite(x)
        self.has_nan = _any(kept & np.isnan(x))
        self.poisoned = self.has_nan | _any(kept & (x == np.inf)) | self.bad_temperature

        lowest = x.min(initial=0, where=self.live)
        peak = x.max(axis=1, keepdims=True, initial=lowest, where=self.live)
        self.top = _first(self.live & (x == peak))
        self.peak = self.widen(peak)
        difference = self.peak - self.widen(np.where(self.live, x, peak))
        self.out_of_range = rounded(difference) > self.precision.working.max
        self.gap = self.cooled(difference)  # d
        self._weights = where(self.live, exp(-self.gap), 0.0)
        lesser = where(self.top, 0.0, self._weights)
        self._rest = total(lesser)

        self._finite_gap = np.where(rounded(self._weights) > 0, rounded(self.gap), 0.0)
        weighted = total(rounded(lesser) * self._finite_gap)
        self.mean_gap = np.where(weighted > 0, weighted / rounded(self._rest), 0.0)  # D

    @functools.cached_property
    def y(self) -> Real:
        return self._weights / (self._rest + 1.0)

    @functools.cached_property
    def log_total(self) -> Real:
        return log1p(self._rest)

    @functools.cached_property
    def surprise(self) -> Real:
        """`-log(y)`."""
        return self.gap + self.log_total

    @property
    def sensitivity(self) -> Array:
        """`2 d + 2 D`: how many `u` of `y` it costs to round the gaps."""
        return np.asarray(2 * (self._finite_gap + self.mean_gap))


class _Output(_Call):
    """The `grad` and `y` that a backward is given, with dead entries set to 0."""

    def __init__(
        self, grad: Any, y: Any, axis: Axis, temperature: Any, dtype: Any, dead_value: float
    ) -> None:
        y = np.asarray(y)
        super().__init__(y, axis, temperature, dtype)
        self.eps = Precision.of(y, None).result.eps
        self.given = self.slices.rows(y).astype(np.float64)
        self.dead = self.given == dead_value
        self.poisoned = _any(np.isnan(self.given)) | self.bad_temperature
        self.top = _first_maximum(self.given)
        self.y = self.widen(np.where(self.dead | np.isnan(self.given), 0.0, self.given))
        self.g = np.where(self.dead, 0.0, self.slices.rows(grad).astype(np.float64))

    def gradient(self, value: Real, bound: Array) -> Expected:
        result = self.result(self.cooled(value), self.cooled(bound))
        result.unspecify(_any(~np.isfinite(self.g)))
        result.set(self.dead, 0.0)
        result.poison(self.poisoned, self.dead)
        return result.expected(self.slices.from_rows)


class _Target:
    """Labels or probabilities, as a weight for each entry."""

    def __init__(self, logits: _Logits, target: Any, ignore_index: int | None) -> None:
        target, slices = np.asarray(target), logits.slices
        self.is_labels = target.dtype.kind in "iu" and target.ndim < max(len(slices.shape), 1)
        self.ignored = self.invalid = np.zeros((slices.count, 1), bool)
        if self.is_labels:
            labels = slices.column(target, keepdims=False)
            self.weights = (labels == np.arange(slices.length)).astype(np.float64)
            self.invalid = ~_any(self.weights != 0)
            if ignore_index is not None:
                self.ignored = labels == ignore_index
        else:
            self.weights = slices.rows(target).astype(np.float64)
        self.on_dead = _any(~logits.live & (self.weights != 0))
        self.out_of_range = _any(logits.out_of_range & (self.weights != 0))


def _any(flags: Array) -> Array:
    return np.asarray(flags.any(axis=1, keepdims=True))


def _largest(a: Array) -> Array:
    return np.asarray(a.max(axis=1, keepdims=True, initial=-np.inf))


def _first(flags: Array) -> Array:
    """Only the first true entry of each row."""
    if not flags.size:
        return flags
    return np.asarray(flags & (np.arange(flags.shape[1]) == flags.argmax(axis=1, keepdims=True)))


def _first_maximum(a: Array) -> Array:
    return _first(a == _largest(a))


def _others(a: Real, top: Array) -> Real:
    """The sum of the other entries. Taking `top` from the total would cancel, so it is left out."""
    return where(top, total(where(top, 0.0, a)), total(a) - a)
