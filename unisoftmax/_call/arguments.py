"""Any one argument, as an array that can stand beside the call's first."""

from typing import Any, NamedTuple

import numpy as np

from .._backends import masked_arrays
from .._backends.base import Backend
from .._backends.lookup import backend_of
from .._backends.numpy import NUMPY
from .._shapes import Shape
from .._types import ITEMSIZE, Array


class Argument(NamedTuple):
    name: str
    array: Array
    backend: Backend  # The first array's, or NumPy's for one that is still on the host.
    dtype: str
    shape: Shape


class Beside:
    """Methods give back the very array that was passed, where it needs no conversion."""

    def __init__(self, backend: Backend, name: str, first: Any) -> None:
        self._given_first, self.backend = first, backend
        self.first = real(_adopted(backend, name, first))

    def own(self, name: str, value: Any) -> Argument:
        """An array of the first one's library, on its device."""
        backend, first = self.backend, self.first
        if (other := backend_of(value)).name != backend.name:
            raise TypeError(
                f"{name} is a {other.name} array ({type(value).__name__}), but {first.name} is a "
                f"{backend.name} array ({type(self._given_first).__name__}); convert one of them"
            )
        argument = _adopted(backend, name, value)
        here, there = backend.device(first.array), backend.device(argument.array)
        if here != there:
            raise ValueError(f"{name} is on device {there}, but {first.name} is on device {here}")
        return argument

    def own_or_host(self, name: str, value: Any, if_empty: type = float) -> Argument:
        if backend_of(value) is not NUMPY:
            return self.own(name, value)
        host = _adopted(NUMPY, name, value)
        is_untyped = isinstance(value, list | tuple) and not host.array.size
        return _adopted(NUMPY, name, host.array.astype(if_empty)) if is_untyped else host

    def placed(self, argument: Argument, hidden_as: Any, as_type: str | None = None) -> Argument:
        """With the first array. One that has to be moved there is converted to `as_type`."""
        if argument.backend is self.backend:
            return argument
        with np.errstate(all="ignore"):
            host = np.asarray(
                masked_arrays.filled(argument.array, hidden_as, argument.name), as_type
            )
        return _adopted(self.backend, argument.name, self.backend.place(host, self.first.array))


def real(argument: Argument) -> Argument:
    if argument.dtype not in ITEMSIZE or argument.dtype in argument.backend.refused_types:
        raise TypeError(
            f"{argument.name} has type {argument.dtype}, which is not supported for "
            f"{argument.backend.name} arrays; use float16, bfloat16, float32 or float64"
        )
    return argument


def _adopted(backend: Backend, name: str, value: Any) -> Argument:
    array = backend.adopt(value, name)
    return Argument(name, array, backend, backend.type_name(array), backend.shape(array))
