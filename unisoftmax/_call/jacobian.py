"""The two tasks of the Jacobian, whose result has an axis that its operand lacks."""

from collections.abc import Sequence
from math import prod
from typing import Any

from .._backends.base import Backend
from .._backends.lookup import backend_of
from .._functions.jacobian import diagonal, matrix
from .._graph.task import Task
from .._loading import is_dynamo_tracing
from .._types import Array
from . import containers, fx
from .checked import CheckedCall
from .signatures import public_call

_MOST_ENTRIES = 2**31


def jacobian(y: Any) -> Array:
    if is_dynamo_tracing():
        from .compiled import unary_in_graph

        return unary_in_graph(_on, jacobian, y)
    if tracer := fx.tracer_of([y]):
        return tracer.create_proxy("call_function", *public_call(diagonal, [y], -1, None, False))
    y = containers.plain("y", y)  # Two axes of the result would have one name.
    return _on(backend_of(y), y)


def last_step(backend: Backend, y: Any) -> tuple[Task, Sequence[Array]]:
    call = CheckedCall(backend, diagonal, [y], -1)
    if not call.shape:
        raise ValueError("softmax_jacobian needs y with at least one axis, not a 0-d array")
    shape = (*call.shape, call.shape[-1])
    if all(isinstance(size, int) for size in shape) and prod(shape) > _MOST_ENTRIES:
        raise ValueError(
            f"the Jacobian would have shape {shape}, more than 2^31 entries; "
            "softmax_backward multiplies by it without building it"
        )
    first, (y_port,), (y,) = call.task, call.task.inputs, call.operands
    in_work = first.port("diagonal", "full", first.types.work)
    per_row = backend.run(first._replace(outputs=(in_work, in_work)), [y])

    i, j = first.rank - 1, first.rank
    rows = (port._replace(kind="slice") for port in (y_port, in_work, in_work))
    inputs = (y_port._replace(axes=(*range(i), j)), *rows)
    result = first.outputs[0]._replace(axes=tuple(range(j + 1)))
    task = Task("softmax_jacobian", matrix, inputs, (result,), j + 1, (j,), first.types)
    return task, (y, y, *per_row)


def _on(backend: Backend, y: Any) -> Array:
    return backend.run(*last_step(backend, y))[0]


jacobian.autograph_info__ = None  # type: ignore[attr-defined]
