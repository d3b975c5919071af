"""The portable path on JAX's operations, for XLA to compile."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp

from ..._types import Array
from .. import sums
from ..portable import Axes, Evaluator


class JaxEvaluator(Evaluator):
    @contextmanager
    def quiet(self) -> Iterator[None]:
        """Formulas broadcast on purpose, hold NaN as a constant, and give every value a type."""
        with jax.numpy_rank_promotion("allow"), jax.debug_nans(False), jax.enable_x64():
            yield

    def where_is(self, array: Array) -> dict[str, Any]:
        return {}

    def sum(self, values: Array, axes: Axes) -> Array:
        if values.dtype == jnp.float64:
            return sums.in_two_parts(jnp, values, axes)
        has_fast_float64 = jax.default_backend() in ("cpu", "gpu")
        return (sums.widened if has_fast_float64 else sums.in_two_parts)(jnp, values, axes)

    def peak(self, values: Array, axes: Axes) -> Array:
        return jnp.max(values, axes, keepdims=True)

    def max(self, values: Array, axes: Axes) -> Array:
        peak = self.peak(values, axes)  # XLA's maximum drops NaN on long rows.
        if not jnp.issubdtype(values.dtype, jnp.floating):
            return peak
        return jnp.where(jnp.isnan(values).any(axes, keepdims=True), jnp.nan, peak)


EVALUATOR = JaxEvaluator(jnp)
