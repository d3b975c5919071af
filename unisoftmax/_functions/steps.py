"""Steps that several functions share.

A compiler may compute a formula's input more than once, and round it differently each time. So no
result here jumps when an exact comparison, or one with a threshold, comes out the other way.
"""

from math import inf
from typing import NamedTuple

from .._graph.recorder import Along
from .._types import Array, Namespace
from .definition import Differentiable, Text
from .temperature import Divisor, times

# Above this probability 1 - y cancels, so the sum of the other entries stands in for it.
DOMINANT, LOG_DOMINANT = 0.75, -0.25
# Those sums leave an entry out from here on: so far below, that no rounding can blur the two tests.
APART, LOG_APART = 0.6, -0.5


class Shifted(NamedTuple):
    """Logits, shifted so that the largest is 0, and divided by the temperature."""

    xp: Namespace
    along: Along
    peak: Array
    d: Array
    drop: Array  # For merge rules: the `d` of a tile's own peak.

    @property
    def e(self) -> Array:
        return self.xp.exp(self.d)

    def total(self, terms: Array = None) -> Array:
        """The sum of `e`, or of `terms` that are multiples of it."""
        total = self.along.sum(self.e if terms is None else terms)
        return self.along.merged(total, self.along.own(total) * self.xp.exp(self.drop))

    def beside_top(self, terms: Array, in_lower_tile: Array) -> Array:
        """The sum of `terms` that leave the top entry out. A lower tile has no such entry."""
        total = self.along.sum(terms)
        share = self.xp.where(self.drop == 0, self.along.own(total), in_lower_tile)
        return self.along.merged(total, share)

    def lesser(self, terms: Array) -> Array:
        """The sum of `terms` that are `e` but for the top entry."""
        return self.beside_top(terms, self.along.own(self.total()) * self.xp.exp(self.drop))

    def log_total(self) -> Array:
        # The maximum adds exactly 1, which swamps the lesser terms. Their own sum is used only
        # where it agrees with the total, so ties need no count, and a miss does no harm.
        xp, total = self.xp, self.total()
        lesser = self.lesser(self.e - xp.astype(self.d == 0, self.d.dtype))
        agrees = (abs(total - 1 - lesser) < 0.5) | (total == 0)
        return xp.log1p(xp.where(agrees, lesser, total - 1))


def shifted(
    xp: Namespace, along: Along, x: Array, temperature: Array = None, peak: Array = None
) -> Shifted:
    peak = along.peak(x) if peak is None else peak
    d, drop = (below(xp, along, values, peak, temperature) for values in (x, along.own(peak)))
    return Shifted(xp, along, peak, d, drop)


@Differentiable
def below(
    xp: Namespace, along: Along, x: Array, peak: Array, temperature: Divisor | None = None
) -> Array:
    """(x - peak) / T. It shifts first, so that a small temperature cannot overflow."""
    peak = xp.where(peak == -inf, 0.0, peak)  # -inf - -inf would be NaN.
    if temperature is None:
        return along.gap(x, peak)
    if temperature.early is not None:
        # Below a peak too large to lift, every gap overflows anyway.
        early = xp.where(abs(peak * temperature.early) == inf, 1.0, temperature.early)
        x, peak = x * early, peak * early
    return times(along.gap(x, peak), temperature.main, temperature.late)


@below.gradient_to("x")
def _below_backward(xp: Namespace, along: Along, grad: Array, temperature: Array = None) -> Array:
    return grad if temperature is None else grad / temperature


@below.gradient_to("temperature")
def _below_to_temperature(
    xp: Namespace, along: Along, y: Array, grad: Array, temperature: Array
) -> Array:
    return _to_temperature(xp, along, grad / temperature, y, temperature)


def temperature_backward(x_backward: Text) -> Text:
    """For a function of x / T, the backward to T. `x_backward` takes `y`, `grad` and T."""

    def backward(
        xp: Namespace,
        along: Along,
        x: Array,
        y: Array,
        grad: Array,
        temperature: Array,
        mask: Array = None,
    ) -> Array:
        d = shifted(xp, along, masked(xp, x, mask), temperature).d
        return _to_temperature(
            xp, along, x_backward(xp, along, y, grad, temperature), d, temperature
        )

    return backward


def _to_temperature(
    xp: Namespace, along: Along, x_grad: Array, d: Array, temperature: Divisor
) -> Array:
    dead = d == -inf  # Masked, or overflowed when scaled.
    slope = -along.sum(xp.where(dead, 0.0, x_grad) * xp.where(dead, 0.0, d))
    return xp.astype(slope, temperature.temperature.dtype)


def masked(xp: Namespace, x: Array, mask: Array) -> Array:
    return x if mask is None else xp.where(mask, x, -inf)


def inverse(xp: Namespace, total: Array) -> Array:
    return 1 / xp.where(total == 0, 1.0, total)  # An all-masked slice gives 0, not 0 / 0.


def weighted(xp: Namespace, weight: Array, value: Array) -> Array:
    return weight * xp.where(weight == 0, 0.0, value)  # No weight means nothing, even of inf.
