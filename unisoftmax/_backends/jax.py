"""JAX arrays: XLA compiles the formula, and derivatives come from the backward formulas."""

from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero

from .. import _gradients
from .._task import Runner, Task, kept_shape
from .._types import Array
from .along import ArrayAlong
from .base import Backend, plain_signature


class _Along(ArrayAlong):
    def detach(self, values: Array) -> Array:
        return jax.lax.stop_gradient(values)


class Jax(Backend):
    def device(self, array: Array) -> Any:
        return None  # JAX places operands itself, and a tracer has no device.

    def name_of(self, dtype: Any) -> str:
        is_numpy = isinstance(dtype, np.dtype | str | type)
        return np.dtype(dtype).name if is_numpy else str(dtype)

    def offers(self, name: str, array: Array) -> bool:
        return name != "float64" or self.default_float(array) == name

    def default_float(self, array: Array) -> str:
        return jax.dtypes.canonicalize_dtype(np.float64).name

    def widest_integer(self, array: Array) -> str:
        return jax.dtypes.canonicalize_dtype(np.int64).name

    def along(self, array: Array, axes: tuple[int, ...]) -> ArrayAlong:
        return _Along(jnp, array.shape, axes)

    def signature(self, operands: Sequence[Any]) -> Hashable:
        return tuple(
            (jax.Array, value.shape, value.dtype)
            if isinstance(value, jax.Array)
            else plain_signature(value)
            for value in operands
        )

    def prepare(self, task: Task, operands: Sequence[Array]) -> Runner:
        return Runner(_compiled(task), False, "jax.jit compiles the formula")


JAX = Jax("JAX", jnp)


@cache
def _compiled(task: Task) -> Callable[..., Array]:
    def formula(*operands: Array) -> Array:
        return JAX.evaluate(task, *operands)

    if _gradients.has_rule(task):
        ruled = jax.custom_jvp(formula)
        ruled.defjvp(partial(_tangent, task, ruled), symbolic_zeros=True)
    else:
        ruled = formula  # type: ignore[assignment]

    def unisoftmax(*operands: Array) -> Array:
        used = [value if name else None for name, value in zip(task.names, operands, strict=True)]
        if "temperature" in task.names:
            # One temperature a slice, as its gradient has; JAX sums that back itself.
            i = task.names.index("temperature")
            used[i] = jnp.broadcast_to(used[i], kept_shape(used[0].shape, task.axes))
        return ruled(*used)

    return jax.jit(unisoftmax)


def _tangent(
    task: Task, function: Callable[..., Array], operands: Sequence[Array], tangents: Sequence[Array]
) -> tuple[Array, Array]:
    """The transpose of the backward. Reverse mode transposes it again, and so runs the backward."""
    result, named = function(*operands), task.named(operands)
    moving = {
        name: tangent
        for name, tangent in task.named(tangents).items()
        if not isinstance(tangent, SymbolicZero) and tangent.dtype != jax.dtypes.float0
    }
    wanted = {name: JAX.type_name(named[name]) for name in moving}
    saved = _gradients.to_save(task, named, result, wanted)

    def backward(grad: Array) -> dict[str, Array]:
        found = _gradients.gradients(
            lambda step, values: JAX.evaluate(step, *values), task, saved, grad, wanted
        )
        return {name: JAX.cast(value, wanted[name]) for name, value in found.items()}

    return result, jax.linear_transpose(backward, result)(moving)[0]
