"""log_softmax, and its backward."""

from math import inf

from .._graph.recorder import Along
from .._types import Array, Namespace
from .definition import define
from .exported import around
from .roles import Full, Gradient, Logits, Mask, Temperature, Values
from .steps import LOG_APART, LOG_DOMINANT, cooled, masked, shifted, temperature_backward


@define(
    x=Logits(),
    mask=Mask(),
    temperature=Temperature(),
    gives=[Full()],
    widens="on accelerators",
    exported=around("log_softmax", if_masked=-inf),
)
def log_softmax(
    xp: Namespace, along: Along, x: Array, mask: Array = None, temperature: Array = None
) -> Array:
    s = shifted(xp, along, masked(xp, x, mask), temperature)
    return s.d - s.log_total()


@log_softmax.gradient_to("x")
@define(y=Values(hidden_as=-inf), grad=Gradient(), temperature=Temperature(), gives=[Full()])
def log_softmax_backward(
    xp: Namespace, along: Along, y: Array, grad: Array, temperature: Array = None
) -> Array:
    """(g - exp(y) sum(g)) / T."""
    dead, big, apart = y == -inf, y > LOG_DOMINANT, y > LOG_APART
    g = xp.where(dead, 0.0, grad)  # What arrives at a masked entry is ignored, even inf.
    # A dominant entry's own term is g (1 - exp(y)). A slice has one at most, and a sum finds it.
    big_y, others_g = along.sum(xp.where(apart, y, 0.0)), along.sum(xp.where(apart, 0.0, g))
    at_big = -(g * xp.expm1(big_y) + others_g * xp.exp(big_y))
    elsewhere = g - xp.exp(along.gap(y, 0.0)) * along.sum(g)
    is_plain = along.peak(y) <= LOG_DOMINANT
    result = xp.where(
        dead, 0.0, along.shortcut(xp.where(big, at_big, elsewhere), is_plain, elsewhere)
    )
    return cooled(result, temperature)


log_softmax.gradient_to("temperature")(temperature_backward(x=log_softmax_backward))
