"""The array libraries, behind one small interface: NumPy array in, the library's array, and back.

>>> backend = load("numpy")
>>> with backend.scope():
...     backend.to_numpy(backend.from_numpy(np.eye(2), layout="transposed")).shape
(2, 2)
"""

from __future__ import annotations

import functools
from collections.abc import Callable

from .base import Arithmetic, Backend, Function, Strided, Unavailable
from .cupy import CuPy
from .dask import Dask
from .jax import Jax
from .numpy import NumPy, Strict
from .tensorflow import TensorFlow
from .torch import Torch

__all__ = ["NAMES", "Arithmetic", "Backend", "Function", "Strided", "Unavailable", "load"]

_BACKENDS: dict[str, Callable[[], Backend]] = {
    "numpy": NumPy,
    "strict": Strict,
    "torch": lambda: Torch("torch", "cpu"),
    "torch-cuda": lambda: Torch("torch-cuda", "cuda"),
    "jax": Jax,
    "cupy": CuPy,
    "dask": Dask,
    "tensorflow": TensorFlow,
}
NAMES = tuple(_BACKENDS)


@functools.cache
def load(name: str) -> Backend:
    """The back end of that name. Raises `Unavailable` if its library or device is missing."""
    if name not in _BACKENDS:
        raise ValueError(f"no back end is called {name!r}; choose from {', '.join(NAMES)}")
    try:
        return _BACKENDS[name]()
    except Exception as error:  # A broken installation or driver may raise anything.
        raise Unavailable(str(error)) from error
