"""logsumexp, and its backward."""

from math import inf

from .._graph.recorder import Along
from .._types import Array, Namespace
from .definition import define
from .roles import Full, Logits, Mask, PerSlice, SliceGradient
from .softmax import softmax
from .steps import masked, shifted, weighted


@define(x=Logits(), mask=Mask(), gives=[PerSlice()], widens="on accelerators")
def logsumexp(
    xp: Namespace, along: Along, x: Array, mask: Array = None, offset: Array = None
) -> Array:
    x = masked(xp, x, mask)
    s = shifted(xp, along, x, peak=along.max(x))
    # The total is NaN at +inf too, so only a maximum that keeps NaN can tell the two apart.
    result = xp.where(s.peak == inf, inf, s.peak + s.log_total())
    return result if offset is None else result + offset


@logsumexp.gradient_to("x")
@define(x=Logits(), grad=SliceGradient(), mask=Mask(), gives=[Full()])
def logsumexp_backward(
    xp: Namespace, along: Along, x: Array, grad: Array, mask: Array = None
) -> Array:
    return weighted(xp, softmax(xp, along, x, mask), grad)
