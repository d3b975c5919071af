"""From a call's checked operands to its program."""

from collections.abc import Sequence
from functools import cache
from math import inf, prod
from typing import Any, NamedTuple

from .._backends.base import Backend
from .._functions import integers, roles
from .._functions.definition import Definition, Text, parameters, positional, with_those_taken
from .._graph.nodes import Kind
from .._graph.program import Program, ProgramBuilder, total_of
from .._graph.recorder import Along, Recorder, Symbol
from .._graph.task import Formula, Port, Task, spanning
from .._types import INTEGERS, ITEMSIZE, integer_range
from .axes import Axes
from .operands import Operands


class _Placed(NamedTuple):
    port: Port
    place: int  # In the program's list of values.


class CheckedCall:
    """It has a `program`, and the `operands` to run it on, with their `names`."""

    def __init__(
        self,
        backend: Backend,
        definition: Definition,
        given: Sequence[Any],
        axis: Axes,
        dtype: Any = None,
        keepdims: bool = False,
        may_widen: bool = True,
    ) -> None:
        self._definition = definition
        self._checked = checked = Operands(backend, definition, given, axis, dtype, keepdims)
        self.backend, self.beside, self.shape = backend, checked.beside, checked.shape
        self.operands = tuple(value for _, value in checked.bound)
        self.names = [port.name for port, _ in checked.bound]
        self._builder = ProgramBuilder(len(self.operands))
        self._constant: float | None = None

        first, work = self.beside.first.array, checked.types.work
        widens = may_widen and dtype is None and backend.widens(first, definition.widens)
        result = work if widens else checked.dtype
        inputs = [_Placed(port, place) for place, (port, _) in enumerate(checked.bound)]
        inputs = self._with_float_logits(inputs) + self._divisor(inputs)

        is_summed = definition.is_total and definition.gives[0].kind == "slice"
        stored = work if is_summed else result  # Halves are rounded once, at the end.
        outputs = [self._port("result", role.kind, stored, keepdims) for role in definition.gives]
        written = (
            len(checked.axes) == 1 and backend.exports() and definition.exported
        ) or definition
        formula = positional(written, tuple((port.name, port.kind) for port, _ in inputs))
        self.task = self._task(definition.name, formula, inputs, outputs)
        main, results = len(self._builder.steps), self._add(self.task, inputs)
        if is_summed:
            results = [self._total(each, result) for each in results]
        places = tuple(place for _, place in results)
        self.program = Program(tuple(self._builder.steps), main, places, self._constant)

    def _with_float_logits(self, inputs: list[_Placed]) -> list[_Placed]:
        """Integer logits that the working type cannot hold exactly are shifted first."""
        (work, integer, _), known = self._checked.types, self._definition.roles
        keeps = [i for i in inputs if isinstance(known[i.port.name], roles.Mask | roles.Weights)]
        ready, offsets = [], []
        for port, place in inputs:
            is_logits = isinstance(known[port.name], roles.Logits)
            if is_logits and port.dtype in INTEGERS and 2 * ITEMSIZE[port.dtype] > ITEMSIZE[work]:
                read_as = port.dtype if port.dtype == f"u{integer}" else integer
                port = port._replace(read_as=read_as, hidden_as=integer_range(port.dtype).start)
                gaps = self._port(port.name, "full", work)._replace(hidden_as=-inf)
                reads = [_Placed(port, place), *keeps]
                outputs = gaps, self._port("offset", "slice", work)
                task = self._task("gaps", integers.less_their_peak, reads, outputs)
                (port, place), offset = self._add(task, reads)
                offsets.append(offset)
            ready.append(_Placed(port, place))
        return ready + offsets[:1] if "offset" in self._definition.parameters else ready

    def _divisor(self, inputs: list[_Placed]) -> list[_Placed]:
        """Of a mean: the sum of what each slice counts for."""
        if (counted := self._definition.counted) is None:
            return []
        reads = [each for each in inputs if each.port.name in parameters(counted)]
        names, work = tuple(port.name for port, _ in reads), self._checked.types.work
        counts = self._port("divisor", "slice", work, keepdims=False)
        task = self._task("count", _by_name(counted, names), reads, [counts])
        (count,), sizes = task.graph.outputs, [self.shape[axis] for axis in sorted(counts.spanned)]
        if count.op == "constant" and all(type(size) is int for size in sizes):
            self._constant = float(count.value * prod(sizes))
            return [_Placed(Port("divisor", "number", "float64", work, ()), -1)]
        if all(port.kind != "full" for port, _ in reads):
            task = _without_slices(task)
        return [self._total(self._add(task, reads)[0], work)]

    def _total(self, values: _Placed, dtype: str) -> _Placed:
        return self._add(total_of(values.port, dtype, self._checked.types), [values])[0]

    def _add(self, task: Task, inputs: Sequence[_Placed]) -> list[_Placed]:
        places = self._builder.add(task, [place for _, place in inputs])
        return list(map(_Placed, task.outputs, places))

    def _task(
        self, name: str, formula: Formula, inputs: Sequence[_Placed], outputs: Sequence[Port]
    ) -> Task:
        ports, checked = tuple(port for port, _ in inputs), self._checked
        return Task(name, formula, ports, (*outputs,), len(self.shape), checked.axes, checked.types)

    def _port(self, name: str, kind: Kind, dtype: str, keepdims: bool = True) -> Port:
        axes = spanning(len(self.shape), self._checked.axes, kind, keepdims)
        return Port(name, kind, dtype, self._checked.types.work, axes)


@cache
def _by_name(formula: Text, names: tuple[str, ...]) -> Formula:
    def by_position(xp: Recorder, along: Along, *symbols: Symbol) -> list[Symbol]:
        return [with_those_taken(formula, xp, along, dict(zip(names, symbols, strict=True)))]

    return by_position


def _without_slices(task: Task) -> Task:
    """A task on per-slice values alone, as one that goes over them entry by entry."""
    every = tuple(range(task.rank - len(task.axes)))
    inputs, outputs = (
        tuple(
            port if port.kind == "number" else port._replace(kind="full", axes=every)
            for port in ports
        )
        for ports in (task.inputs, task.outputs)
    )
    return task._replace(inputs=inputs, outputs=outputs, rank=len(every), axes=every)
