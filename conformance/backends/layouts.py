"""Ways to lay the same values out in memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..oracle.formats import FORMATS, Array


@dataclass(frozen=True)
class Placement:
    """Where an array's entries lie in a flat buffer, counted in elements."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    size: int

    def view(self, buffer: Array) -> Array:
        strides = [stride * buffer.itemsize for stride in self.strides]
        return np.lib.stride_tricks.as_strided(buffer[self.offset :], self.shape, strides)

    def buffer(self, array: Array) -> Array:
        """A new buffer that holds `array`. Float gaps are NaN, so that reading one shows."""
        buffer = np.full(self.size, np.nan if array.dtype.name in FORMATS else 1, array.dtype)
        self.view(buffer)[...] = array
        return buffer


def _packed(
    shape: tuple[int, ...],
    order: Sequence[int],
    *,
    step: int = 1,
    padding: int = 0,
    offset: int = 0,
) -> Placement:
    """`order` lists the axes from slowest to fastest; `padding` follows each fastest run."""
    strides, size = [0] * len(shape), step
    for axis in reversed(order):
        strides[axis] = size
        size, padding = size * max(shape[axis], 1) + padding, 0
    return Placement(shape, tuple(strides), offset, offset + size)


def _axes(shape: tuple[int, ...]) -> list[int]:
    return list(range(len(shape)))


def _reversed(shape: tuple[int, ...]) -> Placement:
    dense = _packed(shape, _axes(shape))
    return Placement(shape, tuple(-stride for stride in dense.strides), dense.size - 1, dense.size)


PLACEMENTS: dict[str, Callable[[tuple[int, ...]], Placement]] = {
    "contiguous": lambda shape: _packed(shape, _axes(shape)),
    "transposed": lambda shape: _packed(shape, _axes(shape)[::-1]),
    "channels-last": lambda shape: _packed(shape, sorted(_axes(shape), key=lambda k: k == 1)),
    "stepped": lambda shape: _packed(shape, _axes(shape), step=2),
    "padded": lambda shape: _packed(shape, _axes(shape), padding=3),
    "offset": lambda shape: _packed(shape, _axes(shape), offset=1),
    "reversed": _reversed,
    # The first axis has stride 0, so the values must not vary along it.
    "broadcast": lambda shape: _packed(shape, _axes(shape)[1:]),
}
