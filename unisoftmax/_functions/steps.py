"""Steps that several functions share.

A compiler may compute a formula's input more than once, and round it differently each time. So no
result here jumps when an exact comparison, or one with a threshold, comes out the other way.
"""

from math import inf
from typing import NamedTuple

from .._graph.recorder import Along
from .._types import Array, Namespace
from .definition import Differentiable, Text, with_those_taken
from .temperature import Divisor, scaled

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

    def times_exp(self, values: Array, gap: Array) -> Array:
        return values * self.xp.exp(gap)

    def total(self, terms: Array = None) -> Array:
        """The sum of `e`, or of `terms` that are multiples of it."""
        total = self.along.sum(self.e if terms is None else terms)
        return self.along.merged(total, self.times_exp(self.along.own(total), self.drop))

    @property
    def p(self) -> Array:
        return self.e * inverse(self.xp, self.total())

    def gaps(self, weights: Array) -> Array:
        """The sum of `weights` times `d`, for weights that do not depend on the peak."""
        xp, along = self.xp, self.along
        gaps, mass = along.sum(share_of(xp, weights, self.d)), along.sum(weights)
        return along.merged(gaps, along.own(gaps) + weighted(xp, along.own(mass), self.drop))

    def beside_top(self, terms: Array, in_lower_tile: Array) -> Array:
        """The sum of `terms` that leave the top entry out. A lower tile has no such entry."""
        total = self.along.sum(terms)
        share = self.xp.where(self.drop == 0, self.along.own(total), in_lower_tile)
        return self.along.merged(total, share)

    def lesser(self, terms: Array, total: Array) -> Array:
        """The sum of `terms` that are those of `total` but for the top entry."""
        return self.beside_top(terms, self.times_exp(self.along.own(total), self.drop))

    def log_total(self) -> Array:
        return self.xp.log1p(self.excess(self.e))

    def excess(self, terms: Array) -> Array:
        """The total of `terms`, less 1; and 0 for a total of 0."""
        # The maximum adds exactly 1, which swamps the lesser terms. Their own sum is used only
        # where it agrees with the total, so ties need no count, and a miss does no harm.
        xp, total = self.xp, self.total(terms)
        lesser = self.lesser(terms - xp.astype(self.d == 0, self.d.dtype), total)
        agrees = (abs(total - 1 - lesser) < 0.5) | (total == 0)
        return xp.where(agrees, lesser, total - 1)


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
    if temperature is not None and temperature.early is not None:
        # Below a peak too large to lift, every gap overflows anyway.
        early = xp.where(abs(peak * temperature.early) == inf, 1.0, temperature.early)
        x, peak = x * early, peak * early
    return scaled(temperature, along.gap(x, peak))


@below.gradient_to("x")
def _below_backward(xp: Namespace, along: Along, grad: Array, temperature: Array = None) -> Array:
    return cooled(grad, temperature)


@below.gradient_to("temperature")
def _below_to_temperature(
    xp: Namespace, along: Along, y: Array, grad: Array, temperature: Array
) -> Array:
    return to_temperature(xp, along, grad / temperature, y, temperature)


def temperature_backward(**backwards: Text) -> Text:
    """For a function of the gaps of some logits, the backward to T from those to the logits."""

    def backward(xp: Namespace, along: Along, operands: dict[str, Array]) -> Array:
        mask, temperature, slope = operands.get("mask"), operands["temperature"], 0.0
        for name, to_logits in backwards.items():
            d = shifted(xp, along, masked(xp, operands[name], mask), temperature).d
            x_grad = with_those_taken(to_logits, xp, along, operands)
            slope = to_temperature(xp, along, x_grad, d, temperature) + slope
        return slope

    return backward


def to_temperature(
    xp: Namespace, along: Along, x_grad: Array, d: Array, temperature: Divisor
) -> Array:
    dead = d == -inf  # Masked, or overflowed when scaled.
    terms = xp.where(dead, 0.0, x_grad) * xp.where(dead, 0.0, d)
    return xp.astype(-(along.sum(terms) if terms.varies else terms), temperature.temperature.dtype)


def masked(xp: Namespace, x: Array, mask: Array) -> Array:
    return x if mask is None else xp.where(mask, x, -inf)


def cooled(values: Array, temperature: Divisor | None) -> Array:
    return values if temperature is None else values / temperature


def inverse(xp: Namespace, total: Array) -> Array:
    return 1 / xp.where(total == 0, 1.0, total)  # An all-masked slice gives 0, not 0 / 0.


def weighted(xp: Namespace, weight: Array, value: Array) -> Array:
    return weight * xp.where(weight == 0, 0.0, value)  # No weight means nothing, even of inf.


def share_of(xp: Namespace, weight: Array, value: Array) -> Array:
    """As `weighted`, but it keeps a NaN, and the derivative at a weight of 0. None is 1."""
    if weight is None:
        return value
    return weight * xp.where((weight == 0) & xp.isinf(value), 0.0, value)
