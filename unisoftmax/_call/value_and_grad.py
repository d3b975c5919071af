"""`value_and_grad`: a function's value and the gradient of its sum, from one kernel."""

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any

from .._backends.base import Backend, Memo, Runner
from .._backends.lookup import array_backend_of, backend_of
from .._graph.program import Program
from .._loading import is_dynamo_tracing
from .._switch import switched_off
from .._tracing.calls import TracedCall, leader, traced
from .._tracing.stages import program_of
from .._tracing.values import TracedValue, Untraceable
from .._types import FLOATS
from . import containers, programs
from .signatures import bound_call, public_call

_runs = Memo()


def value_and_grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0
) -> Callable[..., tuple[Any, Any]]:
    """A function that gives ``(value, gradient)``, from one kernel and on every back end.

    Parameters
    ----------
    function : callable
        One of unisoftmax's, or any that `fuse` can trace. Any other is a `TypeError` when it is
        called, which names the step.
    argnums : int or tuple of int
        The positions of the arguments to differentiate. A tuple gives a tuple of gradients.

    The gradient is that of the value's sum. It has its argument's shape and type.

    Examples
    --------
    >>> from unisoftmax import cross_entropy, value_and_grad
    >>> loss, gradient = value_and_grad(cross_entropy)([[0.0, 0.0]], [1], reduction="mean")
    >>> print(loss.round(4), gradient)
    0.6931 [[ 0.5 -0.5]]
    """
    if not callable(function):
        raise TypeError(f"value_and_grad takes a function, not {function!r}")
    is_several = isinstance(argnums, tuple | list)
    places = tuple(argnums) if isinstance(argnums, tuple | list) else (argnums,)
    if not places or not all(type(place) is int for place in places):
        raise TypeError(f"argnums must be an integer or a tuple of integers, not {argnums!r}")

    @wraps(function, updated=())
    def both(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        if is_dynamo_tracing():
            from .compiled import value_and_gradients

            value, gradients = value_and_gradients(function, places, args, kwargs)
        elif any(map(containers.library_of, (*args, *kwargs.values()))):
            value, gradients = _of_containers(function, places, args, kwargs)
        else:
            value, gradients = _Differentiation(function, places, args, kwargs).run()
        return value, tuple(gradients) if is_several else gradients[0]

    both.path = lambda *a, **k: _Differentiation(function, places, a, k).path()  # type: ignore[attr-defined]
    return both


def _of_containers(
    function: Callable[..., Any], places: Sequence[int], args: Any, kwargs: Any
) -> tuple[Any, Sequence[Any]]:
    if not hasattr(function, "definition"):
        raise TypeError(
            "value_and_grad takes labelled arrays and columns only for unisoftmax's own functions, "
            "since the steps of any other would not align them; pass their plain arrays"
        )
    definition, given, axis, dtype, keepdims = bound_call(function, args, kwargs)
    plain = containers.Unwrapped(definition, given, axis, keepdims)
    _, args, kwargs = public_call(definition, plain.given, plain.axis, dtype, keepdims)
    value, gradients = _Differentiation(function, places, args, kwargs).run()
    return plain.rewrapped(value), list(map(plain.like_first, gradients))


class _Differentiation:
    def __init__(
        self,
        function: Callable[..., Any],
        places: Sequence[int],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
    ) -> None:
        self._name = getattr(function, "__name__", "the function")
        args = list(args)
        for place in places:
            if not -len(args) <= place < len(args):
                raise TypeError(f"argnums has {place}, but {len(args)} arguments are positional")
            if array_backend_of(args[place]) is None:
                array = containers.plain(f"argument {place}", args[place])
                args[place] = backend_of(array).adopt(array, f"argument {place}")
        backend, first = leader(args, kwargs)  # type: ignore[misc]
        self._backend: Backend = backend
        self._call = self._traced(function, args, kwargs, first)
        self._wanted = tuple(self._argument(place % len(args)) for place in places)
        self._outputs = tuple(m for m in self._call.members if type(m) is TracedValue)

    def run(self) -> tuple[Any, Sequence[Any]]:
        call, key = (
            self._call,
            (self._outputs, self._wanted, len(self._call.operands), switched_off()),
        )
        if (run := _runs.get(key) if call.has_signature else None) is None:
            run = programs.runner(self._backend, self._program(), call.operands)
            run = _runs.keep(key, run) if call.has_signature else run
        results = iter(run(*call.operands))
        members = [next(results) if type(m) is TracedValue else m for m in call.members]
        return call.rebuilt(members), list(results)

    def path(self) -> tuple[str, Runner]:
        backend, operands = self._backend, self._call.operands
        return backend.name, programs.path(backend, self._program(), operands, backend.explained)

    def _traced(
        self, function: Callable[..., Any], args: Any, kwargs: Any, first: Any
    ) -> TracedCall:
        try:
            return traced(function, args, kwargs, self._backend, first)
        except Untraceable as reason:
            raise self._refusal(reason) from None
        except Exception as error:
            failure = error
        function(*args, **kwargs)  # If the fault is the function's own, it raises it again.
        raise self._refusal(failure) from failure

    def _argument(self, place: int) -> TracedValue:
        if (value := self._call.arguments.get(place)) is None:
            raise TypeError(
                f"argument {place} must be a {self._backend.name} array, as the others are"
            )
        if value.dtype not in FLOATS:
            raise TypeError(f"argument {place} is {value.dtype}; only floats have a gradient")
        return value

    def _program(self) -> Program:
        if not any(value.dtype in FLOATS for value in self._outputs):
            raise self._refusal("it returns no floats that it has computed, alone or in a tuple")
        operands = self._call.operands
        arrays = [value for value in operands if hasattr(value, "shape")]
        if len({str(self._backend.device(array)) for array in arrays}) > 1:
            raise ValueError(f"the arrays of {self._name} are on several devices")
        integer = self._backend.widest_integer(arrays[0])
        try:
            return program_of(self._outputs, len(operands), integer, self._wanted)
        except Untraceable as reason:
            raise self._refusal(reason) from None

    def _refusal(self, reason: object) -> TypeError:
        return TypeError(f"value_and_grad cannot trace {self._name}: {reason}")
