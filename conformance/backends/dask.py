"""Dask."""

from __future__ import annotations

import importlib
import importlib.util
from typing import Any

import numpy as np

from ..oracle.formats import Array
from .base import Backend


class Dask(Backend):
    """Over NumPy chunks. By default the longest axis is cut in two unequal parts."""

    name = "dask"
    layouts = ("contiguous", "one-chunk", "every-axis-split", "empty-chunks")
    costly_shapes = True
    runs_apart = True

    def __init__(self) -> None:
        self._array = importlib.import_module("dask.array")

    def to_numpy(self, array: Any) -> Array:
        result = np.array(array.compute(scheduler="synchronous"))
        if (result.shape, result.dtype) != (array.shape, array.dtype):
            promised = f"{array.dtype}{list(array.shape)}"
            raise ValueError(f"a Dask array of {promised} gave {result.dtype}{list(result.shape)}")
        return result

    def owns(self, array: Any) -> bool:
        return isinstance(array, self._array.Array)

    def device(self, array: Any) -> Any:
        return "cpu"

    def _from_numpy(self, array: Array, layout: str) -> Any:
        longest = max(reversed(range(array.ndim)), key=lambda k: array.shape[k], default=None)

        def chunks(axis: int, size: int) -> tuple[int, ...]:
            if layout == "empty-chunks":
                return (0, size // 2, 0, size - size // 2)
            split = layout == "every-axis-split" or (layout == "contiguous" and axis == longest)
            return (size // 2 + 1, size - size // 2 - 1) if split and size > 2 else (size,)

        sizes = tuple(chunks(axis, size) for axis, size in enumerate(array.shape))
        return self._array.from_array(array.copy(), chunks=sizes, name=False)
