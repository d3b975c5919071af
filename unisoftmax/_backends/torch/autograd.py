"""PyTorch's ways to differentiate a task. Each runs the tasks of `_graph/derivatives.py`.

`torch.library.custom_op` is not among them: it silently gives zero derivatives in forward mode.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import torch

from ..._graph import derivatives
from ..._graph.derivatives import Places, Run
from ..._graph.task import Task
from ..._switch import switch_off
from ..._types import Array
from .gate import is_plain

# A recorded program keeps this many of our derivatives. Each more would triple its operations.
_RECORDED_ORDER = 2


class Rule(NamedTuple):
    task: Task
    forward: Callable[..., Sequence[Array]]  # It records nothing. Summaries may follow its results.
    run: Run  # For the derivatives, which may be differentiated in their turn.
    is_portable: bool


class Call(torch.autograd.Function):
    """In the old style, since `setup_context` costs 11 microseconds a call."""

    @staticmethod
    def forward(ctx: Any, rule: Rule, wanted: Places, saves: Places, *operands: Array) -> Any:
        given, count = tuple(rule.forward(*operands)), len(rule.task.outputs)
        # Not among the saved tensors, which a checkpoint counts, and may compute on another path.
        results, ctx.summaries = given[:count], given[count:]
        _save(ctx, rule, wanted, saves, (*operands, *results))
        return results

    @staticmethod
    def backward(ctx: Any, *grads: Array) -> tuple[Array, ...]:
        summaries = () if torch.is_grad_enabled() or not is_plain() else ctx.summaries
        return None, None, None, *_gradients(ctx, grads, summaries)


class TransformedCall(torch.autograd.Function):
    """For `torch.func` and forward mode.

    Each rule is one more call and nothing else, since outer levels of forward mode would not see a
    plain operation in `jvp`.
    """

    @staticmethod
    def forward(rule: Callable[[], Rule], *operands: Array) -> Any:
        return tuple(rule().forward(*operands))

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], results: Sequence[Array]) -> None:
        rule, values = inputs[0](), (*inputs[1:], *results)
        wanted = tuple(i for i, needs in enumerate(ctx.needs_input_grad[1:]) if needs)
        _save(ctx, rule, wanted, derivatives.to_save(rule.task, wanted), values)
        ctx.set_materialize_grads(False)
        ctx.save_for_forward(*(v if isinstance(v, torch.Tensor) else None for v in values))
        ctx.every_number = [None if isinstance(v, torch.Tensor) else v for v in values]

    @staticmethod
    def backward(ctx: Any, *grads: Array) -> tuple[Array, ...]:
        return None, *_gradients(ctx, grads)

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Array) -> tuple[Array, ...]:
        rule, task = ctx.ours[0], ctx.ours[0].task
        moving = tuple(i for i in derivatives.float_inputs(task) if tangents[i] is not None)
        pairs = zip(ctx.saved_tensors, ctx.every_number, strict=True)
        values = [number if tensor is None else tensor for tensor, number in pairs]
        step = derivatives.tangent(task, moving)
        return tuple(rule.run(step.task, step.pick([*values, *tangents])))

    @staticmethod
    def vmap(_: Any, dims: Sequence[Any], rule: Callable[[], Rule], *operands: Array) -> Any:
        task, dims = rule().task, dims[1:]
        moved = [v if d is None else v.movedim(d, 0) for v, d in zip(operands, dims, strict=True)]
        results = rule().run(task.batched([d is not None for d in dims]), moved)
        return tuple(results), (0,) * len(results)


def without_views(run: Callable[..., Sequence[Array]], *operands: Array) -> list[Array]:
    """A subclass makes every result a view, and a Function's view may not be changed in place."""
    return [result if result._base is None else result.clone() for result in run(*operands)]


def recorded(
    evaluate: Callable[[Task], Callable[..., Sequence[Array]]], task: Task, *operands: Array
) -> Sequence[Array]:
    """In PyTorch's operations alone, yet with our derivatives; see `derivatives.taylor`."""
    is_tensor = [isinstance(value, torch.Tensor) for value in operands]
    moving = tuple(i for i in derivatives.float_inputs(task) if is_tensor[i])
    fixed = [v.detach() if tensor else v for v, tensor in zip(operands, is_tensor, strict=True)]
    steps = [
        derivatives.zero_step(torch, operands[i], torch.detach, _RECORDED_ORDER) for i in moving
    ]
    return evaluate(derivatives.taylor(task, moving, _RECORDED_ORDER))(*fixed, *steps)


def _save(ctx: Any, rule: Rule, wanted: Places, saves: Places, values: Sequence[Array]) -> None:
    numbers = {place: values[place] for place in saves if type(values[place]) in (int, float)}
    ctx.ours = rule, wanted, saves, numbers
    ctx.save_for_backward(*[None if place in numbers else values[place] for place in saves])
    if len(rule.task.outputs) > 1:
        ctx.set_materialize_grads(False)


def _gradients(
    ctx: Any, grads: Sequence[Array], summaries: Sequence[Array] = ()
) -> Iterable[Array]:
    rule, wanted, saves, numbers = ctx.ours
    saved = dict(zip(saves, ctx.saved_tensors, strict=True)) | numbers
    # It may run on another thread, or after `portable()` has ended: it follows its forward.
    gradients = switch_off()(derivatives.gradients) if rule.is_portable else derivatives.gradients
    found = gradients(rule.run, rule.task, wanted, saved, grads, summaries=summaries)
    return map(found.get, range(len(rule.task.inputs)))
