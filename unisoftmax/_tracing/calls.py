"""Trace one call of a function, and find the program for it."""

import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from .._backends.base import Backend
from .._backends.lookup import array_backend_of
from .._backends.numpy import NUMPY
from .._types import Array
from .library import tracing
from .recording import is_recorded
from .trace import Trace
from .values import TracedValue, Untraceable


class TracedCall(NamedTuple):
    operands: list[Any]
    arguments: dict[int, TracedValue]  # By their positions.
    members: list[Any]  # Of the result: a `TracedValue`, or whatever else the function gave.
    rebuilt: Callable[[list[Any]], Any]  # The result, from its members.
    has_signature: bool
    has_escaped: bool  # Whether the function has kept a stand-in, or put one in another container.


def leader(args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Backend, Array] | None:
    """The first array, and its back end. A NumPy array follows another library's."""
    found = None
    for value in (*args, *kwargs.values()):
        if (backend := array_backend_of(value)) is NUMPY:
            found = found or (backend, value)
        elif backend is not None:
            return backend, value
    return found


def traced(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    backend: Backend,
    first: Array,
) -> TracedCall:
    trace, stand_in = Trace(backend, first), tracing(backend).stand_in
    operands, refusals, arguments = trace.operands, trace.refusals, {}

    def replaced(place: Any, value: Any) -> Any:
        if array_backend_of(value) is not backend:
            return value
        arguments[place] = trace.array(value)
        return stand_in(trace, arguments[place], True)

    try:
        result = function(
            *map(replaced, range(len(args)), args), **{k: replaced(k, v) for k, v in kwargs.items()}
        )
    except Exception:
        if not refusals:
            raise
    if refusals:
        raise Untraceable(refusals[0])
    is_tuple = type(result) is tuple or hasattr(type(result), "_make")
    rebuilt = getattr(type(result), "_make", tuple) if is_tuple else _only
    members = [
        member.value if is_recorded(member) and member.trace is trace else member
        for member in (result if is_tuple else [result])
    ]
    has_signature, left = trace.has_signature, weakref.ref(trace)
    trace = result = None  # type: ignore[assignment]
    return TracedCall(operands, arguments, members, rebuilt, has_signature, left() is not None)


def _only(members: list[Any]) -> Any:
    return members[0]
