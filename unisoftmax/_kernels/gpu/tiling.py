"""How large a tile is, and how many warps hold it. The sizes are those of a trial on an H100."""

from typing import NamedTuple

SHORT_LENGTH = 32  # Up to here a row's length is a constant of the kernel.
_REGISTERS = 32768  # That a tile's entries may take: half of a multiprocessor's.

# From this weight on a thread holds so few entries that it may add them up in any layout.
CROSSED_WEIGHT = 8
MOST_WEIGHT = 128  # A tile must keep several positions, or merging would never end.


class Tiling(NamedTuple):
    slices: int
    positions: int
    warps: int


def for_rows(length: int, weight: int) -> Tiling:
    """By the length alone, so that a row's bits do not depend on its batch.

    `weight` is about how many registers one entry takes.
    """
    positions = power_of_two(length)
    registers = positions * weight
    if length <= SHORT_LENGTH:
        return Tiling(256 if registers <= 8 else _clamped(16384 // registers, 4, 128), positions, 4)
    if registers <= _REGISTERS:
        return Tiling(max(1, 1024 // positions), positions, _clamped(registers // 1024, 4, 32))
    return Tiling(1, min(8192, _REGISTERS // weight), min(16, 4 * weight))


def for_columns(length: int, columns: int, weight: int) -> Tiling:
    positions, widest = power_of_two(length), power_of_two(columns)
    if (registers := positions * weight) <= 64 and widest >= 128:
        return Tiling(
            128, positions, 1 if weight == 1 and length <= 32 else max(1, registers // 16)
        )
    slices = min(32, widest)
    positions = min(positions, min(16384, _REGISTERS // weight) // slices)
    return Tiling(slices, positions, _clamped(slices * positions * weight // 2048, 1, 16))


def power_of_two(size: int) -> int:
    return 1 << (size - 1).bit_length()


def _clamped(value: int, low: int, high: int) -> int:
    return min(max(value, low), high)
