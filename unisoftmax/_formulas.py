"""All the mathematics, each function written once, for a whole slice.

`xp` is an array-API namespace, or the recorder that kernels are generated from. `along` reduces
over the slice. An absent option is None and costs nothing.
"""

from collections.abc import Callable
from math import inf, nan

from ._types import Along, Array, Formula, Namespace

# Above this probability 1 - y cancels, so the sum of the other entries stands in for it.
DOMINANT, LOG_DOMINANT = 0.75, -0.25
# Sums leave an entry out from here on. So far below DOMINANT, no rounding can blur the two tests.
APART, LOG_APART = 0.6, -0.5

# Within these limits T and 1 / T are normal numbers.
TEMPERATURE_LIMIT = {"float32": 2.0**126, "float64": 2.0**1022}


def softmax(
    xp: Namespace, along: Along, x: Array, mask: Array = None, temperature: Array = None
) -> Array:
    _, d = _shifted(xp, along, _masked(xp, x, mask), temperature)
    e = xp.exp(d)
    return e * _inverse(xp, along.sum(e))


def log_softmax(
    xp: Namespace, along: Along, x: Array, mask: Array = None, temperature: Array = None
) -> Array:
    _, d = _shifted(xp, along, _masked(xp, x, mask), temperature)
    return d - _log_total(xp, along, d)


def logsumexp(
    xp: Namespace, along: Along, x: Array, mask: Array = None, offset: Array = None
) -> Array:
    peak, d = _shifted(xp, along, _masked(xp, x, mask), None)
    result = xp.where(peak == inf, inf, peak + _log_total(xp, along, d))  # There d is inf - inf.
    return result if offset is None else result + offset


def label_loss(
    xp: Namespace, along: Along, x: Array, label: Array, mask: Array = None, ignore: Array = None
) -> Array:
    """Cross-entropy against a class label."""
    x = _masked(xp, x, mask)
    peak, d = _shifted(xp, along, x, None)
    log_total = _log_total(xp, along, d)
    known, hit = _located(xp, along, label)
    chosen = _below(xp, along.sum(xp.where(hit, x, 0.0)), peak, None)
    return _unless_ignored(xp, xp.where(known, log_total - chosen, nan), label, ignore)


def soft_loss(xp: Namespace, along: Along, x: Array, target: Array, mask: Array = None) -> Array:
    """Cross-entropy against probabilities."""
    _, d = _shifted(xp, along, _masked(xp, x, mask), None)
    return _log_total(xp, along, d) * along.sum(target) - along.sum(_weighted(xp, target, d))


# Backward functions. Each is linear in `grad`, so its transpose is the forward-mode rule.


def softmax_backward(
    xp: Namespace, along: Along, y: Array, grad: Array, temperature: Array = None
) -> Array:
    dead, big = y == 0, y > DOMINANT
    g = xp.where(dead, 0.0, grad)  # What arrives at a masked entry is ignored, even inf.
    # A small temperature acts first and a large one last, so that nothing underflows too early.
    gain, damping = _split_scale(xp, temperature)
    small_y = xp.where(y > APART, 0.0, _times(y, gain))
    mean, others, others_g = along.sum(g * y), along.sum(small_y), along.sum(g * small_y)
    centred = xp.where(big, g * others - others_g, g - mean)
    weight = y if gain is None else xp.where(big, y, y * gain)
    return _times(xp.where(dead, 0.0, weight * centred), damping)


def log_softmax_backward(
    xp: Namespace, along: Along, y: Array, grad: Array, temperature: Array = None
) -> Array:
    dead, big = y == -inf, y > LOG_DOMINANT
    g = xp.where(dead, 0.0, grad)
    apart = y > LOG_APART
    big_y, others_g = along.sum(xp.where(apart, y, 0.0)), along.sum(xp.where(apart, 0.0, g))
    at_big = -(g * xp.expm1(big_y) + others_g * xp.exp(big_y))
    result = xp.where(big, at_big, g - xp.exp(y) * along.sum(g))
    return _cooled(xp, xp.where(dead, 0.0, result), temperature)


def logsumexp_backward(
    xp: Namespace, along: Along, x: Array, grad: Array, mask: Array = None
) -> Array:
    return _weighted(xp, softmax(xp, along, x, mask), grad)


def label_loss_backward(
    xp: Namespace,
    along: Along,
    x: Array,
    grad: Array,
    label: Array,
    mask: Array = None,
    ignore: Array = None,
) -> Array:
    x = _masked(xp, x, mask)
    peak, d = _shifted(xp, along, x, None)
    known, hit = _located(xp, along, label)
    e = xp.exp(d)
    others = along.sum(xp.where(hit, 0.0, e))
    chosen = _below(xp, along.sum(xp.where(hit, x, 0.0)), peak, None)
    scale = xp.where(known, _inverse(xp, others + xp.exp(chosen)), nan)
    # At the label, y - 1 would cancel.
    slope = xp.where(hit, -others, e) * _unless_ignored(xp, scale, label, ignore)
    grad = xp.where(chosen == -inf, 0.0, grad)  # A masked label's loss is inf, whatever x is.
    return _weighted(xp, _unless_ignored(xp, slope, label, ignore), grad)


def soft_loss_backward(
    xp: Namespace, along: Along, x: Array, grad: Array, target: Array, mask: Array = None
) -> Array:
    _, d = _shifted(xp, along, _masked(xp, x, mask), None)
    e = xp.exp(d)
    apart = d > LOG_APART
    total, others = along.sum(e), along.sum(xp.where(apart, 0.0, e))
    total_t, others_t = along.sum(target), along.sum(xp.where(apart, 0.0, target))
    # y sum(t) - t. At a dominant entry its own term would cancel, so both sums leave it out.
    big = apart & (total * DOMINANT < 1)
    slope = e * xp.where(big, others_t, total_t) - target * xp.where(big, others, total)
    return slope * _inverse(xp, total) * xp.where(d == -inf, 0.0, grad)


def target_backward(
    xp: Namespace, along: Along, x: Array, grad: Array, mask: Array = None
) -> Array:
    """The gradient of `soft_loss` to its probabilities."""
    y = log_softmax(xp, along, x, mask)
    return xp.where(y == -inf, 0.0, -y) * xp.where(y == -inf, 0.0, grad)


def slice_peak(xp: Namespace, along: Along, x: Array, mask: Array = None) -> Array:
    return along.max(_masked(xp, x, mask))


def temperature_backward(
    xp: Namespace,
    along: Along,
    x: Array,
    x_grad: Array,
    peak: Array,
    temperature: Array,
    mask: Array = None,
) -> Array:
    """The gradient to the temperature, from the gradient to `x`."""
    gap = _below(xp, _masked(xp, x, mask), peak, None)
    dead = _cooled(xp, gap, temperature) == -inf  # Masked, or overflowed when scaled.
    slope = -along.sum(x_grad * _cooled(xp, xp.where(dead, 0.0, gap), temperature))
    return slope * xp.astype(usable_temperature(xp, temperature) == temperature, x.dtype)


def softmax_jacobian(xp: Namespace, along: Along, y: Array) -> Array:
    total = along.sum(y)
    big = y > DOMINANT * total
    others = xp.where(big, along.sum(xp.where(y > APART * total, 0.0, y)), total - y)
    diagonal = along.position[:, None] == along.position
    return y[..., None] * xp.where(diagonal, others[..., None], -y[..., None, :])


# Arguments that need arithmetic before they are floats of the working type.


def integer_gaps(
    xp: Namespace, along: Along, x: Array, mask: Array, dtype: object
) -> tuple[Array, Array]:
    """`x` less its peak, and the peak, as floats. Cast first, large neighbours would collapse."""
    if mask is not None:
        x = xp.where(mask, x, xp.iinfo(x.dtype).min)
    peak = along.max(x)
    halves = xp.astype(peak // 2 - x // 2, dtype)  # Halves never wrap.
    odd = xp.astype(x % 2, dtype) - xp.astype(peak % 2, dtype)
    return odd - 2 * halves, xp.astype(peak, dtype)


def usable_temperature(xp: Namespace, temperature: Array, limit: float | None = None) -> Array:
    """Clamped, and NaN unless finite and positive."""
    limit = limit or TEMPERATURE_LIMIT["float64" if temperature.dtype == xp.float64 else "float32"]
    clamped = xp.where(temperature > limit, limit, temperature)
    clamped = xp.where(temperature < 1 / limit, 1 / limit, clamped)
    return xp.where((temperature > 0) & (temperature < inf), clamped, nan)


# Shared steps.


def _masked(xp: Namespace, x: Array, mask: Array) -> Array:
    return x if mask is None else xp.where(mask, x, -inf)


def _cooled(xp: Namespace, x: Array, temperature: Array) -> Array:
    if temperature is None:
        return x
    is_checked = isinstance(temperature, float)
    return x * (1 / (temperature if is_checked else usable_temperature(xp, temperature)))


def _split_scale(xp: Namespace, temperature: Array) -> tuple[Array, Array]:
    """1 / T as a factor of at least 1, and one of at most 1."""
    if temperature is None:
        return None, None
    scale = _cooled(xp, 1.0, temperature)
    if isinstance(scale, float):
        return max(scale, 1.0), min(scale, 1.0)
    return xp.where(scale >= 1, scale, 1.0), xp.where(scale >= 1, 1.0, scale)


def _times(x: Array, factor: Array) -> Array:
    return x if factor is None else x * factor


def _below(xp: Namespace, x: Array, peak: Array, temperature: Array) -> Array:
    # Shift first, so that a small temperature cannot overflow; -inf - -inf would be NaN.
    peak = xp.where(peak == -inf, 0.0, peak)
    # The choice keeps a compiler from joining the subtraction to the step that made `x`.
    x = xp.where(x > peak, peak, x)
    if temperature is not None:  # A difference that overflows may not once it is divided.
        return _cooled(xp, x / 2 - peak / 2, temperature) * 2
    return _cooled(xp, x - peak, temperature)


def _shifted(xp: Namespace, along: Along, x: Array, temperature: Array) -> tuple[Array, Array]:
    peak = along.max(x)
    return peak, _below(xp, x, peak, temperature)


def _inverse(xp: Namespace, total: Array) -> Array:
    return 1 / xp.where(total == 0, 1.0, total)  # An all-masked slice gives 0, not 0 / 0.


def _weighted(xp: Namespace, weight: Array, value: Array) -> Array:
    return weight * xp.where(weight == 0, 0.0, value)  # No weight means nothing, even of inf.


def _log_total(xp: Namespace, along: Along, d: Array) -> Array:
    e = xp.exp(d)
    total, lesser = along.sum(e), along.sum(xp.where(d == 0, 0.0, e))
    # The maximum adds exactly 1, which swamps the lesser terms. Their own sum is used only where
    # it agrees with the total, so ties need no count, and a comparison that misses does no harm.
    excess = total - 1
    agrees = (excess - lesser < 0.5) & (lesser - excess < 0.5)
    return xp.log1p(xp.where(agrees | (total == 0), lesser, excess))


def _located(xp: Namespace, along: Along, label: Array) -> tuple[Array, Array]:
    """Whether the label is in range, and where. It is compared, so a bad one reads nothing."""
    known, position = (label >= 0) & (label < along.length), along.position
    return known, position == xp.astype(xp.where(known, label, -1), position.dtype)


def _unless_ignored(xp: Namespace, value: Array, label: Array, ignore: Array) -> Array:
    return value if ignore is None else xp.where(label == ignore, 0.0, value)


# Merge rules, for a slice cut into tiles. A tile's summary is the results of the formula's
# reductions, in order; here `along` runs over the tiles. Sums taken against a tile's own peak
# are rescaled to the common one. A formula whose reductions are independent needs no rule.


def _merge_total(
    xp: Namespace, along: Along, summary: list[Array], temperature: Array = None, **_: Array
) -> tuple[Array, ...]:
    peaks, totals, *sums = summary
    peak, d = _shifted(xp, along, peaks, temperature)
    return peak, along.sum(totals * xp.exp(d)), *map(along.sum, sums)


def _merge_split_total(
    xp: Namespace, along: Along, summary: list[Array], temperature: Array = None, **_: Array
) -> tuple[Array, ...]:
    peaks, totals, lessers, *sums = summary
    peak, d = _shifted(xp, along, peaks, temperature)
    rescaled = totals * xp.exp(d)
    lesser = along.sum(xp.where(d == 0, lessers, rescaled))  # All of a lower tile is lesser.
    return peak, along.sum(rescaled), lesser, *map(along.sum, sums)


def _merge_soft_loss(
    xp: Namespace, along: Along, summary: list[Array], **_: Array
) -> tuple[Array, ...]:
    *common, weights, gaps = summary
    peak, *totals = _merge_split_total(xp, along, [*common, weights])
    d = _below(xp, common[0], peak, None)
    return peak, *totals, along.sum(gaps + _weighted(xp, weights, d))


def _merge_soft_loss_backward(
    xp: Namespace, along: Along, summary: list[Array], **_: Array
) -> tuple[Array, ...]:
    *common, total_ts, others_ts = summary
    peak, *totals = _merge_split_total(xp, along, [*common, total_ts])
    return peak, *totals, along.sum(xp.where(common[0] == peak, others_ts, total_ts))


MERGES: dict[Formula, Formula] = {
    softmax: _merge_total,
    log_softmax: _merge_split_total,
    logsumexp: _merge_split_total,
    label_loss: _merge_split_total,
    soft_loss: _merge_soft_loss,
    logsumexp_backward: _merge_total,
    label_loss_backward: _merge_total,
    soft_loss_backward: _merge_soft_loss_backward,
    target_backward: _merge_split_total,
}


# For a framework that differentiates the text itself. Plain autodiff of the formulas above loses
# a saturated entry and gives NaN at -inf. So the value is computed on detached operands, and is
# then moved by a term that equals zero but has the true derivatives, of every order.


def differentiable(
    formula: Formula,
    detach: Callable[[Array], Array],
    xp: Namespace,
    along: Along,
    **operands: Array,
) -> Array:
    if formula not in _MOVES:
        return formula(xp, along, **operands)
    fixed = {name: detach(operand) for name, operand in operands.items()}
    return _MOVES[formula](xp, along, formula(xp, along, **fixed), fixed, **operands)


def _changes(
    xp: Namespace, along: Along, fixed: dict[str, Array], x: Array, temperature: Array = None
) -> tuple[Array, Array]:
    """How log_softmax and logsumexp change as `x` and the temperature leave their fixed values."""
    y = softmax(xp, along, fixed["x"], fixed.get("mask"), fixed.get("temperature"))
    _, d = _shifted(xp, along, _masked(xp, fixed["x"], fixed.get("mask")), fixed.get("temperature"))
    dead = (d == -inf) & (y == 0)
    step = _cooled(xp, xp.where(dead, 0.0, x - fixed["x"]), fixed.get("temperature"))
    if temperature is not None and not isinstance(temperature, float):
        ratio = usable_temperature(xp, fixed["temperature"]) / usable_temperature(xp, temperature)
        step = step * ratio + xp.where(dead, 0.0, d) * (ratio - 1)
    # Measured from the dominant entry, its gradient is minus the others' sum: nothing cancels.
    big = y > DOMINANT
    anchor = along.sum(xp.where(big, step, 0.0))
    step = xp.where(big, 0.0, step - anchor)
    growth = xp.log1p(along.sum(y * xp.expm1(step)))
    return step - growth, anchor + growth


def _move_softmax(
    xp: Namespace, along: Along, y: Array, fixed: dict[str, Array], **live: Array
) -> Array:
    change, _ = _changes(xp, along, fixed, live["x"], live.get("temperature"))
    return xp.where(y == 0, y, y * xp.exp(change))


def _move_log_softmax(
    xp: Namespace, along: Along, y: Array, fixed: dict[str, Array], **live: Array
) -> Array:
    change, _ = _changes(xp, along, fixed, live["x"], live.get("temperature"))
    return xp.where(y == -inf, y, y + change)


def _move_logsumexp(
    xp: Namespace, along: Along, value: Array, fixed: dict[str, Array], **live: Array
) -> Array:
    _, change = _changes(xp, along, fixed, live["x"])
    # At +inf the change is NaN. 1 ** NaN is 1, so the value stays and its derivative is NaN.
    return value + xp.where(value == inf, xp.pow(xp.ones_like(value), change), change)


def _move_label_loss(
    xp: Namespace, along: Along, loss: Array, fixed: dict[str, Array], **live: Array
) -> Array:
    label, ignore = live["label"], live.get("ignore")
    known, hit = _located(xp, along, label)
    still = loss == inf if ignore is None else (loss == inf) | (label == ignore)
    change, _ = _changes(xp, along, fixed, xp.where(still, fixed["x"], live["x"]))
    weight = xp.where(known, xp.astype(hit, loss.dtype), nan)
    return xp.where(still, loss, loss - along.sum(weight * change))


def _move_soft_loss(
    xp: Namespace, along: Along, loss: Array, fixed: dict[str, Array], **live: Array
) -> Array:
    change, _ = _changes(xp, along, fixed, live["x"])
    slope = target_backward(xp, along, fixed["x"], xp.ones_like(loss), fixed.get("mask"))
    return loss + along.sum((live["target"] - fixed["target"]) * slope - live["target"] * change)


_MOVES: dict[Formula, Formula] = {
    softmax: _move_softmax,
    log_softmax: _move_log_softmax,
    logsumexp: _move_logsumexp,
    label_loss: _move_label_loss,
    soft_loss: _move_soft_loss,
}
