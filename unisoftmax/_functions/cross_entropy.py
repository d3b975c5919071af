"""Cross-entropy against class labels or against probabilities, and its backward."""

from math import inf, nan
from typing import Any

from .._graph.recorder import Along
from .._types import FLOATS, Array, Namespace
from . import roles
from .definition import define, with_reductions
from .log_softmax import log_softmax
from .steps import cooled, inverse, masked, share_of, shifted, temperature_backward, weighted
from .targets import Label, Probabilities, Uniform, label_weight

_OPERANDS: dict[str, Any] = {
    "target": roles.LabelsOrProbabilities(),
    "mask": roles.Mask(),
    "temperature": roles.Temperature(),
    "weight": roles.ClassWeights(),
    "label_smoothing": roles.Fraction(),
    "ignore_index": roles.IgnoredLabel(),
}


@define(x=roles.Logits(), **_OPERANDS, gives=[roles.PerSlice()], widens="everywhere")
def cross_entropy(
    xp: Namespace,
    along: Along,
    x: Array,
    target: Array,
    mask: Array = None,
    temperature: Array = None,
    weight: Array = None,
    label_smoothing: Array = None,
    ignore_index: Array = None,
    divisor: Array = None,
) -> Array:
    parts = _parts(xp, along, masked(xp, x, mask), target, temperature, weight, label_smoothing)
    first, *rest = (share_of(xp, share, part.loss()) for share, part in parts)
    loss = sum(rest, first)
    loss = loss if divisor is None else share_of(xp, _one_over(xp, divisor), loss)
    if isinstance(given := parts[0][1], Label):
        loss = _unless_ignored(xp, xp.where(given.is_known, loss, nan), target, ignore_index)
    return loss


@cross_entropy.gradient_to("x")
@define(x=roles.Logits(), grad=roles.SliceGradient(), **_OPERANDS, gives=[roles.Full()])
def cross_entropy_backward(
    xp: Namespace,
    along: Along,
    x: Array,
    grad: Array,
    target: Array,
    mask: Array = None,
    temperature: Array = None,
    weight: Array = None,
    label_smoothing: Array = None,
    ignore_index: Array = None,
    divisor: Array = None,
) -> Array:
    """(p sum(t) - t) g / T, where a label is a one-hot t, smoothed and weighted."""
    x = masked(xp, x, mask)
    parts = _parts(xp, along, x, target, temperature, weight, label_smoothing)
    first, *rest = (part.slope(share) for share, part in parts)
    slope = _unless_ignored(xp, sum(rest, first), target, ignore_index)
    grad = grad if divisor is None else weighted(xp, _one_over(xp, divisor), grad)
    share, given = parts[0]
    if isinstance(given, Label):
        grad = xp.where(given.is_infinite(share), 0.0, grad)  # It stays so, whatever x is.
        grad = _unless_ignored(xp, xp.where(given.is_known, grad, nan), target, ignore_index)
    # What arrives at a masked entry is ignored, even inf. A plain label need not read x for that.
    is_dead = slope == 0 if isinstance(given, Label) and not rest else x == -inf
    return cooled(slope * xp.where(is_dead, 0.0, grad), temperature)


@cross_entropy.gradient_to("target")
def _to_probabilities(
    xp: Namespace,
    along: Along,
    x: Array,
    grad: Array,
    mask: Array = None,
    temperature: Array = None,
    weight: Array = None,
    label_smoothing: Array = None,
    divisor: Array = None,
) -> Array:
    y = log_softmax(xp, along, x, mask, temperature)
    grad = grad if divisor is None else grad * _one_over(xp, divisor)
    grad = grad if label_smoothing is None else grad * (1 - label_smoothing)
    grad = grad if weight is None else grad * weight
    return xp.where(y == -inf, 0.0, -y) * xp.where(y == -inf, 0.0, grad)


cross_entropy.gradient_to("temperature")(temperature_backward(x=cross_entropy_backward))


def _counted(
    xp: Namespace, along: Along, target: Array, weight: Array = None, ignore_index: Array = None
) -> Array:
    """As in PyTorch, class weights count in the divisor for labels, and not for probabilities."""
    if target.dtype in FLOATS:
        return xp.asarray(1)
    counts = xp.asarray(1) if weight is None else label_weight(xp, along, target, weight)
    return _unless_ignored(xp, counts, target, ignore_index)


CROSS_ENTROPY = with_reductions(cross_entropy, _counted)
CROSS_ENTROPY_BACKWARD = with_reductions(cross_entropy_backward, _counted)


def _parts(
    xp: Namespace,
    along: Along,
    x: Array,
    target: Array,
    temperature: Array,
    weight: Array,
    smoothing: Array,
) -> list[tuple[Array, Any]]:
    """Targets, each after its share. The loss is linear in them, so smoothing only adds one."""
    s = shifted(xp, along, x, temperature)
    given: Label | Probabilities
    if target.dtype in FLOATS:
        given = Probabilities(s, target, weight)
    else:
        given = Label(s, x, target, weight, temperature)
    if smoothing is None:
        return [(None, given)]
    smoothing = xp.where((smoothing >= 0) & (smoothing <= 1), smoothing, nan)
    return [(1 - smoothing, given), (smoothing, Uniform(s, x, weight, given.total))]


def _one_over(xp: Namespace, divisor: Array) -> Array:
    return xp.where(divisor == 0, 0.0, inverse(xp, divisor))  # A mean over nothing is 0.


def _unless_ignored(xp: Namespace, value: Array, label: Array, ignore_index: Array) -> Array:
    return value if ignore_index is None else xp.where(label == ignore_index, 0.0, value)
