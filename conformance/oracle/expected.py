"""What the oracle returns, and how a result is held against it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from .formats import FORMATS, Array

SUM_BOUND = 32  # In units of u.


@dataclass(frozen=True)
class Verdict:
    ratio: float
    """The largest error as a share of its bound. Above 1 is a failure."""
    index: tuple[int, ...] = ()
    fault: str | None = None
    sum_ratio: float = 0.0
    """For a softmax, the same for how far a slice's sum is from 1."""


@dataclass(frozen=True)
class Expected:
    """The true result of a call, and how far each entry may be from it."""

    value: Array
    """The true result, rounded to float64."""
    bound: Array
    """The largest error allowed: 0 where the value is exact, `inf` where it is unspecified."""
    dtype: str
    """The name of the result's type."""
    residual: Array
    """The true result minus `value`."""
    either: Array
    """Where `alternative` is right too, as at a masked entry of a NaN slice."""
    alternative: float
    sums_over: tuple[int, ...] | None = None
    """The axes over which a softmax must sum to 1."""
    sign: Expected | None = None
    """Of a logsumexp with `return_sign`."""

    @np.errstate(all="ignore")
    def errors(self, actual: Any) -> Array:
        """The signed error of each entry: 0 for a right special value, `inf` for a wrong one."""
        actual = np.asarray(actual).astype(np.float64)
        errors = np.asarray((actual - self.value) - self.residual)
        if np.isfinite(errors).all() and not self.either.any():
            return errors
        overflows = np.sign(actual) * self.value + self.bound > FORMATS[self.dtype].max
        right = (
            (actual == self.value) & np.isinf(actual)
            | np.isnan(actual) & np.isnan(self.value)
            | np.isinf(actual) & overflows
            | self.either & (actual == self.alternative)
            | np.isinf(self.bound)
        )
        return np.where(right, 0.0, np.where(np.isnan(errors), np.inf, errors))

    def judge(self, actual: Any, tolerance: float = 1.0) -> Verdict:
        """Find the entry, or failing that the slice, that is furthest outside its bound.

        It is a fault only beyond `tolerance` times that bound.
        """
        actual = np.asarray(actual)
        if actual.shape != self.value.shape:
            return Verdict(np.inf, fault=f"the shape is {actual.shape}, not {self.value.shape}")
        if actual.dtype.name != self.dtype:
            return Verdict(np.inf, fault=f"the type is {actual.dtype.name}, not {self.dtype}")
        errors = self.errors(actual)
        ratio, index = worst(errors, self.bound)
        start: tuple[int, ...]
        share, start, excesses = 0.0, (), np.zeros(())
        if self.sums_over is not None and self.dtype in ("float32", "float64"):
            # The true slice sums to 1, so the errors sum to the excess, with no cancellation.
            with np.errstate(all="ignore"):
                excesses = np.asarray(errors.sum(self.sums_over, keepdims=True))
            share, start = worst(excesses, SUM_BOUND * FORMATS[self.dtype].eps)
        if ratio > tolerance:
            fault = f"entry {index} is {float(actual[index])!r}, not {float(self.value[index])!r}"
            excess = f": {ratio:.3g} times the bound" if np.isfinite(ratio) else ""
            return Verdict(ratio, index, fault + excess, share)
        if share > tolerance:
            fault = f"the slice through {start} sums to 1 {excesses[start]:+.3g}"
            return Verdict(share, start, f"{fault}: {share:.3g} times the bound", share)
        return Verdict(ratio, index, None, share)

    def check(self, actual: Any, tolerance: float = 1.0) -> None:
        """Raise `AssertionError` unless `actual` has the right shape, type and values."""
        if fault := self.judge(actual, tolerance).fault:
            raise AssertionError(fault)


@np.errstate(all="ignore")
def worst(errors: Array, bound: Array | float) -> tuple[float, tuple[int, ...]]:
    """The largest `abs(error) / bound`, and its index."""
    if not errors.size:
        return 0.0, ()
    ratios = np.where(errors == 0, 0.0, np.abs(errors) / bound)
    index = tuple(map(int, np.unravel_index(ratios.argmax(), ratios.shape)))
    return np.inf if np.isnan(ratios[index]) else float(ratios[index]), index
