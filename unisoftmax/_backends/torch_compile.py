"""Our autograd.Function as one node of a compiled graph, which the back end then traces through.

Traced by Dynamo itself, a Function loses its double backward and trips a DeprecationWarning.
Importing this module imports Dynamo, so it waits until something is being compiled.
"""

from typing import Any

import torch

from .. import _formulas, _gradients
from .._task import Task
from .._types import Array
from . import backend_of
from .torch_autograd import with_rule


def in_graph(task: Task, *operands: Array) -> Array:
    # A number that changes between calls becomes a symbol, and stays one only through arithmetic.
    one = torch.ones((), dtype=getattr(torch, task.work), device=operands[0].device)
    used = [one * value if isinstance(value, float) else value for value in operands]
    return _node(task.formula.__name__, tuple(task[1:]), *used)


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _node(formula: str, fields: tuple[Any, ...], *operands: Array) -> Array:
    backend, task = backend_of(operands[0]), Task(getattr(_formulas, formula), *fields)
    runner = backend.portable(task, "compiled")
    if _gradients.has_rule(task):
        runner = with_rule(backend, task, runner, operands)
    return runner.run(*operands)
