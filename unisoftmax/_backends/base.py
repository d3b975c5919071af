"""Any array-API library: the formulas run on its own namespace. Other back ends refine this."""

from collections.abc import Hashable, Sequence
from contextlib import AbstractContextManager
from functools import cache, partial
from typing import Any

import numpy as np

from .. import _formulas
from .._switch import switched_off
from .._task import Runner, Task
from .._types import FLOATS, INTEGERS, ITEMSIZE, Array, Namespace
from .along import ArrayAlong

_LIMIT = _formulas.TEMPERATURE_LIMIT["float32"]


class Memo(dict[Hashable, Any]):
    """A cache that starts afresh when full, since a lookup must cost no more than a dict's."""

    def keep(self, key: Hashable, value: Any) -> Any:
        if len(self) >= 2048:
            self.clear()
        self[key] = value
        return value


def plain_signature(value: Any) -> Hashable:
    """All that the checks depend on, for an argument that is not one of the library's arrays."""
    kind = type(value)
    if kind is float:
        return float if 1 / _LIMIT < value < _LIMIT and value != 1 else value
    # Anything else is converted or refused, so its calls are never remembered.
    return (int, value) if kind is int else kind.__name__


class Backend:
    is_mutable = False
    refused_types: tuple[str, ...] = ()

    def __init__(self, name: str, xp: Namespace) -> None:
        self.name, self.xp = name, xp
        self._runners = Memo()

    # What the checks ask.

    def namespace(self, array: Array) -> Namespace:
        return self.xp

    def adopt(self, value: Any, name: str) -> Array:
        """The value as one of the library's plain arrays."""
        return value

    def shape(self, array: Array) -> tuple[int, ...]:
        """With None for a size that is not known yet."""
        return tuple(array.shape)

    def device(self, array: Array) -> Any:
        return array.device

    def type_name(self, array: Array) -> str:
        return self.name_of(array.dtype)

    def name_of(self, dtype: Any) -> str:
        if isinstance(dtype, np.dtype | str | type):
            return np.dtype(dtype).name
        offered = (name for name in ITEMSIZE if hasattr(self.xp, name))
        return next((name for name in offered if dtype == getattr(self.xp, name)), str(dtype))

    def type_named(self, name: str) -> Any:
        return getattr(self.xp, name)

    def default_float(self, array: Array) -> str:
        return self._default_type(array, "real floating")

    def widest_integer(self, array: Array) -> str:
        return self._default_type(array, "indexing")

    def requested_type(self, dtype: Any, array: Array) -> str:
        if (name := self.name_of(dtype)) not in FLOATS:
            raise TypeError(f"dtype must be float16, bfloat16, float32 or float64, not {dtype!r}")
        if not self.offers(name, array):
            raise TypeError(f"dtype {name} is not available for this {self.name} array")
        return name

    def offers(self, name: str, array: Array) -> bool:
        types = self.xp.__array_namespace_info__().dtypes(device=self.device(array))
        return name in types or (ITEMSIZE[name] == 2 and hasattr(self.xp, name))

    def forward_type(self, array: Array, natural: str, is_loss: bool) -> str:
        """The type of a forward result when the caller asked for none."""
        return natural

    def cast(self, array: Array, name: str) -> Array:
        with self.quiet():
            return self.xp.astype(array, self.type_named(name), copy=False)

    def place(self, host: Array, beside: Array) -> Array:
        """A NumPy array as one of this library's, where `beside` is."""
        clean = np.array(host, dtype=host.dtype.newbyteorder("="), order="C")
        return self.xp.asarray(clean, device=self.device(beside))

    def traced(self, value: Any, beside: Array) -> Any:
        """A list or NumPy array placed before it is checked, if a tracer cannot follow NumPy."""
        return value

    def integer_gaps(
        self, x: Array, mask: Array, axes: tuple[int, ...], work: str
    ) -> tuple[Array, Array]:
        with self.quiet():
            along = self.along(x, axes)
            return _formulas.integer_gaps(self.xp, along, x, mask, self.type_named(work))

    # Running.

    def signature(self, operands: Sequence[Any]) -> Hashable:
        """All that checking and `prepare` depend on; None if calls are not to be remembered."""
        return None

    def prepare(self, task: Task, operands: Sequence[Array]) -> Runner:
        return self.portable(task, f"{self.name} arrays run the formula with their own operations")

    def runner(self, task: Task, operands: Sequence[Array]) -> Runner:
        if (signature := self.signature(operands)) is None:
            return self.prepare(task, operands)
        key = (task, signature, switched_off.get())
        runner: Runner = self._runners.get(key) or self._runners.keep(
            key, self.prepare(task, operands)
        )
        return runner

    def run(self, task: Task, operands: Sequence[Array]) -> Array:
        return self.runner(task, operands).run(*operands)

    def portable(self, task: Task, reason: str) -> Runner:
        return Runner(partial(self.evaluate, task), False, reason)

    def evaluate(self, task: Task, *operands: Array) -> Array:
        """Run the formula with the library's own operations."""
        xp, named = self.xp, task.named(operands)
        named.pop("out", None)
        with self.quiet():
            ready = {
                name: self._ready(task, name, value, operands[0]) for name, value in named.items()
            }
            results = task.formula(xp, self.along(operands[0], task.axes), **ready)
            if isinstance(results, tuple):
                return tuple(self.finished(task, result) for result in results)
            return self.finished(task, results)

    def along(self, array: Array, axes: tuple[int, ...]) -> ArrayAlong:
        return ArrayAlong(self.xp, self.shape(array), axes, device=self.device(array))

    def quiet(self) -> AbstractContextManager[Any]:
        """Overflow and NaN are part of the formulas, and many libraries compute with NumPy."""
        return np.errstate(all="ignore")

    def finished(self, task: Task, result: Array) -> Array:
        result = self.cast(result, task.result)
        return result if task.keepdims or not task.axes else self.xp.squeeze(result, axis=task.axes)

    def filled(self, number: float, name: str, beside: Array) -> Array:
        return self.xp.full((), number, dtype=self.type_named(name), device=self.device(beside))

    def _ready(self, task: Task, name: str, value: Array, first: Array) -> Array:
        """An operand in the type that the formula expects, and able to broadcast."""
        if isinstance(value, int | float):
            return self.filled(value, task.work, first) if name == "grad" else value
        dtype = self.type_name(value)
        if dtype in FLOATS:
            value = self.cast(value, task.work)
        elif dtype in INTEGERS:
            value = self.cast(value, self.widest_integer(value))
        if name in task.squeezed and self.shape(value):
            for axis in task.axes:
                value = self.xp.expand_dims(value, axis=axis)
        return value

    def _default_type(self, array: Array, kind: str) -> str:
        defaults = self.xp.__array_namespace_info__().default_dtypes(device=self.device(array))
        return self.name_of(defaults[kind])


@cache
def generic(xp: Namespace) -> Backend:
    return Backend(xp.__name__, xp)
