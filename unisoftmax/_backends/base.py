"""Any array-API library: tasks run on its own namespace. Other back ends refine this."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._graph.task import Task
from .._switch import switched_off
from .._types import FLOATS, ITEMSIZE, ORDINARY_LIMIT, Array, Namespace
from .portable import Evaluator

_LEAST_ORDINARY = 1 / ORDINARY_LIMIT


class Runner(NamedTuple):
    # From the operands of any call with the same signature to a sequence of results.
    run: Callable[..., Any]
    fused: bool
    reason: str


class Memo(dict[Hashable, Any]):
    """A cache that starts afresh when full, since a lookup must cost no more than a dict's."""

    def keep(self, key: Hashable, value: Any) -> Any:
        if len(self) >= 2048:
            self.clear()
        self[key] = value
        return value


def number_signature(value: Any) -> Hashable:
    """All that the checks ask of a Python number; None for anything else."""
    if type(value) is float:
        if value == 1.0 or not _LEAST_ORDINARY < value < ORDINARY_LIMIT:
            return value
        return "below 1" if value < 1 else "above 1"
    return (int, value) if type(value) is int else None


class Backend:
    refused_types: tuple[str, ...] = ()
    gives_scalars = False  # In place of arrays with no dimensions.
    follows_array_api = True
    has_wide_numbers = False  # Whether a number that scales halves is left in float32.

    def __init__(self, name: str, evaluator: Evaluator) -> None:
        self.name, self.evaluator, self.xp = name, evaluator, evaluator.xp
        self._runners = Memo()

    # What the checks ask.

    def adopt(self, value: Any, name: str) -> Array:
        """The value as one of the library's dense arrays."""
        return value

    def shape(self, array: Array) -> tuple[Any, ...]:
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

    def default_float(self, array: Array) -> str:
        return self._default_type(array, "real floating")

    def widest_integer(self, array: Array) -> str:
        return self._default_type(array, "indexing")

    def offers(self, dtype: str, array: Array) -> bool:
        types = self.xp.__array_namespace_info__().dtypes(device=self.device(array))
        return dtype in types or (ITEMSIZE[dtype] == 2 and hasattr(self.xp, dtype))

    def requested_type(self, dtype: Any, array: Array) -> str:
        if (name := self.name_of(dtype)) not in FLOATS:
            raise TypeError(f"dtype must be float16, bfloat16, float32 or float64, not {dtype!r}")
        if not self.offers(name, array):
            raise TypeError(f"dtype {name} is not available for this {self.name} array")
        return name

    def widens(self, array: Array, where: str) -> bool:
        """Whether mixed precision is on, for a function that it widens `where`."""
        return False

    def place(self, host: Array, beside: Array) -> Array:
        """A NumPy array as one of this library's, where `beside` is."""
        clean = np.array(host, dtype=host.dtype.newbyteorder("="), order="C")
        return self.xp.asarray(clean, device=self.device(beside))

    def exports(self) -> bool:
        """Whether a program is being written for a runtime that has operators of its own."""
        return False

    def array_api(self) -> Namespace:
        """The namespace that `array_api_compat.array_namespace` gives for its arrays."""
        return self.xp

    # Some libraries' losses look for the logits on an array of probabilities.

    def wants_logits(self) -> bool:
        return False

    def attach_logits(self, probabilities: Array, logits: Array) -> None:
        raise NotImplementedError

    # Running.

    def signature(self, operands: Sequence[Any]) -> Hashable:
        """All that the checks and `prepare` depend on; None if the call is not to be remembered."""
        return None

    def prepare(self, task: Task, operands: Sequence[Array]) -> Runner:
        return self.portable(task, f"{self.name} arrays run the formula with their own operations")

    def portable(self, task: Task, reason: str) -> Runner:
        return Runner(partial(self.evaluator.run, task), False, reason)

    def explained(self, task: Task, operands: Sequence[Array]) -> Runner:
        """A runner whose path is known, though finding it may cost more than a call."""
        return self.runner(task, operands)

    def runner(self, task: Task, operands: Sequence[Array]) -> Runner:
        if (signature := self.signature(operands)) is None:
            return self.prepare(task, operands)
        key = (task, signature, switched_off())
        known: Runner | None = self._runners.get(key)
        return known or self._runners.keep(key, self.prepare(task, operands))

    def run(self, task: Task, operands: Sequence[Array]) -> Sequence[Array]:
        results: Sequence[Array] = self.runner(task, operands).run(*operands)
        return results

    def _default_type(self, array: Array, kind: str) -> str:
        defaults = self.xp.__array_namespace_info__().default_dtypes(device=self.device(array))
        return self.name_of(defaults[kind])
