"""The portable path on PyTorch's operations."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import array_api_compat.torch as xp
import torch

from ..._types import Array
from .. import sums
from ..portable import Axes, Evaluator


class TorchEvaluator(Evaluator):
    lacking = frozenset({"expm1"})  # Inductor makes exp(x) - 1 of it, which loses small values.

    def quiet(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def type_named(self, name: str) -> Any:
        return getattr(torch, name)

    def cast(self, array: Array, dtype: str, copy: bool = False) -> Array:
        return array.to(self.type_named(dtype), copy=copy)

    def broadcast(self, array: Array, shape: Sequence[Any]) -> Array:
        return array.expand(shape)  # Batched gradients have no rule for `broadcast_to`.

    def sum(self, values: Array, axes: Axes) -> Array:
        if values.dtype == torch.float64:
            return sums.in_two_parts(xp, values, axes)
        has_float64 = values.device.type in ("cpu", "cuda", "meta")
        return (sums.widened if has_float64 else sums.by_halves)(xp, values, axes)


EVALUATOR = TorchEvaluator(xp)
