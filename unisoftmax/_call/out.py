"""`out=`: what can take a result, and how the result gets there."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from .._backends.base import Runner
from .._backends.strided import Strided
from .._graph.program import Program
from .._graph.task import Task, shape_of
from .._kernels.layout import overlaps_itself
from .._types import Array
from .checked import CheckedCall
from .programs import Prepare


def writing(call: CheckedCall, given: Any) -> tuple[Program, tuple[Array, ...], Prepare]:
    """The call with `out` as one more operand of its main step, and how to prepare that step."""
    backend, program = call.backend, call.program
    if not isinstance(backend, Strided):
        raise TypeError(f"out is not supported for {backend.name} arrays; use the result")
    operands = (*call.operands, _checked(call, backend, given))
    return program.with_operand(len(call.operands)), operands, partial(_writer, backend)


def _writer(backend: Strided, task: Task, arguments: Sequence[Array]) -> Runner:
    """A runner that takes the task's operands, and then `out`."""
    *operands, out = arguments
    arrays = [i for i, port in enumerate(task.inputs) if port.kind != "number"]
    direct = backend.writer(task, operands, out)

    def run(*arguments: Array) -> tuple[Array]:
        out = arguments[-1]
        backend.claim(out)
        if direct and not any(backend.overlaps(arguments[i], out) for i in arrays):
            direct.run(*arguments)
        else:
            backend.assign(out, *backend.run(task, arguments[:-1]))
        return (out,)

    return (direct or backend.runner(task, operands))._replace(run=run)


def _checked(call: CheckedCall, backend: Strided, given: Any) -> Array:
    if len(call.task.outputs) > 1:
        raise TypeError(f"{call.task.name} has several results, so it takes no out")
    if not hasattr(given, "ndim") or isinstance(given, np.generic):
        raise TypeError(f"out must be a {backend.name} array, not {type(given).__name__}")
    out, (result,) = call.beside.own("out", given), call.task.outputs
    if out.shape != (shape := shape_of(result.axes, call.shape)):
        raise ValueError(f"out has shape {out.shape}, but the result has shape {shape}")
    if out.dtype != result.dtype:
        raise TypeError(
            f"out is {out.dtype}, but the result is {result.dtype}; pass dtype to change that"
        )
    if overlaps_itself(out.shape, backend.steps(out.array)):
        raise ValueError("out overlaps itself: several of its entries are one place in memory")
    return out.array
