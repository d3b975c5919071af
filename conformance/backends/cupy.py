"""CuPy."""

from __future__ import annotations

import importlib
import importlib.util
from typing import Any

import numpy as np

from ..oracle.formats import Array
from .base import Strided, Unavailable
from .layouts import Placement


class CuPy(Strided):
    name = "cupy"
    native = "cupyx"
    on_gpu = True

    def __init__(self) -> None:
        self._cupy = importlib.import_module("cupy")
        if not self._cupy.is_available():
            raise Unavailable("CuPy sees no CUDA device")

    def upload(self, buffer: Array) -> Any:
        return self._cupy.asarray(buffer)

    def view(self, buffer: Any, placement: Placement) -> Any:
        start = buffer.data + placement.offset * buffer.itemsize
        strides = tuple(stride * buffer.itemsize for stride in placement.strides)
        return self._cupy.ndarray(placement.shape, buffer.dtype, start, strides)

    def to_numpy(self, array: Any) -> Array:
        return np.asarray(array.get())

    def owns(self, array: Any) -> bool:
        return isinstance(array, self._cupy.ndarray)
