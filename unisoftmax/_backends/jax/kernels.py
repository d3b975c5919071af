"""A task as a custom call of the generated CPU kernel."""

import hashlib
from collections.abc import Sequence
from functools import cache, partial
from math import prod
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import mlir

from ..._graph.task import Task, shape_of
from ..._kernels import Request, Unavailable, building, cpu
from ..._kernels.layout import arrange, dense_strides, over_all_axes
from ..._types import ITEMSIZE
from .. import cores

_TARGET = __name__.partition("._backends")[0]  # A vendored copy gets its own.
# XLA's threads are slower to wake than ours, and the next step wants the result in its own cache.
_ENTRIES_PER_THREAD = 2**16


class CustomCall(NamedTuple):
    key: int
    description: str


def custom_call(task: Task, shapes: Sequence[Sequence[Any]]) -> CustomCall:
    """Raises `Unavailable` where the formula is to run instead."""
    sizes = tuple(task.shape(shapes))
    if not all(isinstance(size, int) for size in sizes):
        raise Unavailable("the shape is symbolic")
    if 0 in sizes:
        raise Unavailable("the array is empty")
    return _prepared(
        task.as_text(), sizes, min(cores.usable(), max(1, prod(sizes) // _ENTRIES_PER_THREAD))
    )


def lower(call: CustomCall, task: Task, ctx: Any, *operands: Any) -> Any:
    kinds, passed = list(ctx.avals_in), list(operands)
    for i, port in enumerate(task.inputs):
        if port.kind == "number":  # Kernels take numbers in 64 bits.
            kinds[i] = kinds[i].update(dtype=np.dtype(port.dtype))
            scalar = mlir.ir.RankedTensorType.get((), mlir.dtype_to_ir_type(kinds[i].dtype))
            passed[i] = stablehlo.convert(scalar, operands[i])
    rule = jax.ffi.ffi_lowering(_TARGET)
    return rule(ctx.replace(avals_in=kinds), *passed, job=np.int64(call.key))


@cache
def _prepared(text: str, sizes: tuple[int, ...], threads: int) -> CustomCall:
    task = Task.from_text(text)
    ports = (*task.inputs, *task.outputs)
    shapes = [shape_of(port.axes, sizes) for port in ports]
    strides = [
        over_all_axes(port.axes, dense_strides(shape, range(len(shape))), sizes)
        for port, shape in zip(ports, shapes, strict=True)
    ]
    if (layout := arrange(sizes, task.axes, strides)) is None:
        raise Unavailable("the slice's axes do not lie together")
    digest = hashlib.sha256(f"{text} {sizes}".encode()).digest()
    key = int.from_bytes(digest[:8]) >> 1
    nbytes = [prod(shape) * ITEMSIZE[port.dtype] for port, shape in zip(ports, shapes, strict=True)]
    handler, description = cpu.xla_job(Request.of(task, layout), threads, key, nbytes)
    register = partial(jax.ffi.register_ffi_target, _TARGET, jax.ffi.pycapsule(handler), "cpu")
    building.once(_TARGET, "registering the kernels with XLA", register)
    return CustomCall(key, description)
