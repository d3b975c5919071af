"""A public function for any definition. Those of `_api.py` spell out the same, with types."""

from collections.abc import Callable
from inspect import Parameter, Signature, signature
from typing import Any

from .._functions.definition import Definition
from .axes import LAST, UNSET
from .dispatch import call
from .signatures import calls

_OPTIONS = {"axis": LAST, "dim": UNSET, "keepdims": False, "dtype": None, "out": None}


def function_of(definition: Definition) -> Callable[..., Any]:
    """It takes the operands, by position or by name, and then the usual options by name."""
    defaults = {name: role.default for name, role in definition.roles.items()}

    @calls(definition)
    def function(*args: Any, **named: Any) -> Any:
        if unknown := [name for name in named if name not in defaults and name not in _OPTIONS]:
            raise TypeError(f"{definition.name} has no argument {unknown[0]}")
        named = {**defaults, **_OPTIONS, **dict(zip(defaults, args, strict=False)), **named}
        given = tuple(named[name] for name in [*defaults, "out"])
        options = named["axis"], named["dim"], named["dtype"], bool(named["keepdims"])
        return call(definition, given, *options)

    own = signature(definition.formula).parameters
    operands = [
        own[name] if own[name].default is Parameter.empty else own[name].replace(default=default)
        for name, default in defaults.items()
    ]
    options = [Parameter(name, Parameter.KEYWORD_ONLY, default=v) for name, v in _OPTIONS.items()]
    function.__signature__ = Signature([*operands, *options])  # type: ignore[attr-defined]
    function.__name__ = definition.name
    return function
