"""Which backward formulas give a function's gradients, for frameworks that take a custom rule."""

from collections.abc import Callable, Collection, Sequence

from . import _formulas
from ._task import Task
from ._types import Array, Formula

_FROM_RESULT: dict[Formula, Formula] = {
    _formulas.softmax: _formulas.softmax_backward,
    _formulas.log_softmax: _formulas.log_softmax_backward,
}
_FROM_INPUT: dict[Formula, Formula] = {
    _formulas.logsumexp: _formulas.logsumexp_backward,
    _formulas.label_loss: _formulas.label_loss_backward,
    _formulas.soft_loss: _formulas.soft_loss_backward,
}


def has_rule(task: Task) -> bool:
    return task.formula in _FROM_RESULT or task.formula in _FROM_INPUT


def to_save(
    task: Task, operands: dict[str, Array], result: Array, wanted: Collection[str]
) -> dict[str, Array]:
    """What `gradients` needs: one full-size array, unless the temperature or target is learned."""
    if task.formula in _FROM_INPUT:
        return {name: value for name, value in operands.items() if name != "offset"}
    names = ("temperature", "x", "mask") if "temperature" in wanted else ("temperature",)
    return {"y": result, **{name: operands[name] for name in names if name in operands}}


def gradients(
    run: Callable[[Task, Sequence[Array]], Array],
    task: Task,
    saved: dict[str, Array],
    grad: Array,
    wanted: dict[str, str],
) -> dict[str, Array]:
    """`wanted` gives each operand's type. The temperature's gradient has one value a slice."""
    squeezed = task.squeezed if task.keepdims else (*task.squeezed, "grad")

    def apply(formula: Formula, result: str, *names: str, **more: Array) -> Array:
        operands = {**{name: saved[name] for name in names if name in saved}, **more}
        step = Task(formula, tuple(operands), task.axes, task.work, result, True, squeezed)
        return run(step, tuple(operands.values()))

    found = {}
    if task.formula in _FROM_INPUT:
        if "x" in wanted:
            found["x"] = apply(_FROM_INPUT[task.formula], wanted["x"], *saved, grad=grad)
        if "target" in wanted:
            found["target"] = apply(
                _formulas.target_backward, wanted["target"], "x", "mask", grad=grad
            )
        return found
    x_type = task.work if "temperature" in wanted else wanted["x"]
    found["x"] = apply(_FROM_RESULT[task.formula], x_type, "y", "temperature", grad=grad)
    if "temperature" in wanted:
        peak = apply(_formulas.slice_peak, task.work, "x", "mask")
        names = ("x", "temperature", "mask")
        found["temperature"] = apply(
            _formulas.temperature_backward, task.work, *names, x_grad=found["x"], peak=peak
        )
    return {name: found[name] for name in wanted}
