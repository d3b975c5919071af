"""Steps of a trace that change the axes: reductions, and views."""

from collections.abc import Sequence
from typing import Any

from .._graph.program import summed
from .._graph.recorder import Along, Recorder, Symbol, Types
from .._graph.task import Formula, Port, Task, spanning
from .._types import FLOATS
from .trace import step_of
from .values import TracedStep, TracedValue, Untraceable

_EXACT_COUNT = 2**24  # In float32.


def averaged(xp: Recorder, along: Along, values: Symbol, count: Symbol) -> list[Symbol]:
    return [along.sum(values) / count]


REDUCING: dict[str, Formula] = {
    "sum": summed,
    "mean": averaged,  # It takes the count as a number, which is right for a total too.
    "max": lambda xp, along, values: [along.max(values)],
    "min": lambda xp, along, values: [-along.max(-values)],
}


def reduction_step(
    name: str, args: tuple[TracedValue, ...], axes: tuple[int, ...], keepdims: bool, result: str
) -> TracedStep:
    (x, *numbers), rank = args, len(args[0].shape)
    is_count = (
        x.dtype == "bool" and name in ("sum", "mean") and x.entries_along(axes) < _EXACT_COUNT
    )
    if not is_count and (x.dtype not in FLOATS or result not in FLOATS):
        raise Untraceable(f"{name} of {x.dtype} is not among the steps that are fused")
    work = "float64" if "float64" in (x.dtype, result) else "float32"
    inputs = [Port(f"an operand of {name}", "full", x.dtype, work, tuple(range(rank)), "an error")]
    inputs += [Port("count", "number", number.dtype, work, ()) for number in numbers]
    output = Port(name, "slice", result, work, spanning(rank, axes, "slice", keepdims))
    task = Task(name, REDUCING[name], tuple(inputs), (output,), rank, axes, Types(work))
    return step_of(task, args, reduces=True)


def view_step(x: TracedValue, dims: tuple[int | None, ...]) -> TracedStep:
    """`dims` says which dimension of `x` each of the view's is. None is a new one."""
    source = Port(
        "a view's array", "full", x.dtype, x.dtype, tuple(range(len(x.shape))), "an error"
    )
    ports = (source,), (source._replace(axes=dims),)
    return step_of(Task("a view", unchanged, *ports, len(x.shape), (), Types("")), (x,), False)


def unchanged(xp: Recorder, along: Along, values: Symbol) -> list[Symbol]:
    return [values]


def indexed_dims(shape: Sequence[Any], index: Any) -> tuple[int | None, ...] | None:
    """For an index that only adds and drops dimensions of length 1; otherwise None."""
    items = list(index) if type(index) is tuple else [index]
    if not all(item is None or item is ... or type(item) in (slice, int) for item in items):
        return None
    taken = sum(item is not None and item is not ... for item in items)
    if taken > len(shape) or items.count(...) > 1:
        return None
    at = items.index(...) if ... in items else len(items)
    items[at : at + 1] = [slice(None)] * (len(shape) - taken)
    dims: list[int | None] = []
    own = iter(range(len(shape)))
    for item in items:
        dim = None if item is None else next(own)
        if dim is None or item == slice(None):
            dims.append(dim)
        elif shape[dim] != 1 or item not in (0, -1):
            return None
    return tuple(dims)
