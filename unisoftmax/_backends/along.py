"""Reductions over a slice with a library's own operations.

Native sums are not accurate enough: NumPy's is 490,000 roundings off down a column of a million.
"""

from math import inf
from typing import Any

from .._types import Array, Namespace


class ArrayAlong:
    """Sums by halving, which needs nothing beyond the array API."""

    def __init__(
        self, xp: Namespace, shape: tuple[int, ...], axes: tuple[int, ...], **indexing: Any
    ) -> None:
        """`indexing` gives the type and device of positions."""
        self.xp, self.shape, self.axes, self._indexing = xp, shape, axes, indexing

    def max(self, values: Array, /) -> Array:
        xp, values = self.xp, self.detach(values)
        if any(values.shape[axis] == 0 for axis in self.axes):
            empty = xp.zeros_like(xp.sum(values, axis=self.axes, keepdims=True, dtype=values.dtype))
            return empty - inf if xp.isdtype(values.dtype, "real floating") else empty
        return xp.max(values, axis=self.axes, keepdims=True) if self.axes else values

    def sum(self, values: Array, /) -> Array:
        for axis in self.axes:
            values = self._halved(values, axis)
        return values

    @property
    def position(self) -> Array:
        trailing = len(self.shape) - 1 - self.axes[0] if self.axes else -1
        positions = self.xp.arange(self.length, **self._indexing)
        return self.xp.reshape(positions, (self.length, *[1] * trailing) if self.axes else ())

    @property
    def length(self) -> Array:
        return self.shape[self.axes[0]] if self.axes else 1

    def detach(self, values: Array) -> Array:
        return values

    def native_sum(self, values: Array, **options: Any) -> Array:
        return (
            self.xp.sum(values, axis=self.axes, keepdims=True, **options) if self.axes else values
        )

    def widened_sum(self, values: Array) -> Array:
        return self.xp.astype(self.native_sum(values, dtype=self.xp.float64), values.dtype)

    def split_sum(self, values: Array) -> Array:
        """For float64 that must not be sliced, because it is sharded or its length is symbolic.

        Rounded to a grid coarse enough, the values add up exactly in any order. What the rounding
        left over is so small that the error of its own sum does not matter.
        """
        bound = 2 * self.native_sum(self.xp.abs(values))
        coarse = self.xp.where(bound < inf, (values + bound) - bound, 0.0)
        return self.native_sum(coarse) + self.native_sum(values - coarse)

    def _halved(self, values: Array, axis: int) -> Array:
        def part(start: int, stop: int) -> Array:
            return values[(*[slice(None)] * axis, slice(start, stop), ...)]

        odd_ones = []
        while (length := values.shape[axis]) > 2:
            half = length // 2
            if length % 2:
                odd_ones.append(part(length - 1, length))
            values = part(0, half) + part(half, 2 * half)
        total = self.xp.sum(values, axis=axis, keepdims=True)
        return total + sum(odd_ones[1:], odd_ones[0]) if odd_ones else total


class WideningAlong(ArrayAlong):
    """For libraries that sum float32 in float64 without a copy."""

    def sum(self, values: Array, /) -> Array:
        return self.widened_sum(values) if values.dtype == self.xp.float32 else super().sum(values)
