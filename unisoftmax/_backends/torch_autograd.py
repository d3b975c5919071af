"""Autograd's backward through our backward formulas.

The old style of Function is deliberate: `setup_context` costs 11 microseconds a call, and
`torch.library.custom_op` silently gives zero derivatives in forward mode.
"""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import torch

from .. import _gradients
from .._switch import portable, switched_off
from .._task import Runner, Task
from .._types import Array
from .base import Backend

Step = Callable[[Task, Sequence[Array]], Array]


class _Rule(NamedTuple):
    """All that can be worked out once for the calls of one signature."""

    task: Task
    run: Callable[..., Array]
    run_step: Step
    wanted: dict[str, str]
    # What the backward needs, as places among the operands; the result's is -1.
    tensors: dict[str, int]
    numbers: dict[str, int]
    is_portable: bool


def with_rule(
    backend: Backend,
    task: Task,
    runner: Runner,
    operands: Sequence[Array],
    run_step: Step | None = None,
) -> Runner:
    """`run_step` runs each formula of the backward; by default, as any call would."""
    given = {name: v for name, v in task.named(operands).items() if isinstance(v, torch.Tensor)}
    wanted = {name: backend.type_name(v) for name, v in given.items() if v.requires_grad}
    places = _gradients.to_save(task, task.named(range(len(operands))), -1, wanted)
    tensors = {name: i for name, i in places.items() if i < 0 or name in given}
    numbers = {name: i for name, i in places.items() if name not in tensors}
    rule = _Rule(
        task,
        runner.run,
        run_step or backend.run,
        wanted,
        tensors,
        numbers,
        bool(switched_off.get()),
    )
    return runner._replace(run=partial(Softmax.apply, rule))


class Softmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rule: _Rule, *operands: Array) -> Array:
        values = (*operands, rule.run(*operands))
        ctx.rule, ctx.numbers = rule, {name: values[i] for name, i in rule.numbers.items()}
        ctx.save_for_backward(*[values[i] for i in rule.tensors.values()])
        return values[-1]

    @staticmethod
    def backward(ctx: Any, grad: Array) -> tuple[Array, ...]:
        rule = ctx.rule
        saved = dict(zip(rule.tensors, ctx.saved_tensors, strict=True), **ctx.numbers)
        # It may run on another thread, or after `portable()` has ended: it follows its forward.
        with portable() if rule.is_portable else nullcontext():
            found = _gradients.gradients(rule.run_step, rule.task, saved, grad, rule.wanted)
        if "temperature" in found:
            found["temperature"] = found["temperature"].sum_to_size(saved["temperature"].shape)
        return None, *map(found.get, rule.task.names)
