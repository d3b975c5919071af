"""Shapes, in which a lazy array's size may be None until it is computed."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, TypeAlias

Shape: TypeAlias = tuple[Any, ...]


def same_shape(shape: Shape, other: Shape) -> bool:
    return len(shape) == len(other) and all(map(_may_equal, shape, other))


def broadcasts(shape: Shape, to: Shape) -> bool:
    pairs = zip(reversed(shape), reversed(to), strict=False)
    return len(shape) <= len(to) and all(_may_equal(a, b) or a == 1 for a, b in pairs)


def common_shape(shapes: Sequence[Shape]) -> Shape:
    """The shape that they broadcast to, if they do."""
    columns = zip_longest(*(reversed(shape) for shape in shapes), fillvalue=1)
    return tuple(next((size for size in sizes if size != 1), sizes[0]) for sizes in columns)[::-1]


def aligned(shape: Shape, to: Shape) -> tuple[int | None, ...]:
    """For each dimension, the axis of `to` that it runs along, or None if it is broadcast."""
    axes = range(len(to) - len(shape), len(to))
    return tuple(None if size == 1 != to[i] else i for i, size in zip(axes, shape, strict=True))


def _may_equal(size: int | None, other: int | None) -> bool:
    return size is None or other is None or size == other
