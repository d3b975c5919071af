"""What a trace is made of. It holds no array and no number, so every call can share it."""

from __future__ import annotations

from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from math import prod
from typing import Any

from .._graph.task import Task


class Untraceable(TypeError):
    """It names the step that cannot be part of one kernel."""


@dataclass(eq=False)
class TracedValue:
    shape: tuple[Any, ...]
    dtype: str
    step: TracedStep | None  # None for one of the call's operands.
    index: int  # Among the step's results, or among the operands.
    is_number: bool = False

    @property
    def entries(self) -> int:
        return self.entries_along(range(len(self.shape)))

    def entries_along(self, dims: Iterable[int]) -> int:
        """A size that is not known yet counts as 2."""
        return prod(size if type(size := self.shape[i]) is int else 2 for i in dims)


@dataclass(eq=False)
class TracedStep:
    task: Task  # As if it ran alone.
    args: tuple[TracedValue, ...]
    reduces: bool  # Whether the task's axes are a slice, even if there are none.
    results: list[TracedValue] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.task.name


def steps_of(values: Iterable[TracedValue], known: Container[TracedValue] = ()) -> list[TracedStep]:
    """The steps that `values` need, in order, not looking behind the `known`."""
    found: dict[TracedStep, None] = {}

    def visit(value: TracedValue) -> None:
        if value.step is not None and value.step not in found and value not in known:
            for arg in value.step.args:
                visit(arg)
            found[value.step] = None

    for value in values:
        visit(value)
    return list(found)


def leaves_of(
    values: Iterable[TracedValue], known: Container[TracedValue] = ()
) -> list[TracedValue]:
    """The operands and `known` values that they need, the largest first and numbers last."""
    values = list(values)
    used = [*(arg for step in steps_of(values, known) for arg in step.args), *values]
    leaves = dict.fromkeys(value for value in used if value.step is None or value in known)
    return sorted(leaves, key=lambda v: (v.is_number, -v.entries, -len(v.shape), v.index))
