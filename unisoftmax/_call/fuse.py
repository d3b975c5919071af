"""`fuse`: a user's function as one kernel, wherever that changes nothing but its cost."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import wraps
from typing import Any, TypeVar

from .._backends.base import Memo, Runner
from .._backends.strided import Strided
from .._loading import is_dynamo_tracing
from .._switch import switched_off
from .._tracing.calls import TracedCall, leader, traced
from .._tracing.reshaping import unchanged
from .._tracing.stages import COSTLY, program_of
from .._tracing.values import TracedStep, TracedValue, Untraceable, steps_of
from . import programs

F = TypeVar("F", bound=Callable[..., Any])

# Tracing a step costs what sweeping this many entries does, and a call costs a few steps more.
# On a GPU, launching a step costs more than tracing it.
ENTRIES_A_STEP, _STEPS_A_CALL = 24_000, 4
_runners = Memo()


def fuse(function: F) -> F:
    """Run an array-API function as one kernel, with no full-size temporary.

    The result is that of the function as written, to rounding. Operators, elementwise functions,
    ``sum``, ``mean``, ``max``, ``min`` and unisoftmax's functions are fused, if all reduce along
    the same axes. Anything else runs as written, and `explain` says why.

    The function runs on stand-ins for its arrays at each call, and again on the arrays themselves
    if it turns out not to be fused. So it should have no side effects.

    Examples
    --------
    >>> import numpy as np
    >>> from unisoftmax import explain, fuse, softmax
    >>> @fuse
    ... def capped(x, cap):
    ...     return softmax(cap * np.tanh(x / cap))
    >>> explain(capped, np.ones((500, 500)), 30.0).fused
    True
    """
    if not callable(function):
        raise TypeError(f"fuse takes a function, not {function!r}")
    not_fused = Memo()  # Calls like these are not traced again.

    @wraps(function)
    def fused(*args: Any, **kwargs: Any) -> Any:
        if is_dynamo_tracing():
            return function(*args, **kwargs)
        if (likeness := _likeness(args, kwargs)) is not None and likeness not in not_fused:
            _, runner, is_lasting = _path(function, args, kwargs)
            if runner.fused:
                return runner.run()
            if is_lasting:
                not_fused.keep(likeness, None)
        return function(*args, **kwargs)

    def path(*args: Any, **kwargs: Any) -> tuple[str, Runner]:
        not_fused.clear()  # So that the next call does as it is told here.
        return _path(function, args, kwargs, raises=True)[:2]

    fused.path = path  # type: ignore[attr-defined]
    return fused  # type: ignore[return-value]


def _likeness(args: Sequence[Any], kwargs: Mapping[str, Any]) -> Hashable:
    """What usually decides whether a call is fused. If it misleads, only time is lost."""
    key: list[Any] = [*kwargs]
    for value in (*args, *kwargs.values()) if kwargs else args:
        if (kind := type(value)) is float:
            continue
        if kind is bool or kind is str or (kind is int and -9 < value < 9):  # Perhaps an axis.
            key.append(value)
        else:
            key += kind, getattr(value, "shape", None), getattr(value, "itemsize", None)
    try:
        return hash(tuple(key))
    except TypeError:  # A symbolic shape: something else is tracing the call.
        return None


def _path(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    raises: bool = False,
) -> tuple[str, Runner, bool]:
    """The back end's name, a runner of no arguments, and whether a like call would get the same."""

    def as_written(name: str, reason: str, is_lasting: bool = True) -> tuple[str, Runner, bool]:
        return name, Runner(function, False, f"as written: {reason}"), is_lasting

    if (found := leader(args, kwargs)) is None:
        return as_written("no library", "no argument is an array")
    backend, first = found
    if not isinstance(backend, Strided):
        return as_written(backend.name, f"{backend.name} runs the function's own steps")
    if reason := switched_off() or backend.is_watched():
        return as_written(backend.name, reason, is_lasting=False)
    try:
        call = traced(function, args, kwargs, backend, first)
        return backend.name, _runner(backend, call), True
    except Untraceable as reason:
        return as_written(backend.name, str(reason))
    except Exception as error:  # If the fault is the function's own, it raises it again.
        if raises:
            function(*args, **kwargs)
        return as_written(backend.name, f"tracing raised {type(error).__name__}: {error}")


def _runner(backend: Strided, call: TracedCall) -> Runner:
    if call.has_escaped:
        raise Untraceable("the function keeps an array, or returns one in another container")
    if not call.has_signature:
        raise Untraceable("an array is of a subclass, or is not plain memory")
    outputs = tuple(dict.fromkeys(m for m in call.members if type(m) is TracedValue and m.step))
    key = outputs, len(call.operands)
    known = _runners.get(key) or _runners.keep(key, _prepared(backend, outputs, call.operands))

    def run() -> Any:
        results = dict(zip(outputs, known.run(*call.operands), strict=True))
        return call.rebuilt(
            [
                (results[m] if m.step else call.operands[m.index]) if type(m) is TracedValue else m
                for m in call.members
            ]
        )

    return Runner(run, True, known.reason)


def _prepared(backend: Strided, outputs: Sequence[TracedValue], operands: Sequence[Any]) -> Runner:
    if not outputs:
        raise Untraceable("the function computes nothing from its arguments")
    if any(map(_is_view_of_another, outputs, [outputs] * len(outputs))):
        raise Untraceable("a result shares its memory with another array")
    devices = [backend.device(value) for value in operands if hasattr(value, "shape")]
    if devices.count(devices[0]) < len(devices):  # CuPy's cannot go into a set.
        raise Untraceable("the arrays are on several devices")
    steps = steps_of(outputs)
    spared = sum(map(_entries_spared, steps))
    if not backend.is_on_gpu(operands[0]) and spared < ENTRIES_A_STEP * (
        len(steps) + _STEPS_A_CALL
    ):
        raise Untraceable("the arrays are too small to gain")
    program = program_of(outputs, len(operands), "int64")
    if not (runner := programs.path(backend, program, operands, backend.explained)).fused:
        raise Untraceable(runner.reason)
    return runner._replace(run=programs.runner(backend, program, operands))


def _entries_spared(step: TracedStep) -> float:
    """Fusing spares a reduction little: it makes no temporary, and ours are kernels already."""
    share = 0.4 if step.reduces else 2 if step.name in COSTLY else 1
    return share * max(value.entries for value in (*step.args, *step.results))


def _is_view_of_another(value: TracedValue, outputs: Sequence[TracedValue]) -> bool:
    while value.step and value.step.task.formula is unchanged:
        (value,) = value.step.args
        if value.step is None or value in outputs:
            return True
    return False
