"""Check one call's arguments against its first array, and make each fit for the formulas."""

import operator
from collections.abc import Callable
from math import inf
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from . import _axes, _formulas, _masked_arrays
from ._backends import NUMPY, backend_of
from ._backends.base import Backend
from ._shapes import broadcasts, kept_shape, same_shape, without_axes
from ._task import Task
from ._types import FLOATS, INTEGERS, ITEMSIZE, Array, Formula


class Checked(NamedTuple):
    backend: Backend
    task: Task
    operands: tuple[Array, ...]
    restore: Callable[[Array], Array] | None  # Makes a masked array of the result.


class Operands:
    """Methods give back the very argument where it needs no conversion."""

    def __init__(self, name: str, first: Any, axis: _axes.Axes, dtype: Any) -> None:
        first = _masked_arrays.stacked(first)
        self.backend = backend = backend_of(first)
        self._name, self._given_first, self._given_out = name, first, None
        self._hidden = _masked_arrays.hidden(first)
        self._first = first = backend.adopt(first, name)
        self._type = self._real_type(backend, first, name)
        self.shape = backend.shape(first)
        self.axes = _axes.resolved(axis, len(self.shape))
        natural = self._type if self._type in FLOATS else backend.default_float(first)
        self._result = natural if dtype is None else backend.requested_type(dtype, first)
        self._work = "float64" if "float64" in (natural, self._result) else "float32"
        self._has_own_type = dtype is not None
        self._squeezed: tuple[str, ...] = ()

    def checked(self, formula: Formula, keepdims: bool = True, **operands: Array) -> Checked:
        names = tuple(None if value is None else name for name, value in operands.items())
        result = self._result
        is_forward = self._name == "x" and "grad" not in names
        if is_forward and "out" not in names and not self._has_own_type:
            result = self.backend.forward_type(self._first, result, "ignore" in operands)
        task = Task(formula, names, self.axes, self._work, result, keepdims, self._squeezed)
        restore = _masked_arrays.restorer(self._hidden, self._given_out, self.axes)
        return Checked(self.backend, task, tuple(operands.values()), restore)

    def logits(self, mask: Any) -> tuple[Array, Array, Array]:
        """`x` as floats, its mask, and what was subtracted from each slice, if anything."""
        x, mask = self._first, self._mask(mask)
        if self._type in FLOATS:
            return x, mask, None
        if 2 * ITEMSIZE[self._type] <= ITEMSIZE[self._work]:
            return self.backend.cast(x, self._work), mask, None
        gaps, peak = self.backend.integer_gaps(x, mask, self.axes, self._work)
        return gaps, mask, peak

    def output(self, dead: float) -> Array:
        """`y`, with the value that stands for masked wherever a masked array hides it."""
        y = self._first if self._type in FLOATS else self.backend.cast(self._first, self._work)
        return y if self._hidden is None else np.where(self._hidden, y.dtype.type(dead), y)

    def full_grad(self, grad: Any) -> Array:
        grad = self._floats(self._same_library(_masked_arrays.filled(grad, 0), "grad"), "grad")
        if not same_shape(self._shape(grad), self.shape):
            raise ValueError(f"grad has shape {self._shape(grad)}, but y has shape {self.shape}")
        return grad

    def slice_grad(self, grad: Any, keepdims: bool) -> Array:
        if isinstance(grad, Real):
            return float(grad)
        grad = self._floats(self._same_library(_masked_arrays.filled(grad, 0), "grad"), "grad")
        expected = (kept_shape if keepdims else without_axes)(self.shape, self.axes)
        if self._shape(grad) and not same_shape(self._shape(grad), expected):
            raise ValueError(
                f"grad has shape {self._shape(grad)}, but the result for x of shape {self.shape} "
                f"has shape {expected}"
            )
        self._squeezed += () if keepdims else ("grad",)
        return grad

    def temperature(self, value: Any) -> Array:
        limit = _formulas.TEMPERATURE_LIMIT[self._work]
        if isinstance(value, bool) or value is None:
            raise TypeError(f"temperature must be a number or an array, not {value!r}")
        if isinstance(value, Real):
            number = value if isinstance(value, int) else float(value)
            if not 0 < number < inf:
                raise ValueError(f"temperature must be finite and positive, not {value!r}")
            return None if number == 1 else float(min(max(number, 1 / limit), limit))
        source, value = self._own_or_host(_masked_arrays.whole(value, "temperature"), "temperature")
        dtype = self._real_type(source, value, "temperature")
        if dtype == "bool":
            raise TypeError("temperature must hold numbers, not bool")
        if not broadcasts(source.shape(value), kept_shape(self.shape, self.axes)):
            raise ValueError(
                f"temperature of shape {source.shape(value)} must broadcast to {self._name} of "
                f"shape {self.shape}, with length 1 along the axis"
            )
        if dtype == "float64" != self._work:  # Narrowed first, a tiny one would become 0.
            value = _formulas.usable_temperature(source.namespace(value), value, limit)
            value = source.cast(value, self._work)
        return self._beside(source, value, as_floats=True)

    def target(self, target: Any, ignore_index: Any) -> tuple[bool, Array, int | None]:
        """Whether it holds labels, the target, and the label to ignore."""
        is_integer = hasattr(ignore_index, "__index__") and not isinstance(ignore_index, bool)
        if not is_integer and ignore_index is not None:
            raise TypeError(f"ignore_index must be an integer or None, not {ignore_index!r}")
        source, value = self._own_or_host(_masked_arrays.filled(target, 0), "target", int)
        dtype, shape = self._real_type(source, value, "target"), source.shape(value)
        label_shape = without_axes(self.shape, self.axes)
        if dtype in INTEGERS and same_shape(shape, label_shape):
            if len(self.axes) > 1:
                raise ValueError(f"class labels need a single axis, not {self.axes}")
            _masked_arrays.whole(target, "target")
            self._squeezed += ("label",)
            ignore = None if ignore_index is None else operator.index(ignore_index)
            return True, *self._labels(source, value, dtype, ignore)
        if not same_shape(shape, self.shape):
            raise ValueError(
                f"target is {dtype} of shape {shape}; for x of shape {self.shape} it must be "
                f"integer labels of shape {label_shape}, or probabilities of shape {self.shape}"
            )
        if ignore_index is not None:
            raise ValueError("ignore_index applies to class labels, but target holds probabilities")
        return False, self._beside(source, value, as_floats=True), None

    def out(self, out: Any) -> Array:
        if out is None:
            return None
        if not self.backend.is_mutable:
            raise TypeError(f"out is not supported for {self.backend.name} arrays; use the result")
        if not hasattr(out, "ndim") or isinstance(out, np.generic):
            raise TypeError(f"out must be a {self.backend.name} array, not {type(out).__name__}")
        self._given_out, out = out, self._same_library(out, "out")
        if self._shape(out) != self.shape:
            raise ValueError(
                f"out has shape {self._shape(out)}, but the result has shape {self.shape}"
            )
        if (dtype := self.backend.type_name(out)) != self._result:
            raise TypeError(
                f"out is {dtype}, but the result is {self._result}; pass dtype to change that"
            )
        return out

    def _mask(self, mask: Any) -> Array:
        if mask is not None:
            source, mask = self._own_or_host(_masked_arrays.filled(mask, False), "mask", bool)
            if (dtype := source.type_name(mask)) != "bool":
                raise TypeError(
                    f"mask must be boolean (True keeps), not {dtype}; "
                    "add an additive mask to x instead"
                )
            if not broadcasts(source.shape(mask), self.shape):
                raise ValueError(
                    f"mask of shape {source.shape(mask)} does not broadcast "
                    f"to x of shape {self.shape}"
                )
            mask = self._beside(source, mask)
        if self._hidden is None:
            return mask
        return np.asarray(~self._hidden if mask is None else mask & ~self._hidden)

    def _labels(
        self, source: Backend, labels: Array, dtype: str, ignore: int | None
    ) -> tuple[Array, int | None]:
        widest = np.iinfo(self.backend.widest_integer(self._first))
        if ignore is not None and not np.iinfo(dtype).min <= ignore <= np.iinfo(dtype).max:
            ignore = None
        if source is not self.backend and ITEMSIZE[dtype] > widest.bits // 8:
            # Narrowing must not wrap a bad label into range, nor onto the ignored one.
            narrow = np.where(
                (labels >= 0) & (labels <= widest.max), labels.astype(widest.dtype), -1
            )
            labels, ignore = (
                (narrow, None) if ignore is None else (np.where(labels == ignore, -2, narrow), -2)
            )
        if ignore is not None and ignore > widest.max:
            ignore -= 2**widest.bits  # As an unsigned label wraps when it is widened.
        return self._beside(source, labels), ignore

    def _own_or_host(self, value: Any, name: str, if_empty: type = float) -> tuple[Backend, Array]:
        value = self.backend.traced(value, self._first)
        if backend_of(value) is not NUMPY:
            return self.backend, self._same_library(value, name)
        host = NUMPY.adopt(value, name)
        is_untyped = isinstance(value, list | tuple) and not host.size
        return NUMPY, host.astype(if_empty) if is_untyped else host

    def _beside(self, source: Backend, value: Array, as_floats: bool = False) -> Array:
        is_foreign = source is not self.backend
        if as_floats and (is_foreign or source.type_name(value) not in FLOATS):
            value = source.cast(value, self._work)
        return self.backend.place(value, self._first) if is_foreign else value

    def _same_library(self, value: Any, name: str) -> Array:
        other = backend_of(value)
        if other is not self.backend:
            raise TypeError(
                f"{name} is a {other.name} array ({type(value).__name__}), but {self._name} is a "
                f"{self.backend.name} array ({type(self._given_first).__name__}); "
                "convert one of them"
            )
        value = self.backend.adopt(value, name)
        here, there = self.backend.device(self._first), self.backend.device(value)
        if here != there:
            raise ValueError(f"{name} is on device {there}, but {self._name} is on device {here}")
        return value

    def _floats(self, value: Array, name: str) -> Array:
        is_float = self._real_type(self.backend, value, name) in FLOATS
        return value if is_float else self.backend.cast(value, self._work)

    def _real_type(self, backend: Backend, value: Array, name: str) -> str:
        dtype = backend.type_name(value)
        if dtype not in ITEMSIZE or dtype in backend.refused_types:
            raise TypeError(
                f"{name} has type {dtype}, which is not supported for {backend.name} arrays; "
                "use float16, bfloat16, float32 or float64"
            )
        return dtype

    def _shape(self, value: Array) -> tuple[int, ...]:
        return self.backend.shape(value)
