"""Arithmetic wide enough to judge a result: float64 for narrow types, pairs of them for float64.

Long double is only a double on some platforms, so the pairs are built from float64 alone.
"""

from __future__ import annotations

import decimal
import functools
import math
from typing import Any, TypeAlias

import numpy as np

from .formats import Array

Real: TypeAlias = Any
"""A float64 array or a `Pair`. The operators and this module's functions take either."""

_STEPS = 256  # Entries in the table of powers of two.
_UNDERFLOW = -800.0  # exp is 0 in float64 from here down.


class Pair:
    """The unevaluated sum `high + low` of two float64 arrays ("double-double")."""

    __array_ufunc__ = None  # So that `array + pair` comes here.

    def __init__(self, high: Any, low: Any = 0.0) -> None:
        self.high = high
        self.low = low

    def __neg__(self) -> Pair:
        return Pair(-self.high, -self.low)

    def __add__(self, other: Real) -> Pair:
        other = _pair(other)
        high = self.high + other.high
        taken = high - self.high
        lost = (self.high - (high - taken)) + (other.high - taken)
        return _normalized(high, lost + (self.low + other.low))

    def __mul__(self, other: Real) -> Pair:
        other = _pair(other)
        high = self.high * other.high
        (a, b), (c, d) = _halves(self.high), _halves(other.high)
        lost = ((a * c - high) + a * d + b * c) + b * d
        return _normalized(high, lost + (self.high * other.low + self.low * other.high))

    def __sub__(self, other: Real) -> Pair:
        return self + -_pair(other)

    def __rsub__(self, other: Real) -> Pair:
        return _pair(other) - self

    def __truediv__(self, other: Real) -> Pair:
        other = _pair(other)
        guess = self.high / other.high
        return _normalized(guess, (self - other * guess).high / other.high)

    __radd__ = __add__
    __rmul__ = __mul__


def widen(array: Array, *, paired: bool) -> Real:
    """Convert exactly. 64-bit integers always become pairs, as float64 holds only 53 bits."""
    if array.dtype.kind in "iu" and array.dtype.itemsize == 8:
        upper, lower = np.divmod(array, 2**32)
        return Pair(upper.astype(np.float64) * 2.0**32) + lower.astype(np.float64)
    wide = array.astype(np.float64)
    return Pair(wide) if paired else wide


def rounded(a: Real) -> Array:
    """The nearest float64."""
    return np.asarray(_pair(a).high)


def residual(a: Real) -> Array:
    """What `rounded` leaves out."""
    return np.asarray(_pair(a).low)


def where(condition: Array, a: Real, b: Real) -> Real:
    if not isinstance(a, Pair) and not isinstance(b, Pair):
        return np.where(condition, a, b)
    a, b = _pair(a), _pair(b)
    return Pair(np.where(condition, a.high, b.high), np.where(condition, a.low, b.low))


def total(a: Real) -> Real:
    """Sum each row of a matrix pairwise, giving a column."""
    if not isinstance(a, Pair):
        return np.ascontiguousarray(a).sum(axis=1, keepdims=True)
    high, low = np.broadcast_arrays(a.high, a.low)
    spare = Pair(np.zeros((len(high), 1)))
    while length := high.shape[1]:
        if length % 2:
            spare += Pair(high[:, -1:], low[:, -1:])
        left, right = np.s_[:, : length // 2], np.s_[:, length // 2 : length // 2 * 2]
        folded = Pair(high[left], low[left]) + Pair(high[right], low[right])
        high, low = folded.high, folded.low
    return spare


def exp(a: Real) -> Real:
    """For finite or `-inf` arguments below 700. A pair is good to about 2^-60."""
    if not isinstance(a, Pair):
        return np.exp(a)
    step_high, step_low, table_high, table_low = _exp_constants()
    clipped = np.maximum(a.high, _UNDERFLOW)
    steps = np.rint(clipped / step_high)
    r = (clipped - steps * step_high) + (np.where(clipped == a.high, a.low, 0) - steps * step_low)
    growth = r + r * r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r / 120)))
    octave, entry = np.divmod(steps.astype(np.int32), _STEPS)
    base = table_high[entry]
    mantissa = _normalized(base, base * growth + table_low[entry])
    return Pair(np.ldexp(mantissa.high, octave), np.ldexp(mantissa.low, octave))


def expm1(a: Real) -> Real:
    if not isinstance(a, Pair):
        return np.expm1(a)
    series = np.polyval([1 / math.factorial(k) for k in range(11, 1, -1)], a.high)
    return where(np.abs(a.high) < 1 / 16, a + a.high * a.high * series, exp(a) - 1.0)


def log1p(a: Real) -> Real:
    if not isinstance(a, Pair):
        return np.log1p(a)
    guess = Pair(np.log1p(a.high))
    return guess + (a - expm1(guess)).high / (1 + a.high)  # One Newton step.


def log(a: Real) -> Real:
    """For positive, normal arguments."""
    if not isinstance(a, Pair):
        return np.log(a)
    _, power = np.frexp(a.high * math.sqrt(0.5))
    near_one = Pair(np.ldexp(a.high, -power), np.ldexp(a.low, -power))
    return log1p(near_one - 1.0) + Pair(math.log(2), 2.3190468138462996e-17) * power


def _pair(a: Real) -> Pair:
    return a if isinstance(a, Pair) else Pair(np.asarray(a, np.float64))


def _normalized(high: Array, low: Array) -> Pair:
    both = high + low
    low = low - (both - high)
    finite = np.isfinite(low)
    if finite.all():
        return Pair(both, low)
    return Pair(np.where(finite, both, high), np.where(finite, low, 0))  # Keep an infinity.


def _halves(a: Array) -> tuple[Array, Array]:
    # Clearing bits cannot overflow, as Dekker's multiplication by 2^27 + 1 can.
    upper = (np.asarray(a).view(np.int64) & -(2**27)).view(np.float64)
    return upper, a - upper


@functools.cache
def _exp_constants() -> tuple[float, float, Array, Array]:
    with decimal.localcontext(decimal.Context(prec=40)):
        step = decimal.Decimal(2).ln() / _STEPS
        step_high = round(step * 2**40) / 2**40  # Short, so that its multiples are exact.
        powers = [(step * k).exp() for k in range(_STEPS)]
        return (
            step_high,
            float(step - decimal.Decimal(step_high)),
            np.array([float(power) for power in powers]),
            np.array([float(power - decimal.Decimal(float(power))) for power in powers]),
        )
