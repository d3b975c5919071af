"""A call as one node of a compiled graph, which the compiler's back end then traces through.

Traced by Dynamo itself, an autograd.Function loses its double backward and trips a
DeprecationWarning. Importing this module imports Dynamo, so it waits until something is compiled.
"""

import json
from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from .. import _formulas, _gradients
from .._graph.nodes import outline
from .._shapes import kept_shape, without_axes
from .._task import Task
from .._types import Array
from . import backend_of
from .torch_autograd import with_rule

# An operator's call costs some tens of microseconds, which fewer entries do not win back.
_FEWEST_ENTRIES = 2**16


def is_worth_a_call(first: Array) -> bool:
    return not statically_known_true(first.numel() < _FEWEST_ENTRIES)


def in_graph(task: Task, takes_kernels: bool, *operands: Array) -> Array:
    def as_tensor(value: Array) -> Array:
        if not isinstance(value, int | float):
            return value
        # A number that changes between calls is a symbol, and stays one only through arithmetic.
        dtype = torch.int64 if isinstance(value, int) else getattr(torch, task.work)
        return torch.ones((), dtype=dtype, device=operands[0].device) * value

    fields = (task.formula.__name__, *task[1:])
    return _node(fields, takes_kernels, *[as_tensor(value) for value in operands])


@torch.compiler.allow_in_graph
def _node(fields: tuple[Any, ...], takes_kernels: bool, *operands: Array) -> Array:
    backend, task = backend_of(operands[0]), _task(*fields)
    forward = backend.portable(task, "compiled")
    if takes_kernels:
        forward = forward._replace(run=lambda *values: _run_kernel(task, values))
    if _gradients.has_rule(task):
        forward = with_rule(
            backend, task, forward, operands, _run_kernel if takes_kernels else None
        )
    return forward.run(*operands)


def _run_kernel(task: Task, operands: Sequence[Array]) -> Array:
    if torch.is_grad_enabled() and any(v is not None and v.requires_grad for v in operands):
        return backend_of(operands[0]).run(task, operands)  # A double backward needs the formula.
    return _kernel(json.dumps((task.formula.__name__, *task[1:])), *operands)


def _launch(task: str, *operands: Array) -> Array:
    step, first = _decoded(task), operands[0]
    operands += (None,) * (len(step.names) - len(operands))  # Trailing defaults are not passed.
    with torch.no_grad():
        result = backend_of(first).run(step, operands)
    # The compiler was promised strides, which for a view need not be ours.
    promised = (
        _promised(task, first.to("meta"), *operands[1:]) if not first.is_contiguous() else None
    )
    if promised is None or promised.stride() == result.stride():
        return result
    return torch.empty_like(promised, device=first.device).copy_(result)


def _promised(task: str, *operands: Array) -> Array:
    step, first = _decoded(task), operands[0]
    types = {
        name: backend_of(v).type_name(v)
        for name, v in zip(step.names, operands, strict=False)
        if name
    }
    _, is_per_slice = outline(step.formula, types, step.work)
    dtype = getattr(torch, step.result)
    if not is_per_slice:
        return torch.empty_like(first, dtype=dtype)
    shape = (kept_shape if step.keepdims else without_axes)(first.shape, step.axes)
    return first.new_empty(shape, dtype=dtype)


@cache
def _decoded(task: str) -> Task:
    formula, *fields = json.loads(task)
    return _task(formula, *(tuple(field) if isinstance(field, list) else field for field in fields))


def _task(formula: str, *fields: Any) -> Task:
    return Task(getattr(_formulas, formula), *fields)


# The operator has no derivative of its own, and is used only where none is taken through it.
_SPACE = __name__.replace(".", "_")  # A vendored copy gets its own.
_OTHERS = ", ".join(f"Tensor? operand{i}=None" for i in range(5))
torch.library.define(f"{_SPACE}::kernel", f"(str task, Tensor first, {_OTHERS}) -> Tensor")
torch.library.impl(f"{_SPACE}::kernel", "cpu", _launch)
torch.library.register_fake(f"{_SPACE}::kernel", _promised)
_kernel = getattr(torch.ops, _SPACE).kernel.default
