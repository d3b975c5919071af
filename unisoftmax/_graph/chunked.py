"""The plan of `rounds.py` as tasks, for chunks that are arrays of their own.

A chunk does not know where it lies in its slice. So if the formula asks for positions or the
length, two numbers follow the operands in the list of values: the chunk's start, and the length.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from .nodes import Input, Node, graph_of, input_node, rewritten
from .recorder import careful
from .rounds import Phase, split
from .task import Derived, Port, Task


class ChunkRound(NamedTuple):
    summarize: Derived
    merge: Derived  # It takes the chunks' summaries joined along the slice's first axis.
    places: range


class Chunked:
    def __init__(self, task: Task) -> None:
        self.is_placed = any(node.op in ("position", "length") for node in task.graph.nodes)
        task = task._replace(formula=careful(task.graph))
        self._task = task = _placed(task) if self.is_placed else task
        self._split, self._ports = split(task.graph), list(task.inputs)
        self.rounds = []
        for summarize, merge, places in self._split.rounds:
            outputs = [task.port("summary", "slice", node.dtype) for node in merge.graph.outputs]
            self._ports += outputs
            steps = self._derived(summarize, outputs), self._derived(merge, outputs, places)
            self.rounds.append(ChunkRound(*steps, places))

    def finish(self, outputs: Sequence[int]) -> Derived:
        phase = self._split.finish([self._task.graph.outputs[k] for k in outputs])
        return self._derived(phase, [self._task.outputs[k] for k in outputs])

    def _derived(self, phase: Phase, outputs: Sequence[Port], joined: range = range(0)) -> Derived:
        inputs = [self._ports[place] for place in phase.reads]
        for i in range(len(joined)):  # They come first.
            axes = list(inputs[i].axes)
            axes[self._task.axes[0]] = self._task.axes[0]
            inputs[i] = inputs[i]._replace(kind="full", axes=tuple(axes))
        task = self._task._replace(formula=phase.graph, inputs=(*inputs,), outputs=(*outputs,))
        return Derived(task, phase.reads)


@cache
def chunked(task: Task) -> Chunked:
    return Chunked(task)


def _placed(task: Task) -> Task:
    graph, integer = task.graph, task.types.integer
    inputs = dict(enumerate([*graph.inputs, *[Input(integer, "number")] * 2]))
    start, length = (input_node(place, inputs[place]) for place in list(inputs)[-2:])

    def place(node: Node, args: list[Node]) -> Node:
        if node.op == "position":
            offset = start if node.dtype == integer else Node("astype", (start,), node.dtype)
            return Node("add", (node, offset), node.dtype)
        return length if node.op == "length" else node.on(args)

    ports = (Port(name, "number", "int64", integer, ()) for name in ("start", "length"))
    placed = graph_of(inputs, rewritten(graph.outputs, place), graph.work)
    return task._replace(formula=placed, inputs=(*task.inputs, *ports))
