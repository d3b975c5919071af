"""Whose array is this? A library's back end is imported when one of its arrays first arrives."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from numbers import Number
from typing import Any

import numpy as np

from .. import _loading
from .base import Backend
from .numpy import NUMPY
from .portable import Evaluator

# For each library's module: ours, and the test for its arrays.
_LIBRARIES: dict[str, tuple[str, Callable[[Any, Any], bool]]] = {
    "torch": (".torch.backend", lambda torch, value: isinstance(value, torch.Tensor)),
    "jax": (".jax.backend", lambda jax, value: isinstance(value, jax.Array | jax.core.Tracer)),
    "cupy": (".cupy", lambda cupy, value: isinstance(value, cupy.ndarray)),
    "dask.array": (".dask.backend", lambda dask, value: isinstance(value, dask.Array)),
    "tensorflow": (".tensorflow.backend", lambda tf, value: tf.is_tensor(value)),
}
_by_type: dict[type, Backend] = {}
_of_arrays: dict[type, Backend | None] = {}


def backend_of(value: Any) -> Backend:
    kind = type(value)
    return _by_type.get(kind) or _by_type.setdefault(kind, _detected(value))


def array_backend_of(value: Any) -> Backend | None:
    """None for what is not an array: a number, a list, a label, a model."""
    kind = type(value)
    if kind not in _of_arrays:
        try:
            backend = backend_of(value)
        except TypeError:
            backend = None
        _of_arrays[kind] = (
            None if backend is NUMPY and not issubclass(kind, np.ndarray) else backend
        )
    return _of_arrays[kind]


def register(kind: type, backend: Backend) -> None:
    _by_type[kind] = backend


def portable_scope() -> AbstractContextManager[Any]:
    """JAX keeps the programs that it has traced, and must be told that the path has changed."""
    if not _loading.imported("jax"):
        return nullcontext()
    scope: AbstractContextManager[Any] = _loaded("jax").portable_scope()
    return scope


def _detected(value: Any) -> Backend:
    if isinstance(value, np.ndarray | np.generic | list | tuple | range | Number):
        return NUMPY
    for name, (_, owns) in _LIBRARIES.items():
        if (library := _loading.imported(name)) and owns(library, value):
            backend: Backend = _loaded(name)
            return backend
    if hasattr(value, "__array_namespace__") and not hasattr(value, "todense"):
        return _generic(value.__array_namespace__())
    kind = type(value)
    raise TypeError(
        f"cannot work on {kind.__module__}.{kind.__qualname__}: expected a dense array of NumPy, "
        "PyTorch, JAX, CuPy, Dask, TensorFlow or an array-API library, a container of pandas, "
        "xarray, polars or Arrow, or a list"
    )


@cache
def _loaded(library: str) -> Any:
    return _loading.module(_LIBRARIES[library][0], __package__).BACKEND


@cache
def _generic(xp: Any) -> Backend:
    return Backend(xp.__name__, Evaluator(xp))
