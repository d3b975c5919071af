"""Every call is one jitted primitive."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, cast

import jax
import numpy as np

from ..._graph.task import Task
from ..._kernels import Unavailable
from ..._switch import switched_off
from ..._types import Array
from ..base import Backend, Runner, number_signature
from . import kernels
from .evaluator import EVALUATOR
from .primitive import bind

# It is part of the key of every jitted function, so that `portable()` has each traced afresh.
_is_portable = jax.make_user_context(False)


class Jax(Backend):
    def device(self, array: Array) -> Any:
        return None  # JAX places operands itself, and a tracer has no device.

    def name_of(self, dtype: Any) -> str:
        is_numpy = isinstance(dtype, np.dtype | str | type)
        return np.dtype(dtype).name if is_numpy else str(dtype)

    def offers(self, dtype: str, array: Array) -> bool:
        return dtype != "float64" or self.default_float(array) == dtype

    def default_float(self, array: Array) -> str:
        return str(jax.dtypes.canonicalize_dtype(np.float64))

    def widest_integer(self, array: Array) -> str:
        return str(jax.dtypes.canonicalize_dtype(np.int64))

    def signature(self, operands: Sequence[Any]) -> Hashable:
        key: tuple[Hashable, ...] = (jax.config.jax_enable_x64,)
        for value in operands:
            if value is None:
                key += (None,)
            elif type(value) is not float and isinstance(value, jax.Array):
                key += (value.shape, value.dtype)
            elif (number := number_signature(value)) is not None:
                key += (number,)
            else:
                return None
        return key

    def prepare(self, task: Task, operands: Sequence[Array]) -> Runner:
        return Runner(_jitted(task, not switched_off()), False, "")

    def explained(self, task: Task, operands: Sequence[Array]) -> Runner:
        """The choice is made when the program is lowered, by the same rules."""
        runner, arrays = self.runner(task, operands), [v for v in operands if hasattr(v, "shape")]
        try:
            if reason := switched_off() or next(filter(None, map(_not_on_one_cpu, arrays)), ""):
                raise Unavailable(reason)
            if jax.config.jax_disable_jit:
                raise Unavailable("jit is disabled")
            reason = kernels.custom_call(task, [np.shape(value) for value in operands]).description
        except Unavailable as error:
            return runner._replace(reason=str(error))
        if any(isinstance(array, jax.core.Tracer) for array in arrays):
            reason += ", unless the program is exported or runs elsewhere than on one CPU device"
        return runner._replace(fused=True, reason=reason)

    def portable_scope(self) -> AbstractContextManager[Any]:
        return cast("AbstractContextManager[Any]", _is_portable(True))


def _not_on_one_cpu(array: Array) -> str:
    if isinstance(array, jax.core.Tracer):
        mesh = jax.typeof(array).sharding.mesh
        is_spread = not mesh.empty and not mesh.are_all_axes_manual and mesh.size > 1
        platform = jax.default_backend()
    else:
        is_spread, platform = len(array.devices()) > 1, next(iter(array.devices())).platform
    if platform != "cpu":
        return f"XLA compiles the formula for the {platform}"
    return "XLA compiles the formula for a program on several devices" if is_spread else ""


@cache
def _jitted(task: Task, fuses: bool) -> Callable[..., Sequence[Array]]:
    def run(*operands: Array) -> Sequence[Array]:
        return tuple(bind(task, operands, fuses))

    run.__name__ = task.name
    jitted: Callable[..., Sequence[Array]] = jax.jit(run)
    return jitted


BACKEND = Jax("JAX", EVALUATOR)
