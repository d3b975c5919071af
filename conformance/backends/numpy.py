"""NumPy, and array-api-strict over it."""

from __future__ import annotations

import importlib
import importlib.util
from typing import Any

import numpy as np

from ..oracle.formats import Array
from .base import Backend, Strided
from .layouts import PLACEMENTS


class NumPy(Strided):
    name = "numpy"
    layouts = (*PLACEMENTS, "read-only", "byte-swapped", "unaligned")
    native = "scipy"

    def owns(self, array: Any) -> bool:
        return isinstance(array, np.ndarray | np.generic)

    def _from_numpy(self, array: Array, layout: str) -> Any:
        if layout == "read-only":
            return np.broadcast_to(array.copy(), array.shape)
        if layout == "byte-swapped":
            return array.astype(array.dtype.newbyteorder())
        if layout == "unaligned":
            return np.ndarray(array.shape, array.dtype, bytearray(1) + array.tobytes(), offset=1)
        return super()._from_numpy(array, layout)


class Strict(Backend):
    name = "strict"
    layouts = (*PLACEMENTS, "other-device")
    float_types = ("float32", "float64")

    def __init__(self) -> None:
        self._xp = importlib.import_module("array_api_strict")

    def to_numpy(self, array: Any) -> Array:
        return np.from_dlpack(array.to_device(self._xp.Device("CPU_DEVICE"))).copy()

    def owns(self, array: Any) -> bool:
        return type(array) is type(self._xp.empty(0))

    def dtype(self, name: str) -> Any:
        return getattr(self._xp, name)

    def _from_numpy(self, array: Array, layout: str) -> Any:
        if layout == "other-device":
            return self._xp.asarray(array.copy(), device=self._xp.Device("device1"))
        return self._xp.asarray(NumPy().from_numpy(array, layout))
