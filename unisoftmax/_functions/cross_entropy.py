"""Cross-entropy against class labels or against probabilities, and its backward."""

from math import inf, nan

from .._graph.recorder import Along
from .._types import FLOATS, Array, Namespace
from .definition import define
from .log_softmax import log_softmax
from .roles import Full, IgnoredLabel, LabelsOrProbabilities, Logits, Mask, PerSlice, SliceGradient
from .steps import DOMINANT, LOG_APART, below, inverse, masked, shifted, weighted


@define(
    x=Logits(),
    target=LabelsOrProbabilities(),
    mask=Mask(),
    ignore_index=IgnoredLabel(),
    gives=[PerSlice()],
    widens="everywhere",
)
def cross_entropy(
    xp: Namespace,
    along: Along,
    x: Array,
    target: Array,
    mask: Array = None,
    ignore_index: Array = None,
) -> Array:
    x = masked(xp, x, mask)
    s = shifted(xp, along, x)
    if target.dtype in FLOATS:
        mass, gaps = along.sum(target), along.sum(weighted(xp, target, s.d))
        gaps = along.merged(gaps, along.own(gaps) + weighted(xp, along.own(mass), s.drop))
        return s.log_total() * mass - gaps
    known, hit = _located(xp, along, target)
    chosen = below(xp, along, along.sum(xp.where(hit, x, 0.0)), s.peak)
    return _unless_ignored(xp, xp.where(known, s.log_total() - chosen, nan), target, ignore_index)


@cross_entropy.gradient_to("x")
@define(
    x=Logits(),
    grad=SliceGradient(),
    target=LabelsOrProbabilities(),
    mask=Mask(),
    ignore_index=IgnoredLabel(),
    gives=[Full()],
)
def cross_entropy_backward(
    xp: Namespace,
    along: Along,
    x: Array,
    grad: Array,
    target: Array,
    mask: Array = None,
    ignore_index: Array = None,
) -> Array:
    """(y sum(t) - t) g, where y is the softmax and a label is a one-hot t."""
    x = masked(xp, x, mask)
    if target.dtype in FLOATS:
        return _for_probabilities(xp, along, x, grad, target)
    return _for_labels(xp, along, x, grad, target, ignore_index)


@cross_entropy.gradient_to("target")
def _to_probabilities(
    xp: Namespace, along: Along, x: Array, grad: Array, mask: Array = None
) -> Array:
    y = log_softmax(xp, along, x, mask)
    return xp.where(y == -inf, 0.0, -y) * xp.where(y == -inf, 0.0, grad)


def _for_labels(
    xp: Namespace, along: Along, x: Array, grad: Array, label: Array, ignore_index: Array
) -> Array:
    s = shifted(xp, along, x)
    known, hit = _located(xp, along, label)
    others = s.total(xp.where(hit, 0.0, s.e))
    chosen = below(xp, along, along.sum(xp.where(hit, x, 0.0)), s.peak)
    scale = xp.where(known, inverse(xp, others + xp.exp(chosen)), nan)
    # At the label, y - 1 would cancel.
    slope = xp.where(hit, -others, s.e) * _unless_ignored(xp, scale, label, ignore_index)
    grad = xp.where(chosen == -inf, 0.0, grad)  # A masked label's loss is inf, whatever x is.
    return weighted(xp, _unless_ignored(xp, slope, label, ignore_index), grad)


def _for_probabilities(xp: Namespace, along: Along, x: Array, grad: Array, t: Array) -> Array:
    s = shifted(xp, along, x)
    total, total_t = s.total(), along.sum(t)
    # At a dominant entry its own term would cancel, so both sums leave it out.
    apart = s.d > LOG_APART
    others = s.lesser(xp.where(apart, 0.0, s.e))
    others_t = s.beside_top(xp.where(apart, 0.0, t), along.own(total_t))
    big = s.d > xp.where(total * DOMINANT < 1, LOG_APART, inf)
    slope = s.e * xp.where(big, others_t, total_t) - t * xp.where(big, others, total)
    return slope * inverse(xp, total) * xp.where(s.d == -inf, 0.0, grad)


def _located(xp: Namespace, along: Along, label: Array) -> tuple[Array, Array]:
    """Whether the label is in range, and where. It is compared, so a bad one reads nothing."""
    known, position = (label >= 0) & (label < along.length), along.position
    return known, position == xp.astype(xp.where(known, label, -1), position.dtype)


def _unless_ignored(xp: Namespace, value: Array, label: Array, ignore_index: Array) -> Array:
    return value if ignore_index is None else xp.where(label == ignore_index, 0.0, value)
