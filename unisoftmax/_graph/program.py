"""A call as a few tasks in a row: the main one, and any small ones before and after it.

They pick their inputs from one list of values: the operands, and then each step's results.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .._types import Array
from .recorder import Along, Recorder, Symbol, Types
from .task import Derived, Port, Task


class Program(NamedTuple):
    steps: tuple[Derived, ...]
    main: int  # The step that does the work.
    results: tuple[int, ...]
    constant: float | None = None  # A number that the shapes have fixed. Its place is -1.

    def run(self, run_step: Callable[[int, list[Array]], Sequence[Array]], *operands: Array) -> Any:
        values: dict[int, Array] = {-1: self.constant, **dict(enumerate(operands))}
        for k, step in enumerate(self.steps):
            values.update(enumerate(run_step(k, step.pick(values)), len(values) - 1))
        return [values[place] for place in self.results]

    def with_operand(self, place: int) -> "Program":
        """With one more operand after the others, which the main step reads last."""

        def moved(places: Sequence[int]) -> tuple[int, ...]:
            return tuple(old + (old >= place) for old in places)

        steps = [
            step._replace(reads=moved(step.reads) + (place,) * (k == self.main))
            for k, step in enumerate(self.steps)
        ]
        return self._replace(steps=tuple(steps), results=moved(self.results))


class ProgramBuilder:
    def __init__(self, operands: int) -> None:
        self.steps: list[Derived] = []
        self._values = operands

    def add(self, task: Task, reads: Sequence[int]) -> range:
        """Gives the places of the task's results."""
        self.steps.append(Derived(task, tuple(reads)))
        self._values += len(task.outputs)
        return range(self._values - len(task.outputs), self._values)


def total_of(port: Port, dtype: str, types: Types, ndim: int = 0) -> Task:
    """The sum of all of an array's entries, with `ndim` dimensions of length 1."""
    every = tuple(range(len(port.axes)))
    values = Port(port.name, "full", port.dtype, types.work, every)
    result = Port(port.name, "slice", dtype, types.work, (None,) * ndim)
    return Task("sum", summed, (values,), (result,), len(every), every, types)


def summed(xp: Recorder, along: Along, values: Symbol) -> list[Symbol]:
    return [along.sum(values)]
