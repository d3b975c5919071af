"""Any shape and axes, seen as a matrix with one slice in each row."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .formats import Array

Axis: TypeAlias = int | tuple[int, ...] | None


class Slices:
    def __init__(self, shape: tuple[int, ...], axis: Axis) -> None:
        every = range(len(shape))
        whole = axis is None or (not shape and axis in (0, -1))
        self.shape = shape
        self.axes = tuple(every if whole else sorted(normalize_axis_tuple(axis, len(shape))))  # type: ignore[arg-type]
        others = [k for k in every if k not in self.axes]
        self._order = [*others, *self.axes]
        self.reduced_shape = tuple(shape[k] for k in others)
        self.kept_shape = tuple(1 if k in self.axes else shape[k] for k in every)
        self.count = math.prod(self.reduced_shape)
        self.length = math.prod(shape[k] for k in self.axes)

    def rows(self, array: Any) -> Array:
        """An array that broadcasts to the shape, as a matrix."""
        moved = np.broadcast_to(array, self.shape).transpose(self._order)
        return np.ascontiguousarray(moved).reshape(self.count, self.length)

    def column(self, array: Any, *, keepdims: bool) -> Array:
        """An array with one value for each slice, as a column."""
        shape = self.kept_shape if keepdims else self.reduced_shape
        return np.broadcast_to(array, shape).reshape(self.count, 1)

    def from_rows(self, rows: Any) -> Array:
        matrix = np.broadcast_to(rows, (self.count, self.length))
        moved = matrix.reshape([self.shape[k] for k in self._order])
        return moved.transpose([self._order.index(k) for k in range(len(self.shape))])

    def from_column(self, column: Any, *, keepdims: bool = False) -> Array:
        shape = self.kept_shape if keepdims else self.reduced_shape
        return np.broadcast_to(column, (self.count, 1)).reshape(shape)
