"""logsumexp, also of a weighted sum, and its backward."""

from math import inf, nan
from typing import Any

from .._graph.recorder import Along
from .._types import Array, Namespace
from .definition import Text, Variants, define, with_those_taken
from .roles import Full, Logits, Mask, PerSlice, SliceGradient, Temperature, Weights
from .softmax import softmax
from .steps import Shifted, cooled, inverse, masked, shifted, to_temperature, weighted
from .temperature import lifted, scaled

_OPTIONS: dict[str, Any] = {"mask": Mask(), "temperature": Temperature(), "weights": Weights()}


def _exported(
    xp: Namespace,
    along: Along,
    x: Array,
    mask: Array = None,
    temperature: Array = None,
    weights: Array = None,
    offset: Array = None,
) -> Array:
    """A runtime's own operator takes no weights, and does not shift before it scales."""
    if weights is None and offset is None and (temperature is None or temperature.early is None):
        return along.native_sum("logsumexp", cooled(masked(xp, x, mask), temperature))
    return logsumexp(xp, along, x, mask, temperature, weights, offset)


@define(x=Logits(), **_OPTIONS, gives=[PerSlice()], widens="on accelerators", exported=_exported)
def logsumexp(
    xp: Namespace,
    along: Along,
    x: Array,
    mask: Array = None,
    temperature: Array = None,
    weights: Array = None,
    offset: Array = None,
) -> Array:
    magnitude, sign = _magnitude_and_sign(xp, along, x, mask, temperature, weights, offset)
    return magnitude if weights is None else xp.where(sign < 0, nan, magnitude)


@define(x=Logits(), **_OPTIONS, gives=[PerSlice(), PerSlice()], widens="on accelerators")
def signed_logsumexp(
    xp: Namespace,
    along: Along,
    x: Array,
    mask: Array = None,
    temperature: Array = None,
    weights: Array = None,
    offset: Array = None,
) -> tuple[Array, Array]:
    return _magnitude_and_sign(xp, along, x, mask, temperature, weights, offset)


LOGSUMEXP = Variants("return_sign", {False: logsumexp, True: signed_logsumexp})


@define(x=Logits(), grad=SliceGradient(), **_OPTIONS, gives=[Full()])
def logsumexp_backward(
    xp: Namespace,
    along: Along,
    x: Array,
    grad: Array,
    mask: Array = None,
    temperature: Array = None,
    weights: Array = None,
) -> Array:
    """Each term's share of the sum, times g / T."""
    if weights is None:
        shares = softmax(xp, along, x, mask, temperature)
    else:
        s, terms = _weighted_terms(xp, along, x, mask, temperature, weights)
        shares = terms * _reciprocal(xp, s.total(terms))
    return cooled(weighted(xp, shares, grad), temperature)


def _to_weights(
    xp: Namespace,
    along: Along,
    x: Array,
    grad: Array,
    weights: Array,
    mask: Array = None,
    temperature: Array = None,
) -> Array:
    """g exp(x / T) / sum. An entry of weight 0 may lie far above the peak, so this is no gap."""
    s, terms = _weighted_terms(xp, along, x, mask, temperature, weights)
    x, total = masked(xp, x, mask), s.total(terms)
    is_lost = (x == -inf) | (total == 0)
    rise = xp.where(is_lost, 0.0, lifted(temperature, x) - lifted(temperature, s.peak))
    size = xp.exp(scaled(temperature, rise) - xp.log(xp.where(total == 0, 1.0, abs(total))))
    return size * xp.where(is_lost, 0.0, xp.where(total < 0, -grad, grad))


def _to_temperature(xp: Namespace, along: Along, operands: dict[str, Array]) -> Array:
    """-sum(x_grad x / T). Unlike the other functions, this one depends on more than the gaps."""
    temperature, x_grad = (
        operands["temperature"],
        with_those_taken(logsumexp_backward, xp, along, operands),
    )
    x = _kept(xp, operands["x"], operands.get("mask"), operands.get("weights"))
    whole = xp.where(x == -inf, 0.0, x) + operands.get("offset", 0.0)
    return to_temperature(xp, along, x_grad, whole / temperature, temperature)


def _of_magnitude(backward: Text) -> Text:
    """The sign has no derivative."""

    def of_first(xp: Namespace, along: Along, operands: dict[str, Array]) -> Array:
        return with_those_taken(backward, xp, along, operands | {"grad": operands["grad"][0]})

    return of_first


_BACKWARDS: dict[str, Text] = {
    "x": logsumexp_backward,
    "weights": _to_weights,
    "temperature": _to_temperature,
}
for _operand, _backward in _BACKWARDS.items():
    logsumexp.gradient_to(_operand)(_backward)
    signed_logsumexp.gradient_to(_operand)(_of_magnitude(_backward))


def _magnitude_and_sign(
    xp: Namespace,
    along: Along,
    x: Array,
    mask: Array,
    temperature: Array,
    weights: Array,
    offset: Array,
) -> tuple[Array, Array]:
    """log(abs(sum)) and its sign."""
    x = _kept(xp, x, mask, weights)
    # The total is NaN at +inf too, so only a maximum that keeps NaN can tell the two apart.
    s = shifted(xp, along, x, temperature, peak=along.max(x))
    if weights is None:
        total, log_total = xp.where(s.peak == inf, inf, s.total()), s.log_total()
    else:
        s, weights = _Weighted(*s), _unmasked(xp, mask, weights)
        terms = s.times_exp(weights, s.d)
        total, excess = s.total(terms), s.excess(terms)
        total = xp.where(s.peak == inf, along.sum(weights * xp.where(x == inf, inf, 0.0)), total)
        log_total = xp.where(abs(total - 1) < 0.5, xp.log1p(excess), xp.log(abs(total)))
    peak = cooled(s.peak if offset is None else s.peak + offset, temperature)
    magnitude = peak + xp.where(s.peak == inf, abs(total), log_total)
    sign = xp.where(total > 0, 1.0, xp.where(total < 0, -1.0, 0.0))
    return magnitude, xp.where(xp.isnan(magnitude), nan, sign)


class _Weighted(Shifted):
    """Shifted logits whose terms have weights of any size."""

    def times_exp(self, values: Array, gap: Array) -> Array:
        root = self.xp.exp(gap * 0.5)  # A large weight can bring back an exp(gap) that underflows.
        return values * root * root


def _weighted_terms(
    xp: Namespace, along: Along, x: Array, mask: Array, temperature: Array, weights: Array
) -> tuple[Shifted, Array]:
    s = _Weighted(*shifted(xp, along, _kept(xp, x, mask, weights), temperature))
    return s, s.times_exp(_unmasked(xp, mask, weights), s.d)


def _kept(xp: Namespace, x: Array, mask: Array, weights: Array) -> Array:
    return masked(xp, x if weights is None else xp.where(weights == 0, -inf, x), mask)


def _unmasked(xp: Namespace, mask: Array, weights: Array) -> Array:
    return weights if mask is None else xp.where(mask, weights, 0.0)


def _reciprocal(xp: Namespace, total: Array) -> Array:
    return xp.where(total == 0, 0.0, inverse(xp, total))  # Terms may cancel exactly.
