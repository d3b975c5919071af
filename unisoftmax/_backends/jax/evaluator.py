"""The portable path on JAX's operations, for XLA to compile."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp

from ..._graph.task import Task
from ..._types import Array
from .. import sums
from ..portable import Axes, Evaluator


class JaxEvaluator(Evaluator):
    def run(self, task: Task, *operands: Array) -> tuple[Array, ...]:
        # A program may be lowered outside the setting that it was traced in.
        with jax.enable_x64(task.types.integer == "int64" or task.types.work == "float64"):
            return super().run(task, *operands)

    @contextmanager
    def quiet(self) -> Iterator[None]:
        """Formulas broadcast on purpose, and hold NaN as a constant."""
        with jax.numpy_rank_promotion("allow"), jax.debug_nans(False):
            yield

    def where_is(self, array: Array) -> dict[str, Any]:
        return {}

    def sum(self, values: Array, axes: Axes) -> Array:
        has_fast_float64 = jax.default_backend() in ("cpu", "gpu")
        if values.dtype == jnp.float64 or not has_fast_float64:
            return sums.in_two_parts(jnp, values, axes)
        with jax.enable_x64():  # For this one sum.
            return sums.widened(jnp, values, axes)

    def peak(self, values: Array, axes: Axes) -> Array:
        return jnp.max(values, axes, keepdims=True)

    def max(self, values: Array, axes: Axes) -> Array:
        peak = self.peak(values, axes)  # XLA's maximum drops NaN on long rows.
        if not jnp.issubdtype(values.dtype, jnp.floating):
            return peak
        return jnp.where(jnp.isnan(values).any(axes, keepdims=True), jnp.nan, peak)


EVALUATOR = JaxEvaluator(jnp)
