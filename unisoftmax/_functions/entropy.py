"""The entropy of softmax."""

from .._graph.recorder import Along
from .._types import Array, Namespace
from .definition import define
from .roles import Logits, Mask, PerSlice, Temperature
from .steps import Shifted, cooled, inverse, masked, shifted, temperature_backward, weighted


@define(
    x=Logits(), mask=Mask(), temperature=Temperature(), gives=[PerSlice()], widens="on accelerators"
)
def entropy(
    xp: Namespace, along: Along, x: Array, mask: Array = None, temperature: Array = None
) -> Array:
    """-sum(p log p) = log(total) - sum(p d). Neither part is negative, so nothing cancels."""
    s = shifted(xp, along, masked(xp, x, mask), temperature)
    return s.log_total() - _mean_d(xp, along, s)


@entropy.gradient_to("x")
def _entropy_backward(
    xp: Namespace,
    along: Along,
    x: Array,
    grad: Array,
    mask: Array = None,
    temperature: Array = None,
) -> Array:
    """-p (log p + entropy) g / T, in which log(total) drops out."""
    s = shifted(xp, along, masked(xp, x, mask), temperature)
    slope = weighted(xp, s.p, _mean_d(xp, along, s) - s.d)
    return cooled(slope * xp.where(s.p == 0, 0.0, grad), temperature)


entropy.gradient_to("temperature")(temperature_backward(x=_entropy_backward))


def _mean_d(xp: Namespace, along: Along, s: Shifted) -> Array:
    total = along.sum(weighted(xp, s.e, s.d))
    in_tile = along.own(total) + along.own(s.total()) * s.drop
    return along.merged(total, weighted(xp, xp.exp(s.drop), in_tile)) * inverse(xp, s.total())
