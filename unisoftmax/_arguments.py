"""For each public function, the formula and operands that its arguments stand for.

Each takes the arrays in the order of the operands that it gives, then the axis, then the options.
"""

from math import inf, prod
from typing import Any

from . import _formulas
from ._axes import Axes
from ._operands import Checked, Operands
from ._types import Formula

_MAX_JACOBIAN_ENTRIES = 2**31


def _normalized(
    formula: Formula, x: Any, mask: Any, temperature: Any, out: Any, axis: Axes, dtype: Any
) -> Checked:
    given = Operands("x", x, axis, dtype)
    temperature, out = given.temperature(temperature), given.out(out)
    x, mask, _ = given.logits(mask)
    return given.checked(formula, x=x, mask=mask, temperature=temperature, out=out)


def softmax(x: Any, mask: Any, temperature: Any, out: Any, axis: Axes, dtype: Any) -> Checked:
    return _normalized(_formulas.softmax, x, mask, temperature, out, axis, dtype)


def log_softmax(x: Any, mask: Any, temperature: Any, out: Any, axis: Axes, dtype: Any) -> Checked:
    return _normalized(_formulas.log_softmax, x, mask, temperature, out, axis, dtype)


def logsumexp(x: Any, mask: Any, axis: Axes, keepdims: bool, dtype: Any) -> Checked:
    given = Operands("x", x, axis, dtype)
    x, mask, peak = given.logits(mask)
    offset = {} if peak is None else {"offset": peak}
    return given.checked(_formulas.logsumexp, keepdims, x=x, mask=mask, **offset)


def cross_entropy(
    x: Any, target: Any, mask: Any, ignore_index: Any, axis: Axes, dtype: Any
) -> Checked:
    given = Operands("x", x, axis, dtype)
    has_labels, target, ignore = given.target(target, ignore_index)
    x, mask, _ = given.logits(mask)
    formula, name = (
        (_formulas.label_loss, "label") if has_labels else (_formulas.soft_loss, "target")
    )
    return given.checked(formula, False, x=x, **{name: target}, mask=mask, ignore=ignore)


def _normalized_backward(
    formula: Formula,
    dead: float,
    y: Any,
    grad: Any,
    temperature: Any,
    out: Any,
    axis: Axes,
    dtype: Any,
) -> Checked:
    given = Operands("y", y, axis, dtype)
    grad, temperature = given.full_grad(grad), given.temperature(temperature)
    return given.checked(
        formula, y=given.output(dead), grad=grad, temperature=temperature, out=given.out(out)
    )


def softmax_backward(
    y: Any, grad: Any, temperature: Any, out: Any, axis: Axes, dtype: Any
) -> Checked:
    return _normalized_backward(
        _formulas.softmax_backward, 0, y, grad, temperature, out, axis, dtype
    )


def log_softmax_backward(
    y: Any, grad: Any, temperature: Any, out: Any, axis: Axes, dtype: Any
) -> Checked:
    return _normalized_backward(
        _formulas.log_softmax_backward, -inf, y, grad, temperature, out, axis, dtype
    )


def logsumexp_backward(
    x: Any, grad: Any, mask: Any, axis: Axes, keepdims: bool, dtype: Any
) -> Checked:
    given = Operands("x", x, axis, dtype)
    grad = given.slice_grad(grad, keepdims)
    x, mask, _ = given.logits(mask)
    return given.checked(_formulas.logsumexp_backward, x=x, grad=grad, mask=mask)


def cross_entropy_backward(
    x: Any, grad: Any, target: Any, mask: Any, ignore_index: Any, out: Any, axis: Axes, dtype: Any
) -> Checked:
    given = Operands("x", x, axis, dtype)
    has_labels, target, ignore = given.target(target, ignore_index)
    grad, out = given.slice_grad(grad, keepdims=False), given.out(out)
    x, mask, _ = given.logits(mask)
    formula = _formulas.label_loss_backward if has_labels else _formulas.soft_loss_backward
    targets = {"label" if has_labels else "target": target}
    return given.checked(
        formula, True, x=x, grad=grad, **targets, mask=mask, ignore=ignore, out=out
    )


def softmax_jacobian(y: Any, axis: Axes) -> Checked:
    given = Operands("y", y, axis, None)
    if not given.shape:
        raise ValueError("softmax_jacobian needs y with at least one axis, not a 0-d array")
    shape = (*given.shape, given.shape[-1])
    if all(isinstance(size, int) for size in shape) and prod(shape) > _MAX_JACOBIAN_ENTRIES:
        raise ValueError(
            f"the Jacobian would have shape {shape}, more than 2^31 entries; "
            "softmax_backward multiplies by it without building it"
        )
    return given.checked(_formulas.softmax_jacobian, y=given.output(0))._replace(restore=None)
