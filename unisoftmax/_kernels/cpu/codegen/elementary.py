"""Exponentials and logarithms on vectors, each within about one unit in the last place.

A result that would be subnormal may be 0.
"""

import math
from math import inf, nan
from typing import NamedTuple

from ..code import Value, bits


class _Format(NamedTuple):
    mantissa: int
    bias: int
    log2_head: float  # Short enough that its product with an exponent is exact.
    log2_tail: float
    exp_terms: tuple[float, ...]  # Minimax (exp(r) - 1 - r) / r^2 for |r| <= log(2) / 2.
    atanh_terms: tuple[float, ...]  # Minimax (atanh(s) / s - 1) / s^2 in s^2, for |s| <= 0.172.


_FORMATS = {
    32: _Format(
        23,
        127,
        0.693359375,
        -2.12194440e-4,
        (0.49999997, 0.16666545, 0.041668113, 0.008366415, 0.0013819105),
        (0.33333388, 0.1998876, 0.14936155),
    ),
    64: _Format(
        52,
        1023,
        6.93147180369123816490e-01,
        1.90821492927058770002e-10,
        (
            0.5000000000000004,
            0.16666666666666496,
            0.04166666666658105,
            0.00833333333346386,
            0.001388888893044734,
            0.00019841269534586284,
            2.4801506391149216e-05,
            2.7557588618957302e-06,
            2.7625658829733035e-07,
            2.4992367163777256e-08,
        ),
        (
            0.33333333333333676,
            0.19999999999706564,
            0.14285714371383298,
            0.11111099265545916,
            0.09091783335348494,
            0.07656993374514631,
            0.07398312318089868,
        ),
    ),
}

# Minimax 2^f for |f| <= 1/2, in float32. It is exactly 1 at 0.
_POWER_TERMS = (1.0, 0.693147, 0.24022242, 0.055507336, 0.009671513, 0.001326473)


def magnitude(x: Value) -> Value:
    return abs(x) if x.is_float else (x < 0).where(-x, x)


def exp_of_gap(x: Value, has_fma: bool) -> Value:
    """For x <= 0 that is a rounded difference, and so is itself off by up to half of abs(x) ulps.

    With fused multiply-adds, float32 is within 1.5 + abs(x) / 8 ulps, in two steps fewer.
    """
    if bits(x.element) == 64 or not has_fma:
        scale, rest = _reduced(x)
        return scale.fma(rest, scale)
    x, k, scale = _nearest_power(x)
    fraction, power = x.fma(1 / math.log(2), -k), x.like(_POWER_TERMS[-1])
    for term in reversed(_POWER_TERMS[:-1]):
        power = power.fma(fraction, term)
    return power * scale


def exp(x: Value) -> Value:
    scale, rest, lift = _reduced_anywhere(x)
    return scale.fma(rest, scale) * lift


def expm1(x: Value) -> Value:
    scale, rest, lift = _reduced_anywhere(x)
    return scale.fma(rest, scale - (lift > 1).where(x.like(0.5), 1.0)) * lift


def log(x: Value) -> Value:
    form = _format(x)
    is_subnormal = x < 2.0 ** (1 - form.bias)
    normal = is_subnormal.where(x * 2.0**form.mantissa, x)
    return _log(normal, x.like(0.0), is_subnormal.where(x.like(form.mantissa), 0.0))


def log1p(x: Value) -> Value:
    whole = x + 1
    return _log(whole, (x - (whole - 1)) / whole, x.like(0.0))  # With what rounding 1 + x dropped.


def _log(whole: Value, lost: Value, halvings: Value) -> Value:
    """log(whole / 2^halvings) + lost."""
    form, element = _format(whole), whole.element
    # whole = 2^k (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
    one, low = whole.like(1.0).view(), whole.like(math.sqrt(0.5)).view()
    biased = (whole.view() + (one - low)) >> form.mantissa
    f = (whole.view() - (biased << form.mantissa) + one).view(element) - 1
    unit = whole.like(2.0**form.mantissa)
    k = (biased | unit.view()).view(element) - (2.0**form.mantissa + form.bias) - halvings
    # log(1 + f) = 2 atanh(s) = f - s (f - 2 s^2 P(s^2)), so that f itself is never rounded.
    s = f / (f + 2)
    square = s * s
    small = (-s).fma((square * -2).fma(_polynomial(square, form.atanh_terms), f), lost)
    result = k.fma(form.log2_head, k.fma(form.log2_tail, small) + f)
    special = whole.equals(0).where(whole.like(-inf), (whole > 0).where(whole, nan))
    return ((whole > 0) & (whole < inf)).where(result, special)


def _reduced_anywhere(x: Value) -> tuple[Value, Value, Value]:
    """As `_reduced`, with a factor of 2 apart where 2^k might overflow before the result does."""
    form, is_large = _format(x), x > 1
    scale, rest = _reduced(x.at_most((form.bias + 1.25) * math.log(2)))
    halved = (scale.view() - (1 << form.mantissa)).view(x.element)
    return is_large.where(halved, scale), rest, is_large.where(x.like(2.0), 1.0)


def _reduced(x: Value) -> tuple[Value, Value]:
    """2^k and expm1(r), where x = k log(2) + r. Far below zero 2^k is 0."""
    form, (x, k, scale) = _format(x), _nearest_power(x)
    r = k.fma(-form.log2_tail, k.fma(-form.log2_head, x))
    return scale, (r * r).fma(_polynomial(r, form.exp_terms), r)


def _nearest_power(x: Value) -> tuple[Value, Value, Value]:
    """`x` held above where exp(x) underflows, the integer k nearest x / log(2), and 2^k."""
    form = _format(x)
    x = x.at_least(-form.bias * math.log(2))
    rounder = 1.5 * 2.0**form.mantissa + form.bias  # Adding it leaves k's exponent field low down.
    rounded = x.fma(1 / math.log(2), rounder)
    return x, rounded - rounder, (rounded.view() << form.mantissa).view(x.element)


def _polynomial(x: Value, terms: tuple[float, ...]) -> Value:
    """Horner's rule in x^2, on pairs of terms: its chain of dependent steps is half as long."""
    pairs = [x.fma(odd, even) for even, odd in zip(terms[::2], terms[1::2], strict=False)]
    result = x.like(terms[-1]) if len(terms) % 2 else pairs.pop()
    for pair in reversed(pairs):
        result = result.fma(x * x, pair)
    return result


def _format(x: Value) -> _Format:
    return _FORMATS[bits(x.element)]
