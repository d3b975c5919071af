"""From the values that a traced function gave, to a program.

Its main task holds every step. Only two kinds stand apart. Small values that many slices share,
such as a mean's divisor, come first. Of a large sum over all entries the main task gives each
slice's share, and those are summed afterwards; so such a *total* may only be scaled, and added to
other totals.
"""

from collections.abc import Sequence

from .._graph import derivatives
from .._graph.nodes import Kind
from .._graph.program import Program, ProgramBuilder, summed, total_of
from .._graph.recorder import Along, Recorder, Symbol, Types
from .._graph.task import Port, Task
from .._types import FLOATS
from .alignment import Alignment
from .composition import Line, Read, composed, held_as
from .reshaping import averaged
from .values import TracedStep, TracedValue, Untraceable, leaves_of, steps_of

# Elementwise steps that commute with a sum, and which of their arguments may be totals.
_LINEAR: dict[str, list[tuple[bool, ...]]] = {
    "add": [(True, True)],
    "subtract": [(True, True)],
    "multiply": [(True, False), (False, True)],
    "divide": [(True, False)],
    **{name: [(True,)] for name in ("negative", "positive", "astype", "a view")},
}

COSTLY = ("exp", "expm1", "log", "log1p", "log2", "log10", "logaddexp", "pow", "tanh")
_FAR_SMALLER = 200  # So that such temporaries stay well under 1% of the memory.


def program_of(
    outputs: Sequence[TracedValue], operands: int, integer: str, wanted: Sequence[TracedValue] = ()
) -> Program:
    """Its results are the outputs, and then the gradient of their sum to each wanted operand."""
    builder, leaves = ProgramBuilder(operands), leaves_of(outputs)
    # The largest last, since kernels park their values there.
    used = [value for value in reversed(leaves) if value in wanted]
    stage = _stage(outputs, used, integer)
    places = stage.add_to(builder)
    gradients = dict(zip(used, places[len(outputs) :], strict=True))
    for value in set(wanted) - set(used):
        (gradients[value],) = builder.add(_zeros_like(value, integer), [value.index])
    results = (*places[: len(outputs)], *(gradients[value] for value in wanted))
    return Program(tuple(builder.steps), stage.main, results)


def _zeros_like(value: TracedValue, integer: str) -> Task:
    every, work = tuple(range(len(value.shape))), held_as(value.dtype)
    ports = (Port("zeros", "full", value.dtype, work, every),)
    return Task("zeros", _zeros, ports, ports, len(every), every[-1:], Types(work, integer))


def _zeros(xp: Recorder, along: Along, like: Symbol) -> list[Symbol]:
    return [xp.asarray(0)]


def _stage(outputs: Sequence[TracedValue], wanted: Sequence[TracedValue], integer: str) -> "Stage":
    """With the sums over all entries apart, if that can be; otherwise they are along the slice."""
    heavy = {leaves_of(outputs)[0], *wanted}
    small, totals = [], set()
    for step in steps_of(outputs):
        if not heavy.isdisjoint(step.args):
            heavy.update(step.results)
        if step.reduces and all(result.entries == 1 for result in step.results):
            if heavy.isdisjoint(step.args):
                small += step.results
            elif step.task.formula in (summed, averaged):
                totals.add(step)
    small += _worth_taking_once(steps_of(outputs), wanted)
    try:
        return Stage(outputs, wanted, integer, small, totals)
    except Untraceable as reason:
        if not totals:
            raise
        try:
            return Stage(outputs, wanted, integer, small, set())
        except Untraceable:
            raise reason from None


def _worth_taking_once(
    steps: Sequence[TracedStep], wanted: Sequence[TracedValue]
) -> list[TracedValue]:
    """Costly elementwise results that are far smaller than the rest, and would be broadcast."""
    most = max((value.entries for step in steps for value in step.results), default=0)
    tied, costly = set(wanted), []
    for step in steps:
        if step.reduces or not tied.isdisjoint(step.args):
            tied.update(step.results)
        elif step.name in COSTLY and 1 < step.results[0].entries <= most // _FAR_SMALLER:
            costly += step.results
    return costly


class Stage:
    """One main task, with the stages before it and the sums after it."""

    def __init__(
        self,
        outputs: Sequence[TracedValue],
        wanted: Sequence[TracedValue],
        integer: str,
        small: Sequence[TracedValue],
        totals: set[TracedStep],
    ) -> None:
        self._outputs, self._steps = outputs, steps_of(outputs, small)
        self._inputs = leaves_of(outputs, small)
        self._wanted = tuple(map(self._inputs.index, wanted))
        self._before = {v: _stage([v], (), integer) for v in self._inputs if v.step is not None}
        self._totals = totals
        self._alignment = Alignment(self._steps, [*self._inputs, *outputs], totals)
        self._pending = self._with_totals()

        ports = [port for step in self._steps for port in (*step.task.inputs, *step.task.outputs)]
        dtypes = {port.read_as for port in ports}
        is_short = all(s.task.types.position == "int32" for s in self._steps)
        work = "float64" if "float64" in dtypes else "float32"
        self._types = Types(work, integer, "int32" if is_short else integer)
        self.main = -1
        self._task = self._main_task()

    def add_to(self, builder: ProgramBuilder) -> list[int]:
        """Gives the places of the outputs, and then of the gradients."""
        before = {value: stage.add_to(builder)[0] for value, stage in self._before.items()}
        reads, task = [before.get(value, value.index) for value in self._inputs], self._task
        afterwards = [
            total_of(port, value.dtype, self._types, len(value.shape))
            if value in self._pending
            else None
            for value, port in zip(self._outputs, task.outputs, strict=True)
        ]
        if self._wanted:
            task, sums = derivatives.with_gradients(task, self._wanted)
            afterwards += sums
        self.main = len(builder.steps)
        pairs = zip(builder.add(task, reads), afterwards, strict=True)
        return [place if then is None else builder.add(then, [place])[0] for place, then in pairs]

    def _with_totals(self) -> set[TracedValue]:
        """The values of which the main task holds only each slice's share."""
        pending: set[TracedValue] = set()
        for step in self._steps:
            which = tuple(arg in pending for arg in step.args)
            is_linear = which in _LINEAR.get(step.name, ()) and step.results[0].entries == 1
            if any(which) and not (is_linear and step.results[0].dtype in FLOATS):
                raise Untraceable(f"{step.name} needs the sum over all slices, which comes last")
            if step in self._totals:
                self._kind(step.args[0], step.name)
            pending.update(step.results if any(which) or step in self._totals else ())
        return pending

    def _main_task(self) -> Task:
        places = {value: place for place, value in enumerate(self._inputs)}
        lines, count = [], len(places)
        for step in self._steps:
            reads = (
                Read(places[a], self._read_as(step, p))
                for a, p in zip(step.args, step.task.inputs, strict=True)
            )
            dtypes = (self._types.work if v in self._pending else v.dtype for v in step.results)
            assert callable(step.task.formula)
            lines.append(Line(step.task.formula, (*reads,), (*dtypes,), step in self._totals))
            places |= {value: count + k for k, value in enumerate(step.results)}
            count += len(step.results)
        inputs, outputs = (*map(self._input, self._inputs),), (*map(self._output, self._outputs),)
        stored = tuple(port.read_as if port.kind == "number" else port.dtype for port in inputs)
        formula = composed(stored, tuple(lines), tuple(places[value] for value in self._outputs))
        rank, axes = self._alignment.rank, self._alignment.axes
        return Task("fused", formula, inputs, outputs, rank, axes, self._types)

    def _read_as(self, step: TracedStep, port: Port) -> str:
        """Every reduction is in the working type, and so is all that is done to a total."""
        is_work = step.reduces and port.read_as == step.task.types.work
        return self._types.work if is_work or step.results[0] in self._pending else port.read_as

    def _input(self, value: TracedValue) -> Port:
        uses = [
            (port, self._read_as(step, port))
            for step in self._steps
            for arg, port in zip(step.args, step.task.inputs, strict=True)
            if arg is value
        ]
        if value.is_number:  # All its uses are alike.
            port, read_as = uses[0]
            is_float = read_as in FLOATS or value.dtype in FLOATS
            held = (
                held_as(read_as)
                if read_as in FLOATS
                else "float32"
                if is_float
                else self._types.integer
            )
            return Port(port.name, "number", "float64" if is_float else "int64", held, ())
        fillings = {port.hidden_as for port, _ in uses}
        hidden_as = fillings.pop() if len(fillings) == 1 else "an error"
        varies = not self._alignment.spanned(value).isdisjoint(self._alignment.axes)
        name, axes = uses[0][0].name if uses else "an argument", self._alignment.axes_of(value)
        kind: Kind = "full" if varies else "slice"
        return Port(name, kind, value.dtype, held_as(value.dtype), axes, hidden_as)

    def _output(self, value: TracedValue) -> Port:
        alignment, work = self._alignment, self._types.work
        if value in self._pending:
            return Port("result", "slice", work, work, tuple(sorted(alignment.batch)))
        kind = self._kind(value, value.step.name if value.step else "an argument")
        return Port("result", kind, value.dtype, held_as(value.dtype), alignment.axes_of(value))

    def _kind(self, value: TracedValue, name: str) -> Kind:
        """Of a value that is stored or totalled. It has each slice, and each entry or none."""
        spanned, batch = self._alignment.spanned(value), self._alignment.batch
        if spanned not in (batch, batch.union(self._alignment.axes)):
            raise Untraceable(
                f"{name} has shape {value.shape}, and lacks axes that other steps have"
            )
        return "slice" if spanned == batch else "full"
