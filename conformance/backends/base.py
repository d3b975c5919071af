"""What the checks ask of an array library."""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.util
import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..oracle.formats import FORMATS, Array, numpy_dtype
from .layouts import PLACEMENTS, Placement

Function: TypeAlias = Callable[..., Any]


class Unavailable(Exception):
    """A back end or subject cannot run here. The message says why."""


class Arithmetic(NamedTuple):
    """What a small program needs beside operators."""

    tanh: Function
    constant: Function
    """A NumPy array with the type and device of another array."""
    through_bfloat16: Function
    """A cast to bfloat16 and back."""


class Backend:
    """One array library on one device."""

    name: str
    layouts: tuple[str, ...] = ("contiguous",)
    ways: tuple[str, ...] = ()
    """How it differentiates: eager, forward, functional (`torch.func`), compiled (traced to a
    graph), optimized (compiled by XLA or Inductor)."""
    arithmetic: Arithmetic
    """Of a back end that has the way "optimized"."""
    native: str | None = None
    """The subject that is this library's own softmax."""
    mutable = False
    """Whether `out=` applies."""
    costly_shapes = False
    """Whether each new shape is compiled or planned, so that sweeps should take a sample."""
    fuses_when_compiled = False
    """Whether its transformations run our kernels, so that the portable path is another."""
    on_gpu = False
    runs_apart = False
    """Whether it spends so long compiling that the command gives it a process of its own."""

    @functools.cached_property
    def float_types(self) -> tuple[str, ...]:
        """The names of the float types that it can exchange with NumPy."""
        has_bfloat16 = importlib.util.find_spec("ml_dtypes") is not None
        return tuple(name for name in FORMATS if has_bfloat16 or name != "bfloat16")

    def from_numpy(self, array: Any, layout: str = "contiguous") -> Any:
        """A copy of `array` in this library, with the same type."""
        if layout not in self.layouts:
            raise ValueError(f"{self.name} has the layouts {self.layouts}, not {layout!r}")
        return self._from_numpy(np.asarray(array), layout)

    def to_numpy(self, array: Any) -> Array:
        """A NumPy copy of one of this library's arrays."""
        return np.array(array)

    def owns(self, array: Any) -> bool:
        raise NotImplementedError

    def device(self, array: Any) -> Any:
        return array.device

    def dtype(self, name: str) -> Any:
        """This library's object for a type, to pass as `dtype=`."""
        return numpy_dtype(name)

    def default_float(self) -> str:
        """The type that integers give."""
        return "float64"

    def scope(self, *, wide: bool = True) -> AbstractContextManager[Any]:
        """Make and use arrays inside this. `wide` switches JAX's 64-bit types on or off."""
        return contextlib.nullcontext()

    def threads(self, count: int) -> AbstractContextManager[Any]:
        """Limit the threads of a fused CPU kernel."""
        from unittest import mock  # Slow to import, and rarely needed.

        return mock.patch.dict(os.environ, OMP_NUM_THREADS=str(count))

    def transformed(self, function: Function, way: str) -> Function:
        """`function` of arrays, run in one of `ways`."""
        return function

    def vjp(
        self, function: Function, primals: Sequence[Any], grad: Any, way: str = "eager"
    ) -> tuple[Any, Sequence[Any]]:
        """The result of `function(*primals)`, and the gradients that `grad` gives the primals."""
        raise TypeError(f"{self.name} takes no gradients")

    def jvp(self, function: Function, primal: Any, tangent: Any) -> tuple[Any, Any]:
        """The result of `function(primal)` and its derivative along `tangent`."""
        raise TypeError(f"{self.name} takes no gradients")

    def _from_numpy(self, array: Array, layout: str) -> Any:
        raise NotImplementedError


class Strided(Backend):
    """A library whose arrays are views of a flat buffer."""

    layouts = tuple(PLACEMENTS)
    mutable = True

    def upload(self, buffer: Array) -> Any:
        """A flat NumPy buffer on this library's device. It may share memory."""
        return buffer

    def view(self, buffer: Any, placement: Placement) -> Any:
        return placement.view(buffer)

    def strides(self, array: Any) -> tuple[int, ...]:
        """In elements."""
        return tuple(stride // array.itemsize for stride in array.strides)

    def _from_numpy(self, array: Array, layout: str) -> Any:
        placement = PLACEMENTS[layout](array.shape)
        return self.view(self.upload(placement.buffer(array)), placement)
