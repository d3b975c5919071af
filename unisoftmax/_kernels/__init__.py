"""Kernels generated from graphs. This layer sees addresses, strides and types only."""

from typing import NamedTuple, Self

from .._graph.nodes import Graph
from .._graph.task import Task
from .._types import HALVES
from .layout import Layout

_COMPUTED_TYPES = {"bool", "int32", "int64", "float32", "float64"}


class Unavailable(Exception):
    """No kernel can be had here, and the portable path runs instead."""


class Request(NamedTuple):
    """What a compiler is asked for. A launch takes the graph's inputs, and then its outputs."""

    graph: Graph
    dtypes: tuple[str, ...]  # In which those are stored.
    layout: Layout
    is_in_place: bool = False  # Whether an output may be one of the inputs.

    @classmethod
    def of(cls, task: Task, layout: Layout) -> Self:
        graph = task.graph
        # A cast to a half and back is a rounding.
        computed = (n.dtype for n in graph.nodes if n.op != "astype" or n.dtype not in HALVES)
        if other := set(computed) - _COMPUTED_TYPES:
            raise Unavailable(f"kernels do not compute in {min(other)}")
        if other := {node.dtype for node in graph.reductions} - {graph.work}:
            raise Unavailable(f"kernels reduce only floats of the working type, not {min(other)}")
        if len(task.axes) > 1 and any(node.op == "position" for node in graph.nodes):
            raise Unavailable("positions need a single axis")
        return cls(graph, tuple(port.dtype for port in (*task.inputs, *task.outputs)), layout)

    @property
    def passed_as(self) -> list[type]:
        """For each argument of a launch: int or float, or object for an array."""
        numbers = [i for i, spec in enumerate(self.graph.inputs) if spec.kind == "number"]
        return [
            object if i not in numbers else int if dtype == "int64" else float
            for i, dtype in enumerate(self.dtypes)
        ]
