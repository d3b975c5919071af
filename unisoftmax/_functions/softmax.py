"""softmax, and its backward."""

from .._graph.recorder import Along
from .._types import ORDINARY_LIMIT, Array, Namespace
from .definition import define
from .exported import around
from .log_softmax import log_softmax
from .roles import Full, Gradient, Logits, Mask, Temperature, Values
from .steps import APART, DOMINANT, cooled, masked, shifted, temperature_backward
from .temperature import times


def _logits(
    xp: Namespace, along: Along, x: Array, mask: Array = None, temperature: Array = None
) -> Array:
    return x if mask is temperature is None else log_softmax(xp, along, x, mask, temperature)


@define(
    x=Logits(),
    mask=Mask(),
    temperature=Temperature(),
    gives=[Full()],
    widens="on accelerators",
    logits=_logits,
    exported=around("softmax", if_masked=0.0),
)
def softmax(
    xp: Namespace, along: Along, x: Array, mask: Array = None, temperature: Array = None
) -> Array:
    return shifted(xp, along, masked(xp, x, mask), temperature).p


@softmax.gradient_to("x")
@define(y=Values(hidden_as=0), grad=Gradient(), temperature=Temperature(), gives=[Full()])
def softmax_backward(
    xp: Namespace, along: Along, y: Array, grad: Array, temperature: Array = None
) -> Array:
    """y (g - sum(y g)) / T."""
    # A small temperature acts first and a large one last, so that nothing underflows too early.
    gain, rest = (None, None) if temperature is None else temperature.in_two(xp)
    weight, mean = times(y, gain), along.sum(grad * y)
    is_plain = (along.peak(y) <= DOMINANT) & (abs(mean) < ORDINARY_LIMIT)

    dead, big = y == 0, y > DOMINANT
    g = xp.where(dead, 0.0, grad)  # What arrives at a masked entry is ignored, even inf.
    # At a dominant entry, g - sum(y g) is the sum of y_j (g - g_j) over the others.
    others = xp.where(y > APART, 0.0, weight)
    centred = xp.where(big, g * along.sum(others) - along.sum(g * others), g - along.sum(g * y))
    careful = xp.where(dead, 0.0, (y if gain is None else xp.where(big, y, weight)) * centred)

    result = along.shortcut(careful, is_plain, weight * (grad - mean))
    return cooled(result, rest)


softmax.gradient_to("temperature")(temperature_backward(x=softmax_backward))
