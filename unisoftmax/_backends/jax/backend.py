"""Every call is one jitted primitive."""

from collections.abc import Callable, Hashable, Sequence
from functools import cache
from typing import Any

import jax
import numpy as np

from ..._graph.task import Task
from ..._types import Array
from ..base import Backend, Runner, number_signature
from .evaluator import EVALUATOR
from .primitive import bind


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
        return Runner(_jitted(task), False, "jax.jit compiles the formula")


@cache
def _jitted(task: Task) -> Callable[..., Sequence[Array]]:
    def run(*operands: Array) -> Sequence[Array]:
        return tuple(bind(task, operands))

    run.__name__ = task.name
    jitted: Callable[..., Sequence[Array]] = jax.jit(run)
    return jitted


BACKEND = Jax("JAX", EVALUATOR)
