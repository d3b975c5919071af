"""NumPy arrays, and lists and numbers, which become them."""

import ctypes
import os
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from typing import Any

import numpy as np

from .._kernels import Kernel, cpu
from .._types import ITEMSIZE, Array
from .along import ArrayAlong, WideningAlong
from .base import plain_signature
from .strided import Strided


class NumPyLike(Strided):
    """What CuPy has in common with NumPy."""

    def name_of(self, dtype: Any) -> str:
        try:
            return _name_of(dtype)
        except TypeError:
            return str(dtype)

    def type_named(self, name: str) -> Any:
        return np.dtype(name)  # It knows bfloat16 once ml_dtypes has been imported.

    def default_float(self, array: Array) -> str:
        return "float64"

    def widest_integer(self, array: Array) -> str:
        return "int64"

    def offers(self, name: str, array: Array) -> bool:
        return True

    def along(self, array: Array, axes: tuple[int, ...]) -> ArrayAlong:
        return WideningAlong(self.xp, array.shape, axes)

    def strides(self, array: Array) -> tuple[int, ...] | None:
        size = array.itemsize
        if not array.dtype.isnative or any(stride % size for stride in array.strides):
            return None
        return tuple(stride // size for stride in array.strides)


class NumPy(NumPyLike):
    def adopt(self, value: Any, name: str) -> Array:
        try:
            return np.asarray(value)
        except ValueError as error:
            raise TypeError(f"{name} is a ragged {type(value).__name__}: {error}") from None

    def signature(self, operands: Sequence[Any]) -> Hashable:
        key: tuple[Hashable, ...] = ()
        for value in operands:
            if value is None:
                key += (None,)
            elif type(value) is np.ndarray:
                key += (value.shape, value.strides, value.dtype)
            else:
                key += (plain_signature(value),)
        return key

    def cast(self, array: Array, name: str) -> Array:
        with self.quiet():  # Arithmetic on 0-d arrays gives scalars, which this makes arrays again.
            return np.asarray(array, self.type_named(name))

    def integer_gaps(
        self, x: Array, mask: Array, axes: tuple[int, ...], work: str
    ) -> tuple[Array, Array]:
        gaps, peak = super().integer_gaps(x, mask, axes, work)
        return self.assign(np.empty_like(x, gaps.dtype), gaps), np.asarray(peak)

    def allocator(
        self, like: Array, shape: tuple[int, ...], strides: tuple[int, ...], dtype: str
    ) -> Callable[[Array], Array]:
        kind, steps = np.dtype(dtype), tuple(stride * ITEMSIZE[dtype] for stride in strides)
        if list(strides) == sorted(strides, reverse=True):
            return lambda _: np.empty(shape, kind)
        return lambda _: np.ndarray(shape, kind, strides=steps)

    def overlaps(self, array: Array, out: Array) -> bool:
        if array is out or not np.may_share_memory(array, out):
            return False
        return bool(array.__array_interface__ != out.__array_interface__)

    def claim(self, out: Array) -> None:
        if not out.flags.writeable:
            raise ValueError("out is read-only")

    def compiler(self, array: Array) -> str:
        return "llvmlite"

    def launcher(self, kernel: Kernel, first: Array) -> tuple[Callable[..., None], str]:
        return cpu.launcher(kernel, team=lambda: (usable_cores(), 0))


@cache
def _name_of(dtype: Any) -> str:
    found = np.dtype(dtype)
    return found.name if found.kind not in "US" else f"text ({found})"


# os.environ takes two microseconds to say that a name is missing.
_getenv = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.c_char_p)(
    ("getenv", ctypes.CDLL("ucrtbase" if os.name == "nt" else None))
)


def usable_cores() -> int:
    """joblib and Dask set OMP_NUM_THREADS in their workers, so as not to oversubscribe."""
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    limit = (_getenv(b"OMP_NUM_THREADS") or b"").partition(b",")[0].strip()
    return min(cores, int(limit) or cores) if limit.isdigit() else cores


NUMPY = NumPy("NumPy", np)
