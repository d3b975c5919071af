"""JAX arrays: XLA compiles the formula, and derivatives come from the backward formulas."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero

from .. import _formulas, _gradients
from .._shapes import kept_shape
from .._task import Runner, Task
from .._types import Array
from .along import ArrayAlong
from .base import Backend, plain_signature


class _Along(ArrayAlong):
    def detach(self, values: Array) -> Array:
        return jax.lax.stop_gradient(values)

    def sum(self, values: Array, /) -> Array:
        if values.dtype == jnp.float64:
            return self.split_sum(values)
        if jax.default_backend() not in ("cpu", "gpu"):  # Others have no fast float64.
            return self.native_sum(values)
        with jax.enable_x64():  # For this one sum: as fast as in float32, and nothing is reshaped.
            return self.widened_sum(values)


class _LinearAlong(_Along):
    """For sums that JAX transposes, which rounding to a grid would prevent. XLA sums in a tree."""

    def split_sum(self, values: Array) -> Array:
        return self.native_sum(values)


class _NanKeepingAlong(_Along):
    """XLA's maximum drops NaN on long rows. Only logsumexp has no sum to bring it back."""

    def max(self, values: Array, /) -> Array:
        holds_nan = jnp.isnan(values).any(self.axes, keepdims=True)
        return jnp.where(holds_nan, jnp.nan, super().max(values))


class Jax(Backend):
    def device(self, array: Array) -> Any:
        return None  # JAX places operands itself, and a tracer has no device.

    def name_of(self, dtype: Any) -> str:
        is_numpy = isinstance(dtype, np.dtype | str | type)
        return np.dtype(dtype).name if is_numpy else str(dtype)

    def offers(self, name: str, array: Array) -> bool:
        return name != "float64" or self.default_float(array) == name

    def default_float(self, array: Array) -> str:
        return str(jax.dtypes.canonicalize_dtype(np.float64))

    def widest_integer(self, array: Array) -> str:
        return str(jax.dtypes.canonicalize_dtype(np.int64))

    def along(self, array: Array, axes: tuple[int, ...]) -> ArrayAlong:
        return _Along(jnp, array.shape, axes)

    @contextmanager
    def quiet(self) -> Iterator[None]:
        """The formulas broadcast on purpose, and hold NaN as a constant."""
        with jax.numpy_rank_promotion("allow"), jax.debug_nans(False):
            yield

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


def _evaluate(along: type[_Along], task: Task, operands: Sequence[Array]) -> Array:
    def formula(xp: Any, usual: _Along, **named: Array) -> Array:
        return task.formula(xp, along(xp, usual.shape, usual.axes), **named)

    return JAX.evaluate(task._replace(formula=formula), *operands)


def _backward_step(task: Task, operands: Sequence[Array]) -> Array:
    sums_grad = "x" not in task.names or "x_grad" in task.names
    return _evaluate(_LinearAlong if sums_grad else _Along, task, operands)


@cache
def _compiled(task: Task) -> Callable[..., Array]:
    def formula(*operands: Array) -> Array:
        keeps_nan = task.formula is _formulas.logsumexp
        return _evaluate(_NanKeepingAlong if keeps_nan else _Along, task, operands)

    if _gradients.has_rule(task):
        ruled = jax.custom_jvp(formula)
        ruled.defjvp(partial(_tangent, task, ruled), symbolic_zeros=True)
    else:
        ruled = formula

    def unisoftmax(*operands: Array) -> Array:
        used: list[Array] = [
            value if name else None for name, value in zip(task.names, operands, strict=True)
        ]
        if "temperature" in task.names:
            # One temperature a slice, as its gradient has; JAX sums that back itself.
            i = task.names.index("temperature")
            used[i] = jnp.broadcast_to(used[i], kept_shape(used[0].shape, task.axes))
        return ruled(*used)

    jitted: Callable[..., Array] = jax.jit(unisoftmax)
    return jitted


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
        found = _gradients.gradients(_backward_step, task, saved, grad, wanted)
        return {name: JAX.cast(value, wanted[name]) for name, value in found.items()}

    return result, jax.linear_transpose(backward, result)(moving)[0]
