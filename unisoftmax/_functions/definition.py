"""A function's definition: all that is known about it, in one place."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import cache, partial
from typing import Any, Literal, TypeAlias, TypeVar

from .._graph.nodes import Kind
from .._graph.recorder import Along, Recorder, Symbol
from .._graph.reverse import Backward, with_backward
from .._graph.task import Formula
from .._types import Array
from .roles import Full, PerSlice, Role, Temperature
from .temperature import Divisor

Text: TypeAlias = Callable[..., Any]  # f(xp, along, **operands) -> an array, or a tuple of them
T = TypeVar("T", bound=Text)
# Where mixed precision makes a half result float32, as it does for the framework's own function.
Widens: TypeAlias = Literal["never", "on accelerators", "everywhere"]


class Differentiable:
    """A formula, and any hand-written backwards. Another formula may call it."""

    def __init__(self, formula: Text) -> None:
        self.formula, self.name = formula, formula.__name__
        self.parameters = parameters(formula)
        self._backwards: dict[str, Text] = {}

    def gradient_to(self, operand: str) -> Callable[[T], T]:
        """Give the gradient to an operand by hand, where reverse mode would lose accuracy.

        The backward takes, by name, any of the operands, the result `y` and the gradient `grad` to
        it. If there are several results, those are tuples. It must be linear in `grad`.
        """
        if operand not in self.parameters or {"y", "grad"} & set(self.parameters):
            raise ValueError(f"{self.name} must have an operand {operand}, and none y or grad")

        def register(backward: T) -> T:
            self._backwards[operand] = backward
            return backward

        return register

    def __call__(self, xp: Recorder, along: Along, *args: Array, **named: Array) -> Any:
        named |= zip(self.parameters, args, strict=False)
        operands = self._prepared(along, {k: v for k, v in named.items() if v is not None})
        if not self._backwards:
            return self.formula(xp, along, **operands)
        parts = [(name, part) for name, value in operands.items() for part in _parts(value)]

        def formula(*aliases: Symbol) -> Sequence[Symbol]:
            supply = iter(aliases)
            own = {name: _refilled(value, supply.__next__) for name, value in operands.items()}
            return _several(self.formula(xp, along, **own))

        def backward(name: str, results: Sequence[Symbol], grads: Sequence[Symbol]) -> Array:
            offered = {**operands, "y": _one_or_tuple(results), "grad": _one_or_tuple(grads)}
            return with_those_taken(self._backwards[name], xp, along, offered)

        # Of a `Divisor`, the temperature takes the whole gradient, and its factors none.
        backwards: dict[int, Backward] = {
            k: partial(backward, name) if part is _head(operands[name]) else lambda *_: None
            for k, (name, part) in enumerate(parts)
            if name in self._backwards
        }
        return _one_or_tuple(with_backward(formula, [part for _, part in parts], backwards))

    def _prepared(self, along: Along, operands: dict[str, Array]) -> dict[str, Array]:
        return operands


# By their identities, for a tracer that can pass only numbers along.
DEFINITIONS: dict[int, Definition] = {}
# Parameters that no caller passes; see `Logits` and `with_reductions`.
_SUPPLIED = {"offset", "divisor"}


class Definition(Differentiable):
    is_total = False  # Whether its per-slice results are summed over all slices.
    counted: Text | None = None  # What each slice adds to the divisor of a mean.

    def __init__(
        self,
        formula: Text,
        roles: dict[str, Role],
        gives: Sequence[Full | PerSlice],
        widens: Widens,
        logits: Text | None = None,
        exported: Text | None = None,
    ) -> None:
        super().__init__(formula)
        if set(roles) != set(self.parameters) - _SUPPLIED:
            raise TypeError(f"{self.name} takes {self.parameters}, but has roles for {[*roles]}")
        self.roles, self.gives, self.widens = roles, tuple(gives), widens
        self.logits = logits and Definition(logits, roles, gives, widens)
        self.exported = exported and Definition(exported, roles, gives, widens)
        self._register()

    def chosen(self, options: Mapping[str, Any]) -> Definition:
        return self

    def total(self, counted: Text | None = None) -> Definition:
        other = copy(self)
        other.is_total, other.counted = True, counted
        other._register()
        return other

    def _register(self) -> None:
        self.identity = id(self)
        DEFINITIONS[self.identity] = self

    def _prepared(self, along: Along, operands: dict[str, Array]) -> dict[str, Array]:
        """A backward's result for a broadcast operand then stands for each entry, and is summed."""
        full = [name for name, role in self.roles.items() if role.kind == "full"]
        return operands | {name: along.spread(operands[name]) for name in full if name in operands}


class Variants:
    """The definitions behind one public function, and the option that chooses among them."""

    def __init__(self, option: str, definitions: dict[Any, Definition]) -> None:
        self.option, self.definitions = option, definitions

    def chosen(self, options: Mapping[str, Any]) -> Definition:
        return self.of(options.get(self.option, next(iter(self.definitions))))

    def of(self, value: Any) -> Definition:
        try:
            return self.definitions[value]
        except (KeyError, TypeError):
            choices = ", ".join(map(repr, self.definitions))
            raise ValueError(f"{self.option} must be one of {choices}, not {value!r}") from None


def with_reductions(definition: Definition, counted: Text) -> Variants:
    """A loss, or its backward, for each slice, summed over the slices, and averaged over them.

    `counted` is a formula of some of the operands but the first. For the mean, its sum over the
    slices is taken beforehand and passed as `divisor`, so that a gradient need not wait for it.
    """
    totals = {"sum": definition.total(), "mean": definition.total(counted)}
    return Variants("reduction", {"none": definition, **totals})


def define(
    *,
    gives: Sequence[Full | PerSlice],
    widens: Widens = "never",
    logits: Text | None = None,
    exported: Text | None = None,
    **roles: Role,
) -> Callable[[Text], Definition]:
    """Define a function by its formula, `f(xp, along, **operands)`, for one whole slice.

    `roles` says what each operand is. Results follow the first, and an absent one is None. If the
    result is probabilities, `logits` is a formula for logits that give them, which Keras asks for.
    `exported` is a formula around a runtime's own operator, for a slice along one axis.
    """
    return lambda formula: Definition(formula, roles, gives, widens, logits, exported)


@cache
def positional(definition: Definition, inputs: tuple[tuple[str, Kind], ...]) -> Formula:
    """The formula of a task whose inputs have these names and kinds."""

    def formula(xp: Recorder, along: Along, *symbols: Symbol) -> list[Symbol]:
        operands = {}
        for name, kind in inputs:
            parts = [s for s, (other, _) in zip(symbols, inputs, strict=True) if other == name]
            is_divisor = isinstance(definition.roles.get(name), Temperature)
            operands[name] = Divisor.of(xp, parts, kind == "number") if is_divisor else parts[0]
        results = _several(definition(xp, along, **operands))
        if len(results) != len(definition.gives) or any(
            result.varies and role.kind != "full"
            for result, role in zip(results, definition.gives, strict=True)
        ):
            raise TypeError(f"the results of {definition.name} are not those that it declares")
        return [xp.astype(result, xp.work) for result in results]

    return formula


def with_those_taken(formula: Text, xp: Recorder, along: Along, offered: dict[str, Array]) -> Any:
    """Call a formula with the operands that it names. One that names `operands` gets them all."""
    offered, taken = {**offered, "operands": offered}, parameters(formula)
    return formula(xp, along, **{name: offered[name] for name in offered if name in taken})


def parameters(formula: Text) -> tuple[str, ...]:
    if isinstance(formula, Differentiable):
        return formula.parameters
    return tuple(inspect.signature(formula).parameters)[2:]


def _parts(operand: Array) -> list[Symbol]:
    return [p for p in operand if p is not None] if isinstance(operand, Divisor) else [operand]


def _head(operand: Array) -> Array:
    return operand.temperature if isinstance(operand, Divisor) else operand


def _refilled(operand: Array, supply: Callable[[], Symbol]) -> Array:
    if isinstance(operand, Divisor):
        return Divisor._make(None if part is None else supply() for part in operand)
    return supply()


def _several(results: Array) -> Sequence[Symbol]:
    return results if isinstance(results, tuple) else (results,)


def _one_or_tuple(values: Sequence[Symbol]) -> Array:
    return values[0] if len(values) == 1 else tuple(values)
