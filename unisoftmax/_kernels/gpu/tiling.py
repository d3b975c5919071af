"""How large a tile is, and how many warps hold it. The sizes were tuned on an H100."""

from typing import NamedTuple

SHORT_LENGTH = 32  # Up to here a row's length is a constant of the kernel.


class Tiling(NamedTuple):
    slices: int
    positions: int
    warps: int


def for_rows(length: int, weight: int) -> Tiling:
    """By the length alone, so that a row's bits do not depend on its batch.

    `weight` is about how many registers one entry takes.
    """
    positions = power_of_two(length)
    if length <= SHORT_LENGTH:
        return Tiling(256 if positions * weight <= 8 else 128, positions, 4)
    if positions * weight <= 32768:
        return Tiling(
            max(1, 1024 // positions), positions, _clamped(positions * weight // 1024, 4, 32)
        )
    return Tiling(1, 8192, min(16, 4 * weight))


def for_columns(length: int, columns: int, weight: int) -> Tiling:
    positions, widest = power_of_two(length), power_of_two(columns)
    if positions * weight <= 64 and widest >= 128:
        return Tiling(128, positions, 1 if weight == 1 else max(1, positions * weight // 16))
    slices = min(32, widest)
    positions = min(positions, 16384 // slices)
    return Tiling(slices, positions, _clamped(slices * positions * weight // 2048, 1, 16))


def power_of_two(size: int) -> int:
    return 1 << (size - 1).bit_length()


def _clamped(value: int, low: int, high: int) -> int:
    return min(max(value, low), high)
