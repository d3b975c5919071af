"""Between a public function's own arguments, and those of a call of its definition."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from .._functions.definition import Definition, Variants
from .axes import LAST, UNSET, Axes, chosen

F = TypeVar("F", bound=Callable[..., Any])

# For each definition: its public function, and any option that chooses it.
_public: dict[Definition, tuple[Callable[..., Any], dict[str, Any]]] = {}


def calls(definition: Definition | Variants) -> Callable[[F], F]:
    """Mark a function whose parameters are named as the definition's roles."""

    def mark(function: F) -> F:
        function.definition = definition  # type: ignore[attr-defined]
        if isinstance(definition, Definition):
            _public[definition] = function, {}
        else:
            for value, variant in definition.definitions.items():
                _public[variant] = function, {definition.option: value}
        return function

    return mark


class BoundCall(NamedTuple):
    definition: Definition
    given: tuple[Any, ...]  # An argument for each role, and then any `out`.
    axis: Axes
    dtype: Any
    keepdims: bool


def bound_call(function: Any, args: Sequence[Any], options: Mapping[str, Any]) -> BoundCall:
    bound = inspect.signature(function).bind(*args, **options)
    bound.apply_defaults()
    named = bound.arguments
    definition = function.definition.chosen(named)
    given = tuple(named[name] for name in (*definition.roles, "out") if name in named)
    axis = chosen(named.get("axis", LAST), named.get("dim", UNSET))
    return BoundCall(definition, given, axis, named.get("dtype"), bool(named.get("keepdims")))


def public_call(
    definition: Definition, given: Sequence[Any], axis: Axes, dtype: Any, keepdims: bool
) -> tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]:
    """The function, its arguments by position, and those by name that are not at their default."""
    function, choice = _public[definition]
    named = dict(zip((*definition.roles, "out"), given, strict=False))
    named |= {"axis": axis, "dtype": dtype, "keepdims": keepdims, **choice}
    args, options = [], {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.default is parameter.empty:
            args.append(named[name])
        elif name in named and named[name] is not parameter.default:
            options[name] = named[name]
    return function, tuple(args), options
