"""Accurate sums from a library's own operations. Each keeps its axes, at length 1.

Native sums are not accurate enough: NumPy's is 490,000 roundings off down a column of a million.
"""

from collections.abc import Callable
from math import inf

from .._types import Array, Namespace


def native(xp: Namespace, values: Array, axes: tuple[int, ...]) -> Array:
    return xp.sum(values, axis=axes, keepdims=True, dtype=values.dtype)


def widened(xp: Namespace, values: Array, axes: tuple[int, ...]) -> Array:
    """For float32, in a library that sums it in float64 without a copy."""
    return xp.astype(xp.sum(values, axis=axes, keepdims=True, dtype=xp.float64), values.dtype)


def in_two_parts(
    xp: Namespace, values: Array, axes: tuple[int, ...], of_rest: Callable[..., Array] = native
) -> Array:
    """For values with no wider type that must not be sliced: sharded, or of a symbolic length.

    Rounded to a grid coarse enough, the values add up exactly in any order. What the rounding left
    over is so small that the error of its own sum does not matter.
    """
    bound = 2 * native(xp, xp.abs(values), axes)
    coarse = xp.where(bound < inf, (values + bound) - bound, 0.0)
    return native(xp, coarse, axes) + of_rest(xp, values - coarse, axes)


def by_halves(xp: Namespace, values: Array, axes: tuple[int, ...]) -> Array:
    """Pairwise, which needs nothing beyond the array API."""
    for axis in axes:
        values = _halved(xp, values, axis)
    return values


def _halved(xp: Namespace, values: Array, axis: int) -> Array:
    def part(start: int, stop: int) -> Array:
        return values[(*[slice(None)] * axis, slice(start, stop), ...)]

    odd_ones = []
    while (length := values.shape[axis]) > 2:
        half = length // 2
        if length % 2:
            odd_ones.append(part(length - 1, length))
        values = part(0, half) + part(half, 2 * half)
    total = native(xp, values, (axis,))
    return total + sum(odd_ones[1:], odd_ones[0]) if odd_ones else total
