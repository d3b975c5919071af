"""Whose array is this? A library's module is imported when one of its arrays first arrives."""

import os
import sys
from numbers import Number
from typing import Any

import numpy as np

from .base import Backend, generic
from .numpy import NUMPY

__all__ = ["NUMPY", "backend_of", "first_backend", "is_forked"]

_by_type: dict[type, Backend] = {}
_IMPORTED_IN = os.getpid()


def backend_of(value: Any) -> Backend:
    # torch.compile would guard on the table, and compile again whenever it grew.
    if (torch := sys.modules.get("torch")) and torch.compiler.is_dynamo_compiling():
        return _detect(value)
    kind = type(value)
    return _by_type.get(kind) or _by_type.setdefault(kind, _detect(value))


def first_backend(value: Any) -> Backend | None:
    """As `backend_of`; None where torch.compile is tracing a call that has to run outside it."""
    if (torch := sys.modules.get("torch")) and torch.compiler.is_dynamo_compiling():
        return _detect(value) if isinstance(value, torch.Tensor) else None
    return _by_type.get(type(value)) or backend_of(value)


def is_forked() -> bool:
    return os.getpid() != _IMPORTED_IN


def _detect(value: Any) -> Backend:
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        from .torch import TORCH

        return TORCH
    if isinstance(value, np.ndarray | np.generic | list | tuple | range | Number):
        return NUMPY
    if (jax := sys.modules.get("jax")) and isinstance(value, jax.Array | jax.core.Tracer):
        from .jax import JAX

        return JAX
    if (cupy := sys.modules.get("cupy")) and isinstance(value, cupy.ndarray):
        from .cupy import CUPY

        return CUPY
    if (dask := sys.modules.get("dask.array")) and isinstance(value, dask.Array):
        from .dask import DASK

        return DASK
    if (tf := sys.modules.get("tensorflow")) and tf.is_tensor(value):
        from .tensorflow import TENSORFLOW

        return TENSORFLOW
    if hasattr(value, "__array_namespace__") and not hasattr(value, "todense"):
        return generic(value.__array_namespace__())
    kind = type(value)
    raise TypeError(
        f"cannot work on {kind.__module__}.{kind.__qualname__}: expected a dense array of NumPy, "
        "PyTorch, JAX, CuPy, Dask, TensorFlow or an array-API library, or a list of numbers"
    )
