"""Division by any finite, positive temperature, also one whose reciprocal no float can hold."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf, nan
from typing import NamedTuple

from .._graph.recorder import Recorder
from .._types import ORDINARY_LIMIT, Array, Namespace


class _Range(NamedTuple):
    ordinary: float  # Beyond this, differences that overflow or are subnormal begin to count.
    lift: float  # A power of two that makes every subnormal number normal.
    normal: float  # Within this, a number and its reciprocal are both normal.


RANGES = {
    "float32": _Range(ORDINARY_LIMIT, 2.0**30, 2.0**126),
    "float64": _Range(2.0**900, 2.0**64, 2.0**1022),
}


class Divisor(NamedTuple):
    """A temperature, and 1 / T as a product of positive factors. `x / divisor` applies them all."""

    temperature: Array  # None if the factors were worked out on the host.
    early: Array  # A power of two, or None. It can be applied before a subtraction.
    main: Array
    late: Array  # Or None. It is 1 unless the temperature is beyond the working type.

    @classmethod
    def of(cls, xp: Recorder, parts: Sequence[Array], is_number: bool) -> Divisor:
        """From a temperature, or from its three factors. A lone number is an ordinary one."""
        # `abs` shows the graph that a factor keeps a gap at or below 0.
        if len(parts) > 1:
            return cls(None, *map(abs, parts))
        (temperature,) = parts
        if is_number:
            return cls(temperature, None, abs(1 / temperature), None)
        early, main, late = (abs(xp.astype(f, xp.work)) for f in factors(xp, temperature, xp.work))
        return cls(temperature, early, main, None if temperature.dtype == xp.work else late)

    def __rtruediv__(self, values: Array) -> Array:
        return times(values, self.early, self.main, self.late)

    def in_two(self, xp: Namespace) -> tuple[Array, Divisor]:
        """A gain of at least 1 that no probability overflows under, and what is left to do."""
        limit = RANGES[self.main.dtype].ordinary
        capped = xp.where(self.main > limit, limit, self.main)
        gain = xp.where(self.main >= 1, capped, 1.0)
        return gain, self._replace(main=self.main / gain)


def factors(xp: Namespace, temperature: Array, work: str) -> tuple[Array, Array, Array]:
    """Three numbers that `work` can hold, whose product is 1 / T. One is NaN if T is unusable."""
    ordinary, lift, normal = RANGES[work]

    def clipped(value: Array) -> Array:
        return xp.where(value > normal, normal, xp.where(value < 1 / normal, 1 / normal, value))

    one = xp.where((temperature > 0) & (temperature < inf), xp.asarray(1, temperature.dtype), nan)
    early = xp.where(temperature > ordinary, one / lift, one)
    early = xp.where(temperature < 1 / ordinary, one * lift, early)
    moved = temperature * early
    held = clipped(moved)
    return early, 1 / held, xp.where(held == moved, one, clipped(held / moved))


def lifted(temperature: Divisor | None, values: Array) -> Array:
    """The part of a division that comes before a subtraction, so that no difference is lost."""
    return values if temperature is None else times(values, temperature.early)


def scaled(temperature: Divisor | None, difference: Array) -> Array:
    """The rest of the division, for a difference of lifted values."""
    if temperature is None:
        return difference
    return times(difference, temperature.main, temperature.late)


def times(values: Array, *factors: Array) -> Array:
    for factor in factors:
        values = values if factor is None else values * factor
    return values
