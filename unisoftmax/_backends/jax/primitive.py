"""One JAX primitive for every task. Its derivatives and its batches are the same primitive."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from ..._graph import derivatives
from ..._graph.task import Task
from ..._kernels import Unavailable
from ..._types import Array
from . import kernels
from .evaluator import EVALUATOR

_primitive = Primitive(__name__.partition("._backends")[0])
_primitive.multiple_results = True


def bind(task: Task, operands: Sequence[Array], fuses: bool) -> Sequence[Array]:
    pairs = zip(task.inputs, operands, strict=True)
    arrays = [jnp.asarray(v, port.read_as) if port.kind == "number" else v for port, v in pairs]
    # In `shard_map`, gradients are summed over the devices that an operand is the same on, here.
    varying = frozenset().union(*map(_varying_axes, arrays))
    arrays = [_varied(array, varying - _varying_axes(array)) for array in arrays]
    return list(_primitive.bind(*arrays, task=task, fuses=fuses))


def _varying_axes(array: Array) -> frozenset[Any]:
    kind = jax.typeof(array)
    return frozenset(kind.mat.varying if hasattr(kind, "mat") else kind.vma)


def _varied(array: Array, axes: frozenset[Any]) -> Array:
    if not axes:
        return array
    if hasattr(jax.lax, "pcast"):
        return jax.lax.pcast(array, tuple(axes), to="varying")
    return jax.lax.pvary(array, tuple(axes))


def _sharded_as(array: Array, kind: Any) -> Array:
    """On an explicit mesh, a derivative must be sharded as the value that it belongs to."""
    is_same = jax.typeof(array).sharding.spec == kind.sharding.spec
    return array if is_same else jax.sharding.reshard(array, kind.sharding)


def _evaluate(*operands: Array, task: Task, fuses: bool) -> Sequence[Array]:
    return EVALUATOR.run(task, *operands)


def _lower_for_cpu(ctx: Any, *operands: Any, task: Task, fuses: bool) -> Any:
    # Only now is it known whether the program is to be exported, or spans devices.
    context = ctx.module_context
    if fuses and not context.lowering_parameters.for_export and _is_local(context.axis_context):
        with suppress(Unavailable):
            call = kernels.custom_call(task, [kind.shape for kind in ctx.avals_in])
            return kernels.lower(call, task, ctx, *operands)
    return _lower_formula(ctx, *operands, task=task, fuses=fuses)


def _is_local(axes: Any) -> bool:
    """Whether each array lies whole on a device. Otherwise a custom call would gather it."""
    if hasattr(axes, "manual_axes"):  # In `shard_map`.
        return all(size == 1 or name in axes.manual_axes for name, size in axes.mesh.shape.items())
    return getattr(axes, "num_devices", 0) == 1


def _result_types(*kinds: Any, task: Task, fuses: bool) -> Sequence[Any]:
    return list(jax.make_jaxpr(partial(EVALUATOR.run, task))(*kinds).out_avals)


def _jvp(
    operands: Sequence[Array], tangents: Sequence[Array], task: Task, fuses: bool
) -> tuple[Any, Any]:
    results = bind(task, operands, fuses)
    moving = tuple(i for i in derivatives.float_inputs(task) if type(tangents[i]) is not ad.Zero)
    if not moving:
        return results, [ad.Zero(jax.typeof(result)) for result in results]
    step = derivatives.tangent(task, moving)
    moved = bind(step.task, step.pick([*operands, *results, *tangents]), fuses)
    return results, list(map(_sharded_as, moved, map(jax.typeof, results)))


def _transpose(grads: Sequence[Array], *operands: Array, task: Task, fuses: bool) -> list[Array]:
    """The backward of a task that is linear in the wanted operands, and so needs none of them."""
    wanted = tuple(i for i, value in enumerate(operands) if ad.is_undefined_primal(value))
    saved = dict(enumerate(operands))
    if not derivatives.is_linear(task, wanted):
        raise NotImplementedError(f"{task} is not linear, so it cannot be transposed")
    for i in {*wanted} & {*derivatives.to_save(task, wanted, False)}:  # Only for their shapes.
        saved[i] = ad.zeros_like_aval(operands[i].aval)
    arrived = [None if type(grad) is ad.Zero else grad for grad in grads]
    found = derivatives.gradients(
        partial(bind, fuses=fuses), task, wanted, saved, arrived, has_results=False
    )
    return [
        _sharded_as(found[i], value.aval) if i in found else None
        for i, value in enumerate(operands)
    ]


def _batched(
    operands: Sequence[Array], dims: Sequence[Any], task: Task, fuses: bool
) -> tuple[Any, Any]:
    moved = [v if d is None else jnp.moveaxis(v, d, 0) for v, d in zip(operands, dims, strict=True)]
    return bind(task.batched([d is not None for d in dims]), moved, fuses), [0] * len(task.outputs)


_lower_formula = mlir.lower_fun(_evaluate)
_primitive.def_impl(_evaluate)
_primitive.def_abstract_eval(_result_types)
ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transpose
batching.primitive_batchers[_primitive] = _batched
mlir.register_lowering(_primitive, _lower_formula)
mlir.register_lowering(_primitive, _lower_for_cpu, platform="cpu")
