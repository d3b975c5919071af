"""What the oracle's functions are made of: a call's slices, and a result's special values."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .arithmetic import Real, exp, log1p, residual, rounded, total, where, widen
from .expected import Expected
from .formats import FORMATS, Array, Precision
from .slices import Axis, Slices

quietly = np.errstate(all="ignore")


@dataclass
class Result:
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


class Setting:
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

    def operand(self, array: Any) -> Array:
        """As a matrix. It is converted to the working type, as a call converts it."""
        return self.slices.rows(np.asarray(array).astype(self.precision.working.name)).astype(float)

    def gradient_scale(self, g: Array) -> Array:
        """What a flushed probability, or a flushed product of it, is then multiplied by."""
        return np.asarray(
            np.where(self.temperature == 1, np.abs(g), np.maximum(np.abs(g), 1) / self.temperature)
        )

    def result(self, value: Real, bound: Array, alternative: float = 0.0) -> Result:
        return Result(value, bound + self.flushed, self.precision, alternative)


class Logits(Setting):
    """The distribution that each slice of `x` stands for."""

    def __init__(self, x: Any, axis: Axis, mask: Any, temperature: Any, dtype: Any) -> None:
        hidden, x = np.ma.getmask(x), np.asarray(np.ma.getdata(x))
        super().__init__(x, axis, temperature, dtype)
        kept = self.slices.rows(~hidden if mask is None else np.asarray(mask) & ~hidden)
        x = self.slices.rows(x)
        if x.dtype.name in FORMATS:
            x = x.astype(np.float64)
        self.live = kept & np.isfinite(x)
        self.has_nan = any_in_row(kept & np.isnan(x))
        self.poisoned = self.has_nan | any_in_row(kept & (x == np.inf)) | self.bad_temperature

        lowest = x.min(initial=0, where=self.live)
        peak = x.max(axis=1, keepdims=True, initial=lowest, where=self.live)
        self.top = _first(self.live & (x == peak))
        self.peak = self.widen(peak)
        self.given = x
        difference = self.peak - self.widen(np.where(self.live, x, peak))
        self.out_of_range = rounded(difference) > self.precision.working.max
        self.gap = self.cooled(difference)  # d
        self.out_of_range |= rounded(self.gap) > self.precision.working.max
        self.e = where(self.live, exp(-self.gap), 0.0)
        lesser = where(self.top, 0.0, self.e)
        self._rest = total(lesser)

        self.finite_gap = np.where(rounded(self.e) > 0, rounded(self.gap), 0.0)
        weighted = total(rounded(lesser) * self.finite_gap)
        self.mean_gap = np.where(weighted > 0, weighted / rounded(self._rest), 0.0)  # D

    @functools.cached_property
    def y(self) -> Real:
        return self.e / (self._rest + 1.0)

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
        return np.asarray(2 * (self.finite_gap + self.mean_gap))


class Output(Setting):
    """The `grad` and `y` that a backward is given, with dead entries set to 0."""

    def __init__(
        self, grad: Any, y: Any, axis: Axis, temperature: Any, dtype: Any, dead_value: float
    ) -> None:
        y = np.asarray(y)
        super().__init__(y, axis, temperature, dtype)
        self.eps = Precision.of(y, None).result.eps
        self.given = self.slices.rows(y).astype(np.float64)
        self.dead = self.given == dead_value
        self.poisoned = any_in_row(np.isnan(self.given)) | self.bad_temperature
        self.top = first_maximum(self.given)
        self.y = self.widen(np.where(self.dead | np.isnan(self.given), 0.0, self.given))
        self.g = np.where(self.dead, 0.0, self.slices.rows(grad).astype(np.float64))

    def gradient(self, value: Real, bound: Array) -> Expected:
        result = self.result(self.cooled(value), self.cooled(bound))
        result.unspecify(any_in_row(~np.isfinite(self.g)))
        result.set(self.dead, 0.0)
        result.poison(self.poisoned, self.dead)
        return result.expected(self.slices.from_rows)


def any_in_row(flags: Array) -> Array:
    return np.asarray(flags.any(axis=1, keepdims=True))


def largest_in_row(a: Array) -> Array:
    return np.asarray(a.max(axis=1, keepdims=True, initial=-np.inf))


def _first(flags: Array) -> Array:
    """Only the first true entry of each row."""
    if not flags.size:
        return flags
    return np.asarray(flags & (np.arange(flags.shape[1]) == flags.argmax(axis=1, keepdims=True)))


def first_maximum(a: Array) -> Array:
    return _first(a == largest_in_row(a))


def sum_of_others(a: Real, top: Array) -> Real:
    """The sum of the other entries. Taking `top` from the total would cancel, so it is left out."""
    return where(top, total(where(top, 0.0, a)), total(a) - a)
