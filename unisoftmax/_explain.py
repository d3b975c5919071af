"""Say which path a call would take."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from . import _api, _arguments
from ._axes import LAST, UNSET, chosen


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
    if getattr(function, "__module__", None) != _api.__name__:
        raise TypeError(f"explain takes one of unisoftmax's array functions, not {function!r}")
    bound = inspect.signature(function).bind(*args, **kwargs)
    bound.apply_defaults()
    given = bound.arguments
    given["axis"] = chosen(given.get("axis", LAST), given.pop("dim", UNSET))
    backend, task, operands, _ = getattr(_arguments, function.__name__)(**given)
    runner = backend.runner(task, operands)
    return Explanation(function.__name__, backend.name, runner.fused, runner.reason)
