"""A checked call without its arrays. It is all that a back end is told."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

from .._types import Array
from . import nodes
from .nodes import Graph, Input, Kind, Node, graph_of, input_node, rewritten, spread
from .recorder import Along, Recorder, Symbol, Types
from .reverse import plain

Formula: TypeAlias = Callable[..., Sequence[Array]]  # f(xp, along, *inputs) -> outputs
Size = TypeVar("Size")


class Port(NamedTuple):
    """One input or output."""

    name: str  # For messages.
    kind: Kind
    dtype: str  # As it is stored.
    read_as: str  # As the formula has it.
    # For each of its dimensions, the task's axis that it runs along; None for one of length 1.
    # It is broadcast along the axes that it lacks.
    axes: tuple[int | None, ...]
    # What stands for an entry that a masked array hides.
    hidden_as: float | Literal["an error", "itself"] = "itself"

    @property
    def spanned(self) -> frozenset[int]:
        return frozenset(axis for axis in self.axes if axis is not None)

    def is_in_full_rank(self, rank: int) -> bool:
        """Whether its dimensions are the task's axes, one for one."""
        return len(self.axes) == rank and all(axis in (i, None) for i, axis in enumerate(self.axes))


class Task(NamedTuple):
    """Results follow the first input in device, memory order, chunks and sharding."""

    name: str  # For messages and labels.
    formula: Formula | Graph  # A graph can be sent to another process, but not differentiated.
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    rank: int
    axes: tuple[int, ...]  # Those that a slice spans, ascending.
    types: Types

    def __str__(self) -> str:
        return self.name

    @property
    def graph(self) -> Graph:
        if isinstance(self.formula, Graph):
            return self.formula
        inputs = tuple(Input(port.read_as, port.kind) for port in self.inputs)
        return _recorded(self.formula, inputs, tuple(p.kind for p in self.outputs), self.types)

    def shape(self, shapes: Sequence[Sequence[Size]]) -> list[Size | int]:
        """The size of each axis, from the shape of each input."""
        sizes: dict[int | None, Size] = {}
        for port, shape in zip(self.inputs, shapes, strict=True):
            sizes = dict(zip(port.axes, shape, strict=True)) | sizes
        return [sizes.get(axis, 1) for axis in range(self.rank)]

    def port(self, name: str, kind: Kind, dtype: str, keepdims: bool = True) -> Port:
        """One with a value for every entry, or for every slice."""
        return Port(name, kind, dtype, dtype, spanning(self.rank, self.axes, kind, keepdims))

    def as_text(self) -> str:
        """All that it takes to run it, also in another process."""
        return json.dumps([self.name, self.graph.text, *self[2:]])

    @staticmethod
    @cache
    def from_text(text: str) -> Task:
        name, graph, inputs, outputs, rank, axes, types = json.loads(text)

        def ports(listed: list[Any]) -> tuple[Port, ...]:
            return tuple(port._replace(axes=tuple(port.axes)) for port in map(Port._make, listed))

        graph = nodes.from_text(graph)
        return Task(name, graph, ports(inputs), ports(outputs), rank, tuple(axes), Types(*types))

    def giving(self, k: int) -> Task:
        """For one of the outputs alone."""
        graph = self.graph
        alone = graph_of(dict(enumerate(graph.inputs)), graph.outputs[k : k + 1], graph.work)
        return self._replace(formula=alone, outputs=self.outputs[k : k + 1])

    def stored_as(self, dtypes: Sequence[str | None]) -> Task:
        """For inputs that turn out to be stored in other types. None keeps a type."""
        pairs = zip(self.inputs, dtypes, strict=True)
        return self._replace(inputs=tuple(p._replace(dtype=t or p.dtype) for p, t in pairs))

    def batched(self, which: Sequence[bool]) -> Task:
        """With one more axis in front, which the outputs and some of the inputs have."""

        def moved(port: Port, has_it: bool = True) -> Port:
            if has_it and port.kind == "number":  # Now an array, of the type that it is read as.
                port = port._replace(kind="slice", dtype=port.read_as)
            axes = tuple(None if axis is None else axis + 1 for axis in port.axes)
            return port._replace(axes=(0,) * has_it + axes)

        return self._replace(
            inputs=tuple(map(moved, self.inputs, which)),
            outputs=tuple(map(moved, self.outputs)),
            rank=self.rank + 1,
            axes=tuple(axis + 1 for axis in self.axes),
        )


class Derived(NamedTuple):
    """A task made from another. Its inputs are picked from a list of values, by their places."""

    task: Task
    reads: tuple[int, ...]

    def pick(self, values: Any) -> list[Array]:
        return [values[place] for place in self.reads]


def spanning(
    rank: int, axes: Sequence[int], kind: Kind, keepdims: bool = True
) -> tuple[int | None, ...]:
    """The axes of a port that is broadcast along none but, if it is per slice, the slice's."""
    if kind == "full":
        return tuple(range(rank))
    return tuple(None if i in axes else i for i in range(rank) if keepdims or i not in axes)


def shape_of(axes: Sequence[int | None], sizes: Sequence[Size]) -> tuple[Size | int, ...]:
    """A port's shape, from the size of each of the task's axes."""
    return tuple(1 if axis is None else sizes[axis] for axis in axes)


def traced(formula: Formula, inputs: Sequence[Input], types: Types) -> list[Node]:
    symbols = [Symbol(input_node(place, spec)) for place, spec in enumerate(inputs)]
    return plain(formula(Recorder(types.work), Along(types), *symbols))


@cache
def _recorded(
    formula: Formula, inputs: tuple[Input, ...], kinds: tuple[Kind, ...], types: Types
) -> Graph:
    outputs = zip(traced(formula, inputs, types), kinds, strict=True)
    shaped = [spread(node) if kind == "full" else node for node, kind in outputs]
    return _sharing_maxima(graph_of(dict(enumerate(inputs)), shaped, types.work))


def _sharing_maxima(graph: Graph) -> Graph:
    """A maximum serves as the peak too, and then all that follows from the two is done once."""
    maxima = {node.args for node in graph.reductions if node.op == "max"}
    peaks = {node for node in graph.reductions if node.op == "peak" and node.args in maxima}
    if not peaks:
        return graph
    outputs = rewritten(
        graph.outputs, lambda n, args: Node("max", args, n.dtype) if n in peaks else n.on(args)
    )
    return _sharing_maxima(graph_of(dict(enumerate(graph.inputs)), outputs, graph.work))
