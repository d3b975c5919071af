"""The portable path while `torch.onnx.export` runs, by either of its exporters."""

from collections.abc import Callable
from math import nan

import torch
from torch import Tensor

from ..._types import Array
from ..portable import Axes
from .evaluator import EVALUATOR, TorchEvaluator


class OnnxEvaluator(TorchEvaluator):
    lacking = frozenset({"expm1", "log1p", "logaddexp"})  # ONNX has none of them.

    def cast(self, array: Array, dtype: str, copy: bool = False) -> Array:
        # The TorchScript exporter would keep a cast that changes nothing, and it would be a copy.
        return array if array.dtype == self.type_named(dtype) else super().cast(array, dtype)

    def peak(self, values: Array, axes: Axes) -> Array:
        return super().max(values, axes)

    def max(self, values: Array, axes: Axes) -> Array:
        peak = self.peak(values, axes)  # ONNX Runtime's may drop NaN.
        if not values.is_floating_point():
            return peak
        return torch.where(self.peak(values.isnan().to(values.dtype), axes) > 0, nan, peak)

    def native(
        self, name: str, fill: float, axis: int, logits: Array, factor: Array = None
    ) -> Array:
        """A branch spares the usual case the extra passes, each as slow as the operator itself."""
        plain, careful, either = _branches(getattr(torch, name))
        peak = logits.amax(axis, keepdim=True)
        is_rare = (peak if factor is None else peak * factor).isinf().any()
        if torch.jit.is_tracing():  # That exporter records a branch only from a script.
            return torch.jit.script(either)(is_rare, logits, peak, factor, axis, fill)
        return torch.cond(
            is_rare,
            lambda logits, peak: careful(logits, peak, factor, axis, fill),
            lambda logits, peak: plain(logits, factor, axis),
            (logits, peak),
        )

    def native_sum(self, name: str, axis: int, logits: Array) -> Array:
        return getattr(torch, name)(logits, axis, keepdim=True)


def _branches(operator: Callable[..., Tensor]) -> tuple[Callable[..., Tensor], ...]:
    def plain(logits: Tensor, factor: Tensor | None, axis: int) -> Tensor:
        return operator(logits if factor is None else logits * factor, axis)

    def careful(
        logits: Tensor, peak: Tensor, factor: Tensor | None, axis: int, fill: float
    ) -> Tensor:
        """For a slice that is all -inf, or that overflows when it is scaled. NaN stays."""
        is_dead = peak == -float("inf")
        floor = torch.full_like(peak, -float("inf")).masked_fill(is_dead, 0.0)
        y = plain(torch.maximum(logits - peak.masked_fill(is_dead, 0.0), floor), factor, axis)
        if fill == 0.0:
            return y * (~is_dead).to(y.dtype)
        return y + torch.zeros_like(peak).masked_fill(is_dead, fill)

    def either(
        is_rare: Tensor, logits: Tensor, peak: Tensor, factor: Tensor | None, axis: int, fill: float
    ) -> Tensor:
        if bool(is_rare):
            return careful(logits, peak, factor, axis, fill)
        return plain(logits, factor, axis)

    return plain, careful, either


ONNX_EVALUATOR = OnnxEvaluator(EVALUATOR.xp)
