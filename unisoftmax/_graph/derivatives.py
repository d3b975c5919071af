"""A task's derivatives, as tasks. So each can be fused, split and differentiated in its turn.

They pick their inputs from one list of values: the task's operands, then its results, then the
gradients to the results or the tangents of the operands.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from math import factorial
from typing import Any, TypeAlias

from .._types import FLOATS, Array, Namespace
from .nodes import Input, ordered
from .program import summed
from .recorder import Along, Recorder, Symbol
from .reuse import Reuse, reusing
from .reverse import Differentiator, unknown, with_backward
from .task import Derived, Formula, Port, Task, traced

Run: TypeAlias = Callable[[Task, Sequence[Array]], Sequence[Array]]
Places: TypeAlias = tuple[int, ...]


def float_inputs(task: Task) -> Places:
    return tuple(i for i, port in enumerate(task.inputs) if port.dtype in FLOATS)


def gradients(
    run: Run,
    task: Task,
    wanted: Places,
    saved: Mapping[int, Array],
    grads: Sequence[Array],
    has_results: bool = True,
    summaries: Sequence[Array] = (),
) -> dict[int, Array]:
    """The gradient to each wanted input, in its shape and type. A `grad` may be None.

    With the `summaries` that the forward of `reuse` gave, it is quicker, but has no derivative.
    """
    first = len(task.inputs) + len(task.outputs)
    arrived = {first + k: grad for k, grad in enumerate(grads) if grad is not None}
    if not arrived or not wanted:
        return {}
    step, sums = _backward(task, wanted, tuple(arrived), has_results)
    if summaries and len(arrived) == len(grads) and (shared := reuse(task, wanted)):
        step = shared.backward
        arrived.update(enumerate(summaries, first + len(grads)))
    found = run(step.task, step.pick({**saved, **arrived}))
    return {
        place: gradient if total is None else run(total, [gradient])[0]
        for place, gradient, total in zip(wanted, found, sums, strict=True)
    }


@cache
def to_save(task: Task, wanted: Places, has_results: bool = True) -> Places:
    """The operands and results that `gradients` may read, whichever of the grads arrive."""
    first = len(task.inputs) + len(task.outputs)
    grads = range(first, first + len(task.outputs))
    steps = [_backward(task, wanted, (grad,), has_results)[0] for grad in grads if wanted]
    return tuple(sorted({place for step in steps for place in step.reads if place < first}))


@cache
def reuse(task: Task, wanted: Places) -> Reuse | None:
    first, count = len(task.inputs) + len(task.outputs), len(task.outputs)
    step, _ = _backward(task, wanted, tuple(range(first, first + count)), True)
    return reusing(task, step, first + count)


@cache
def with_gradients(task: Task, wanted: Places) -> tuple[Task, tuple[Task | None, ...]]:
    """A task for the results and the gradients of their sum; and the sums, as in `_backward`."""

    def formula(xp: Recorder, along: Along, *values: Symbol) -> list[Symbol]:
        results, chain = _rerun(task, xp, along, values, has_results=False)
        ones = _shaped(along, [xp.asarray(1, result.dtype) for result in results], task)
        return [*results, *chain.pull_back(results, ones, _at(values, wanted))]

    ports, sums = zip(*(_gradient_port(task, task.inputs[i]) for i in wanted), strict=True)
    return task._replace(formula=formula, outputs=(*task.outputs, *ports)), sums


def is_linear(task: Task, wanted: Places) -> bool:
    """Whether the gradients to some inputs are the same whatever those inputs hold."""
    first = len(task.inputs) + len(task.outputs)
    step, _ = _backward(task, wanted, tuple(range(first, first + len(task.outputs))), False)
    read = {step.reads[node.value] for node in step.task.graph.nodes if node.op == "input"}
    return read.isdisjoint(wanted)


@cache
def tangent(task: Task, moving: Places) -> Derived:
    """How the results move with some of the inputs. Its own backward is the task's."""
    first = len(task.inputs) + len(task.outputs)

    def formula(xp: Recorder, along: Along, *values: Symbol) -> list[Symbol]:
        def forward(*values: Symbol) -> list[Symbol]:
            results, chain = _rerun(task, xp, along, values, has_results=True)
            tangents = [values[first + i] for i in moving]
            return _shaped(along, chain.push_forward(results, _at(values, moving), tangents), task)

        def backward(i: int, _: Sequence[Symbol], grads: Sequence[Symbol]) -> Symbol:
            results, chain = _rerun(task, xp, along, values, has_results=True)
            return chain.pull_back(results, grads, [values[i]])[0]

        return with_backward(forward, values, {first + i: partial(backward, i) for i in moving})

    ports = [*task.inputs, *task.outputs, *task.inputs]
    return _pruned(task._replace(name=f"{task.name}_tangent"), formula, ports)


@cache
def taylor(task: Task, moving: Places, order: int) -> Task:
    """f(x) + f'(x) s + f''(x) s^2 / 2 + ..., of the operands, then each moving one's step `s`.

    It is for a framework that can only differentiate the operations that it sees. With `x`
    detached, and `s` a zero that carries its derivative, the framework finds ours, up to `order`.
    """

    def formula(xp: Recorder, along: Along, *values: Symbol) -> list[Symbol]:
        results, chain = _rerun(task, xp, along, values, has_results=False)
        terms, changes = results, [xp.asarray(0)] * len(results)
        for k in range(1, order + 1):
            terms = chain.push_forward(terms, _at(values, moving), values[len(task.inputs) :])
            terms = _shaped(along, terms, task)
            changes = [c + term / factorial(k) for c, term in zip(changes, terms, strict=True)]
        return [_moved(xp, y, change) for y, change in zip(results, changes, strict=True)]

    return task._replace(formula=formula, inputs=(*task.inputs, *_at(task.inputs, moving)))


def zero_step(xp: Namespace, value: Array, detach: Callable[[Array], Array], order: int) -> Array:
    """The `s` of `taylor`, on the framework's own arrays."""
    finite = xp.where(xp.isfinite(value), value, 0.0)
    zero = finite - detach(finite)
    # The power is 0 too, and makes any higher derivative NaN instead of wrong.
    return zero + zero ** (order + 0.5)


def _moved(xp: Recorder, value: Array, change: Array) -> Array:
    """Where the derivative is NaN, an infinite value stays, and its product keeps that NaN."""
    is_known = change == change
    stays = xp.where(is_known, 0.0, value) * (1 + xp.where(is_known, change, 0.0))
    return xp.where(is_known, value + change, stays)


@cache
def _backward(
    task: Task, wanted: Places, arrived: Places, has_results: bool
) -> tuple[Derived, tuple[Task | None, ...]]:
    """One task for all gradients, and for each the sum that brings it to its operand's shape."""
    first = len(task.inputs) + len(task.outputs)

    def formula(xp: Recorder, along: Along, *values: Symbol) -> list[Symbol]:
        results, chain = _rerun(task, xp, along, values, has_results)
        grads = [values[first + k] if first + k in arrived else None for k in range(len(results))]
        return chain.pull_back(results, grads, _at(values, wanted))

    outputs, sums = zip(*(_gradient_port(task, task.inputs[i]) for i in wanted), strict=True)
    grads = [port._replace(name="grad") for port in task.outputs]
    step = task._replace(name=f"{task.name}_backward", outputs=outputs)
    return _pruned(step, formula, [*task.inputs, *task.outputs, *grads]), sums


def _gradient_port(task: Task, operand: Port) -> tuple[Port, Task | None]:
    every = task.port(operand.name, "full" if operand.kind == "full" else "slice", operand.read_as)
    own = operand._replace(kind=every.kind)
    if not (shared := every.spanned - operand.spanned):
        return own, None
    axes = tuple(sorted(shared))
    inputs, outputs = (every._replace(kind="full"),), (own._replace(kind="slice"),)
    types = task.types._replace(work=operand.read_as)
    return every, Task("sum", summed, inputs, outputs, task.rank, axes, types)


def _rerun(
    task: Task, xp: Recorder, along: Along, values: Sequence[Symbol], has_results: bool
) -> tuple[list[Symbol], Differentiator]:
    """Record the task again. What no derivative needs is dropped when the graph is made."""
    assert callable(task.formula)
    count = len(task.inputs)
    results = task.formula(xp, along, *values[:count])
    saved = zip((result.node for result in results), values[count:], strict=False)
    return _shaped(along, results, task), Differentiator(
        xp, along, dict(saved) if has_results else {}
    )


def _shaped(along: Along, results: Sequence[Symbol], task: Task) -> list[Symbol]:
    pairs = zip(results, task.outputs, strict=True)
    return [along.spread(result) if port.kind == "full" else result for result, port in pairs]


def _pruned(task: Task, formula: Formula, ports: Sequence[Port]) -> Derived:
    """`task` with a formula of all the values, but only the inputs that it turns out to need."""
    outputs = traced(formula, [Input(port.read_as, port.kind) for port in ports], task.types)
    reads = sorted({node.value for node in ordered(outputs) if node.op == "input"})
    for place, port in enumerate(task.inputs):  # Each axis needs an input to give its size.
        if port.spanned.difference(*(ports[read].spanned for read in reads)):
            reads.append(place)
    if all(ports[place].kind == "number" for place in reads):
        reads.append(0)
    # The results follow the first.
    reads.sort(key=lambda place: (ports[place].kind == "number", -len(ports[place].spanned)))

    def of_reads(xp: Recorder, along: Along, *inputs: Symbol) -> Sequence[Symbol]:
        values = [unknown(port.read_as, port.kind == "full") for port in ports]
        for place, symbol in zip(reads, inputs, strict=True):
            values[place] = symbol
        return formula(xp, along, *values)

    return Derived(task._replace(formula=of_reads, inputs=(*_at(ports, reads),)), tuple(reads))


def _at(values: Sequence[Any], places: Sequence[int]) -> list[Any]:
    return [values[place] for place in places]
