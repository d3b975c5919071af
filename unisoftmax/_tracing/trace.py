"""One run of a function on stand-ins.

Every call is traced, so nothing that the function reads can go stale. That is quick because values
are shared: the same step on the same values gives the very same objects as last time, and so the
results alone identify the program.
"""

import sys
from bisect import bisect
from collections.abc import Callable, Hashable
from typing import Any, NoReturn

import numpy as np

from .._backends.base import Backend, Memo
from .._backends.lookup import backend_of
from .._backends.numpy import NUMPY
from .._graph.task import Task, shape_of
from .._types import ITEMSIZE, Array
from .values import TracedStep, TracedValue, Untraceable

_FLOAT_LIMITS = (65504.0, 3.4028234e38, sys.float_info.max)
_shared = Memo()


class Trace:
    def __init__(self, backend: Backend, first: Array) -> None:
        self.backend, self.first = backend, first
        self.operands: list[Any] = []  # Arguments, and the arrays and numbers that they meet.
        self.refusals: list[str] = []  # Kept, since the function may catch the exception.
        self.has_signature = True  # Whether the values say all that a runner depends on.
        self._mode = backend.signature(())
        self._known: dict[Hashable, TracedValue] = {}

    def refuse(self, reason: str) -> NoReturn:
        self.refusals.append(reason)
        raise Untraceable(reason)

    def operand(self, given: Any) -> TracedValue:
        """For a number or an array that the function has not computed from its stand-ins."""
        if type(given) in (float, int, bool):
            return self._number(given)
        if isinstance(given, np.generic):
            return (
                self.array(np.asarray(given))
                if self.backend is NUMPY
                else self._number(given.item())
            )
        if id(given) not in self._known:
            if isinstance(given, list | tuple) or backend_of(given) is not self.backend:
                self.refuse(f"a {type(given).__name__} meets {self.backend.name} arrays")
            self._known[id(given)] = self.array(given)
        return self._known[id(given)]

    def shared_number(self, name: str, number: float) -> TracedValue:
        """Two of our functions at one temperature can then share their exponentials."""
        if (name, number) not in self._known:
            self._known[name, number] = self._number(number)
        return self._known[name, number]

    def array(self, array: Array) -> TracedValue:
        backend, place = self.backend, len(self.operands)
        self.operands.append(array)
        if (signature := backend.signature((array,))) is None:
            self.has_signature, array = False, backend.adopt(array, "an argument")
            signature, self.operands[place] = (
                (backend.shape(array), backend.type_name(array)),
                array,
            )
        key = backend, place, signature
        known: TracedValue | None = _shared.get(key)
        return known or _shared.keep(key, self._checked(array, place))

    def step(self, key: Hashable, make: Callable[..., TracedStep], *args: Any) -> list[TracedValue]:
        """The step's results. `make(*args)` is called only if it has not been seen before."""
        if self._mode and self.backend.signature(()) != self._mode:
            self.refuse(f"the function changes a mode of {self.backend.name}, such as no_grad")
        try:
            known: list[TracedValue] = _shared.get(key) or _shared.keep(key, make(*args).results)
        except Untraceable as reason:
            self.refuse(str(reason))
        return known

    def _number(self, number: float) -> TracedValue:
        """Only what a library's types and errors may depend on tells two numbers apart."""
        if type(number) is float:
            dtype, size = "float64", bisect(_FLOAT_LIMITS, abs(number))
        else:
            dtype = "bool" if type(number) is bool else "int64"
            number = int(number)
            size = number.bit_length() * (-1 if number < 0 else 1)
        key = dtype, len(self.operands), size
        self.operands.append(number)
        known: TracedValue | None = _shared.get(key)
        return known or _shared.keep(key, TracedValue((), dtype, None, key[1], is_number=True))

    def _checked(self, array: Array, place: int) -> TracedValue:
        backend = self.backend
        if (dtype := backend.type_name(array)) not in ITEMSIZE or dtype == "uint64":
            self.refuse(f"an array has the type {dtype}")
        return TracedValue(backend.shape(array), dtype, None, place)


def step_of(task: Task, args: tuple[TracedValue, ...], reduces: bool) -> TracedStep:
    step, sizes = TracedStep(task, args, reduces), task.shape([arg.shape for arg in args])
    for k, port in enumerate(task.outputs):
        step.results.append(TracedValue(shape_of(port.axes, sizes), port.dtype, step, k))
    return step
