"""Autograd's backward through our backward formulas.

The old style of Function is deliberate: `setup_context` costs 11 microseconds a call, and
`torch.library.custom_op` silently gives zero derivatives in forward mode.
"""

from contextlib import nullcontext
from typing import Any

import torch

from .. import _gradients
from .._switch import portable, switched_off
from .._task import Runner, Task
from .._types import Array
from .base import Backend


def with_rule(backend: Backend, task: Task, runner: Runner, *operands: Array) -> Array:
    return Softmax.apply((backend, task, runner), *operands)  # type: ignore[no-untyped-call]


class Softmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, how: tuple[Backend, Task, Runner], *operands: Array) -> Array:
        backend, task, runner = ctx.how = how
        result, named = runner.run(*operands), task.named(operands)
        ctx.wanted = {
            name: backend.type_name(value)
            for name, value in named.items()
            if isinstance(value, torch.Tensor) and value.requires_grad
        }
        ctx.was_portable = switched_off.get()
        saved = _gradients.to_save(task, named, result, ctx.wanted)
        ctx.numbers = {
            name: value for name, value in saved.items() if not isinstance(value, torch.Tensor)
        }
        ctx.tensors = [name for name in saved if name not in ctx.numbers]
        ctx.save_for_backward(*[saved[name] for name in ctx.tensors])
        return result

    @staticmethod
    def backward(ctx: Any, grad: Array) -> tuple[Array, ...]:
        backend, task, _ = ctx.how
        saved = {**dict(zip(ctx.tensors, ctx.saved_tensors, strict=True)), **ctx.numbers}
        # It may run on another thread, or after `portable()` has ended: it follows its forward.
        with portable() if ctx.was_portable else nullcontext():
            found = _gradients.gradients(backend.run, task, saved, grad, ctx.wanted)
        if "temperature" in found:
            found["temperature"] = found["temperature"].sum_to_size(saved["temperature"].shape)
        return None, *[found.get(name) for name in task.names]
