"""A library, as a traced function sees it: a namespace, and a back end for our own functions."""

from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from .._backends import lookup
from .._backends.base import Backend, Runner, number_signature
from .._backends.numpy import NUMPY
from .._graph.task import Task
from .._types import ITEMSIZE, Array
from .recording import RECORDERS, is_recorded, values_of
from .stand_in import StandIn
from .trace import step_of
from .values import TracedValue, Untraceable

_ASK_ONLY_TYPES = ("can_cast", "finfo", "iinfo", "result_type")


class Tracing(Backend):
    """Its arrays are stand-ins, and real ones that they meet. To run a task is to record it."""

    def __init__(self, real: Backend) -> None:
        super().__init__(real.name, real.evaluator)
        self._real = real
        self._dtypes: dict[str, Any] = {}
        self.refused_types, self.has_wide_numbers = real.refused_types, real.has_wide_numbers
        # A library that is not of the array API promotes as NumPy does.
        self._modelled = real if real.follows_array_api else NUMPY
        self.xp = self._modelled.array_api()
        self.namespace = _TracedNamespace(self.xp)
        self.stand_in: type[StandIn] = type(
            "StandIn", (StandIn,), {"__slots__": (), "library": self}
        )
        lookup.register(self.stand_in, self)

    # What recording asks.

    def model(self, value: TracedValue, beside: Array) -> Array:
        """An array of its type and rank, with one entry at most."""
        library = self._modelled
        ones = np.ones([int(size != 0) for size in value.shape], bool)
        return library.evaluator.cast(library.place(ones, beside), value.dtype)

    def type_of(self, name: str, function: Callable[..., Any], *models: Any) -> str:
        with np.errstate(all="ignore"):
            result = function(*models)
        if not hasattr(result, "dtype") or self._modelled.type_name(result) not in ITEMSIZE:
            raise Untraceable(f"{name} gives no array of real numbers")
        return self._modelled.type_name(result)

    def dtype_named(self, name: str, beside: Array) -> Any:
        if name not in self._dtypes:
            self._dtypes[name] = self.model(TracedValue((), name, None, 0), beside).dtype
        return self._dtypes[name]

    # What the checks of our own functions ask.

    def adopt(self, value: Any, name: str) -> Array:
        return value if is_recorded(value) else self._real.adopt(value, name)

    def shape(self, array: Array) -> tuple[Any, ...]:
        return array.shape if is_recorded(array) else self._real.shape(array)

    def type_name(self, array: Array) -> str:
        return str(array.value.dtype) if is_recorded(array) else self._real.type_name(array)

    def name_of(self, dtype: Any) -> str:
        return self._real.name_of(dtype)

    def device(self, array: Array) -> Any:
        return self._real.device(_real_array(array))

    def default_float(self, array: Array) -> str:
        return self._real.default_float(_real_array(array))

    def widest_integer(self, array: Array) -> str:
        return self._real.widest_integer(_real_array(array))

    def offers(self, dtype: str, array: Array) -> bool:
        return self._real.offers(dtype, _real_array(array))

    def widens(self, array: Array, where: str) -> bool:
        return self._real.widens(_real_array(array), where)

    def place(self, host: Array, beside: Array) -> Array:
        return host if self._real is NUMPY else self._real.place(host, _real_array(beside))

    def signature(self, operands: Sequence[Any]) -> Hashable:
        key: list[Hashable] = [self]
        for value in operands:
            if value is None or type(value) is self.stand_in:
                key.append(value is not None and value.value)
            elif (known := number_signature(value) or self._real.signature((value,))) is None:
                return None
            else:
                key.append(known)
        return tuple(key)

    def prepare(self, task: Task, operands: Sequence[Array]) -> Runner:
        if not any(map(is_recorded, operands)):
            return self._real.runner(task, operands)
        return Runner(partial(self._record, task, object()), False, "the function is being traced")

    def _record(self, task: Task, identity: object, *operands: Any) -> list[StandIn]:
        """`identity` stands for the task, which is slow to hash."""
        first = next(filter(is_recorded, operands))
        values = tuple(
            [
                first.trace.shared_number(port.name, v)
                if port.kind == "number"
                else values_of(first, [v])[0]
                for port, v in zip(task.inputs, operands, strict=True)
            ]
        )
        results = first.trace.step((identity, values), step_of, task, values, True)
        return [self.stand_in(first.trace, result) for result in results]


@cache
def tracing(real: Backend) -> Tracing:
    return Tracing(real)


def _real_array(array: Array) -> Array:
    return array.trace.first if is_recorded(array) else array


class _TracedNamespace:
    """The library's own, but that its functions record a call on stand-ins."""

    def __init__(self, real: Any) -> None:
        self._real = real

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._real, name)
        if name in _ASK_ONLY_TYPES or (callable(found) and not isinstance(found, type)):
            found = partial(_call, name, found)
        setattr(self, name, found)
        return found


def _call(name: str, function: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    first = args[0] if args and is_recorded(args[0]) else None
    if first is None:
        listed = (item for arg in args if type(arg) in (list, tuple) for item in arg)
        first = next(filter(is_recorded, (*args, *options.values(), *listed)), None)
    if first is None:
        return function(*args, **options)
    if name in RECORDERS:
        return RECORDERS[name](function, *args, **options)
    if name not in _ASK_ONLY_TYPES:
        first.trace.refuse(f"xp.{name} is not among the steps that are fused")
    models = (a.library.model(a.value, a.trace.first) if is_recorded(a) else a for a in args)
    return function(*models, **options)
