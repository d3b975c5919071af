"""Shapes, in which a lazy array's size may be None until it is computed."""

from collections.abc import Sequence


def kept_shape(shape: Sequence[int], axes: Sequence[int]) -> tuple[int, ...]:
    return tuple(1 if i in axes else size for i, size in enumerate(shape))


def without_axes(values: Sequence[int], axes: Sequence[int]) -> tuple[int, ...]:
    return tuple(value for i, value in enumerate(values) if i not in axes)


def same_shape(shape: Sequence[int], other: Sequence[int]) -> bool:
    return len(shape) == len(other) and all(map(_may_equal, shape, other))


def broadcasts(shape: Sequence[int], to: Sequence[int]) -> bool:
    pairs = zip(reversed(shape), reversed(to), strict=False)
    return len(shape) <= len(to) and all(_may_equal(a, b) or a == 1 for a, b in pairs)


def _may_equal(size: int | None, other: int | None) -> bool:
    return size is None or other is None or size == other
