"""The Kullback-Leibler divergence between two softmaxes, p of `x` and q of `other`."""

from math import factorial, inf
from typing import NamedTuple

from .._graph.recorder import Along
from .._types import Array, Namespace
from .definition import define
from .roles import Logits, Mask, OtherLogits, PerSlice, Temperature
from .steps import cooled, masked, shifted, temperature_backward, weighted
from .temperature import lifted, scaled

# The last power in the series of exp(r) that still counts, for r up to 1.
_LAST_POWER = {"float32": 10, "float64": 18}


class _Compared(NamedTuple):
    p: Array
    q: Array
    r: Array  # log(q / p), or 0 where p is.
    is_close: Array  # Whether q - p would cancel.
    curve: Array  # There, exp(r) - 1 - r.
    has_entries: Array  # 1, or 0 if p is wholly masked.


@define(
    x=Logits(),
    other=OtherLogits(),
    mask=Mask(),
    temperature=Temperature(),
    gives=[PerSlice()],
    widens="everywhere",
)
def kl_divergence(
    xp: Namespace,
    along: Along,
    x: Array,
    other: Array,
    mask: Array = None,
    temperature: Array = None,
) -> Array:
    """-sum(p r), with sum(q - p) = 0 added.

    Then no term is negative, and an error that all of `r` shares enters only squared.
    """
    c = _compared(xp, along, x, other, mask, temperature)
    is_impossible = (other == -inf) & (masked(xp, x, mask) > -inf)  # Even if p has underflowed.
    apart = c.q - c.p + xp.where(is_impossible, inf, -c.p * c.r)
    return along.sum(xp.where(c.is_close, c.p * c.curve, apart)) * c.has_entries


@kl_divergence.gradient_to("x")
def _to_x(
    xp: Namespace,
    along: Along,
    x: Array,
    other: Array,
    y: Array,
    grad: Array,
    mask: Array = None,
    temperature: Array = None,
) -> Array:
    """-p (r + divergence) g / T. An infinite divergence stays so, whatever the logits are."""
    c = _compared(xp, along, x, other, mask, temperature)
    slope = -c.p * xp.where(y == inf, 0.0, c.r + y)
    return cooled(slope * xp.where((c.p == 0) | (y == inf), 0.0, grad), temperature)


@kl_divergence.gradient_to("other")
def _to_other(
    xp: Namespace,
    along: Along,
    x: Array,
    other: Array,
    y: Array,
    grad: Array,
    mask: Array = None,
    temperature: Array = None,
) -> Array:
    """(q - p) g / T."""
    c = _compared(xp, along, x, other, mask, temperature)
    slope = xp.where(c.is_close, c.p * (xp.where(c.is_close, c.r, 0.0) + c.curve), c.q - c.p)
    grad = weighted(xp, xp.where(y == inf, 0.0, c.has_entries), grad)
    return cooled(slope * xp.where((c.p == 0) & (c.q == 0), 0.0, grad), temperature)


kl_divergence.gradient_to("temperature")(temperature_backward(x=_to_x, other=_to_other))


def _compared(
    xp: Namespace, along: Along, x: Array, other: Array, mask: Array, temperature: Array
) -> _Compared:
    x, other = masked(xp, x, mask), masked(xp, other, mask)
    s, t = shifted(xp, along, x, temperature), shifted(xp, along, other, temperature)

    # Close logits have an exact difference, where their gaps would each be rounded. If it is the
    # gaps that are smaller, as when one set of logits is shifted, they are the better way.
    change = lifted(temperature, other) - lifted(temperature, x)
    shift = lifted(temperature, t.peak) - lifted(temperature, s.peak)
    is_direct = (abs(scaled(temperature, change)) < -(s.d + t.d)) & xp.isfinite(shift)
    direct = scaled(temperature, xp.where(is_direct, change - shift, 0.0))
    r = xp.where(is_direct, direct, t.d - s.d) - (t.log_total() - s.log_total())

    is_close = abs(r) < 1
    curve = _curve(xp.where(is_close, r, 0.0))
    has_entries = xp.where(s.total() == 0, 0.0, 1.0)
    return _Compared(s.p, t.p, xp.where(s.e == 0, 0.0, r), is_close, curve, has_entries)


def _curve(r: Array) -> Array:
    """exp(r) - 1 - r, by its series. From expm1 it would cancel."""
    series = 0.0
    for power in range(_LAST_POWER[r.dtype], 2, -1):
        series = (series + 1 / factorial(power)) * r
    return (series + 0.5) * (r * r)
