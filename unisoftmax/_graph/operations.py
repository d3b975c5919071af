"""The one table of elementwise operations, each with its derivative."""

import operator
from collections.abc import Callable
from math import inf, log, nan
from typing import Any, NamedTuple

from .._types import Array, Namespace


class Operation(NamedTuple):
    # For each argument, the gradient to it, from `xp`, the gradient `g`, the result `y` and the
    # arguments. An operation with none gives booleans.
    slopes: tuple[Callable[..., Array] | None, ...] = ()
    # From simpler operations, for a target that lacks it.
    built: Callable[..., Array] | None = None
    # Python's operator for it, which takes numbers as well as arrays in every library.
    operator: Callable[..., Any] | None = None


def _passed(xp: Namespace, g: Array, *_: Array) -> Array:
    return g


def _negated(xp: Namespace, g: Array, *_: Array) -> Array:
    return -g


def _if_larger(xp: Namespace, g: Array, a: Array, b: Array) -> Array:
    return xp.where(a > b, g, xp.where(a == b, g * 0.5, 0.0))  # A tie shares it.


def _share(xp: Namespace, a: Array, b: Array) -> Array:
    """exp(a) / (exp(a) + exp(b))."""
    gap = xp.where(a == b, 0.0, a - b)  # Equal infinities too.
    lesser = xp.exp(xp.where(gap > 0, -gap, gap))
    return xp.where(gap > 0, 1.0, lesser) / (1 + lesser)


def _expm1(xp: Namespace, x: Array) -> Array:
    # The rounding error of `power` is in both the numerator and the logarithm, and cancels.
    power = xp.exp(x)
    near_zero = xp.where(power == 1, x, (power - 1) * x / xp.log(power))
    return xp.where(abs(x) < 1, near_zero, power - 1)


def _log1p(xp: Namespace, x: Array) -> Array:
    whole = x + 1
    # What rounding 1 + x dropped. Without `abs`, a compiler would cancel the two ones.
    lost = (x - (abs(whole) - 1)) / whole
    return xp.log(whole) + xp.where(abs(lost) < 1, lost, 0.0)


def _tanh(xp: Namespace, x: Array) -> Array:
    fall = xp.expm1(-2 * abs(x))
    return xp.where(x < 0, fall, -fall) / (fall + 2)


def _logaddexp(xp: Namespace, a: Array, b: Array) -> Array:
    rise = xp.where(a == b, log(2), xp.log1p(xp.exp(-abs(a - b))))
    return xp.maximum(a, b) + rise


def _pow(xp: Namespace, a: Array, b: Array) -> Array:
    """Within an ulp in float32. In float64, as far off as one rounding of `b` would take it."""
    base, power = xp.astype(a, "float64"), xp.astype(b, "float64")
    size = xp.where((power == 0) | (abs(base) == 1), 1.0, xp.exp(power * xp.log(abs(base))))
    is_whole = _is_whole(power)
    is_negative = ((base < 0) | (1 / base < 0)) & is_whole & ~_is_whole(power * 0.5)
    has_no_root = (base < 0) & ~is_whole & ((base > -inf) | (power != power))
    return xp.astype(xp.where(has_no_root, nan, xp.where(is_negative, -size, size)), a.dtype)


def _is_whole(x: Array) -> Array:
    return (abs(x) >= 2.0**52) | ((abs(x) + 2.0**52) - 2.0**52 == abs(x))


OPERATIONS: dict[str, Operation] = {
    "add": Operation((_passed, _passed), operator=operator.add),
    "subtract": Operation((_passed, _negated), operator=operator.sub),
    "multiply": Operation(
        (lambda xp, g, y, a, b: g * b, lambda xp, g, y, a, b: g * a), operator=operator.mul
    ),
    "divide": Operation(
        (lambda xp, g, y, a, b: g / b, lambda xp, g, y, a, b: -(g * y) / b),
        operator=operator.truediv,
    ),
    "negative": Operation((_negated,), operator=operator.neg),
    "abs": Operation((lambda xp, g, y, x: _if_larger(xp, g, x, -x) - _if_larger(xp, g, -x, x),)),
    "sqrt": Operation((lambda xp, g, y, x: g / (2 * y),)),
    "exp": Operation((lambda xp, g, y, x: g * y,)),
    "log": Operation((lambda xp, g, y, x: g / x,)),
    "expm1": Operation((lambda xp, g, y, x: g * xp.exp(x),), _expm1),
    "log1p": Operation((lambda xp, g, y, x: g / (1 + x),), _log1p),
    "tanh": Operation((lambda xp, g, y, x: g * ((1 - y) * (1 + y)),), _tanh),
    "pow": Operation(
        (
            lambda xp, g, y, a, b: xp.where(b == 0, 0.0, g * (b * xp.pow(a, b - 1))),
            lambda xp, g, y, a, b: g * xp.where((a == 0) & (b >= 0), 0.0, y * xp.log(a)),
        ),
        _pow,
    ),
    "logaddexp": Operation(
        (lambda xp, g, y, a, b: g * _share(xp, a, b), lambda xp, g, y, a, b: g * _share(xp, b, a)),
        _logaddexp,
    ),
    "maximum": Operation(
        (
            lambda xp, g, y, a, b: _if_larger(xp, g, a, b),
            lambda xp, g, y, a, b: _if_larger(xp, g, b, a),
        ),
        lambda xp, a, b: xp.where((a > b) | (a != a), a, b),
    ),
    "minimum": Operation(
        (
            lambda xp, g, y, a, b: _if_larger(xp, g, b, a),
            lambda xp, g, y, a, b: _if_larger(xp, g, a, b),
        ),
        lambda xp, a, b: xp.where((a < b) | (a != a), a, b),
    ),
    "equal": Operation(operator=operator.eq),
    "less": Operation(operator=operator.lt),
    "less_equal": Operation(operator=operator.le),
    "logical_and": Operation(operator=operator.and_),
    "logical_or": Operation(operator=operator.or_),
    "logical_not": Operation(operator=operator.invert),
    "isnan": Operation(built=lambda xp, x: x != x),
    "isinf": Operation(built=lambda xp, x: abs(x) == inf),
    "isfinite": Operation(built=lambda xp, x: abs(x) < inf),
    "where": Operation(
        (
            None,
            lambda xp, g, y, keep, a, b: xp.where(keep, g, 0.0),
            lambda xp, g, y, keep, a, b: xp.where(keep, 0.0, g),
        )
    ),
    "astype": Operation((lambda xp, g, y, x: xp.astype(g, x.dtype),)),
    # The last two are not the array API's; see `Along`.
    "gap": Operation((_passed, _negated)),
    "spread": Operation((_passed,)),
}
