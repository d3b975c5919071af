"""Say which path a call would take."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from .._backends.lookup import backend_of
from .._functions.jacobian import diagonal
from . import containers, jacobian, programs
from . import out as out_argument
from .checked import CheckedCall
from .signatures import bound_call


class Explanation(NamedTuple):
    """The path that a call would take: whether a generated kernel runs, and which or why not."""

    function: str
    backend: str
    fused: bool
    reason: str

    def __str__(self) -> str:
        path = "fused" if self.fused else "portable"
        return f"{self.function} on {self.backend}: {path} ({self.reason})"


def explain(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Explanation:
    """Say which path ``function(*args, **kwargs)`` would take, without making the call.

    Bad arguments raise as they would in the call. A kernel that the call needs is compiled now.

    Examples
    --------
    >>> from unisoftmax import explain, softmax
    >>> explain(softmax, [[1.0, 2.0], [3.0, 4.0]], axis=0).backend
    'NumPy'
    """
    if inspect.ismethod(function):
        args, function = (function.__self__, *args), function.__func__
    if path := getattr(function, "path", None):
        library, runner = path(*args, **kwargs)
        return Explanation(function.__name__, library, runner.fused, runner.reason)
    if not hasattr(function, "definition"):
        raise TypeError(
            "explain takes one of unisoftmax's array functions, or a function from fuse or "
            f"value_and_grad, not {function!r}"
        )
    definition, wrapped, axis, dtype, keepdims = bound_call(function, args, kwargs)
    plain = containers.Unwrapped(definition, wrapped, axis, keepdims)
    backend, out = backend_of(plain.given[0]), kwargs.get("out")
    if definition is diagonal:
        runner = backend.explained(*jacobian.last_step(backend, *plain.given))
    else:
        call = CheckedCall(
            backend, definition, plain.given, plain.axis, dtype, keepdims, out is None
        )
        prepared = call.program, call.operands, backend.explained
        runner = programs.path(
            backend, *prepared if out is None else out_argument.writing(call, out)
        )
    return Explanation(function.__name__, backend.name, runner.fused, runner.reason)
