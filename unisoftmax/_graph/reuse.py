"""Spare a backward the reductions that its forward has already taken."""

from typing import NamedTuple

from .nodes import REDUCTIONS, Graph, Input, Node, graph_of, input_node, ordered, rewritten
from .recorder import lowered
from .task import Derived, Task


class Reuse(NamedTuple):
    forward: Task  # It gives its results, and then those reductions.
    backward: Derived  # It finds them at the end of the list of values.


def reusing(task: Task, backward: Derived, first_place: int) -> Reuse | None:
    """None if the two share no reduction. The list of values starts with the task's operands."""
    forward, graph = task.graph, lowered(backward.task.graph, frozenset(), branches=True)
    twins = _twins(forward, graph, backward.reads)
    if not twins:
        return None
    ports = tuple(task.port("summary", "slice", node.dtype) for node in twins)
    outputs = [*forward.outputs, *twins.values()]
    giving = graph_of(dict(enumerate(forward.inputs)), outputs, forward.work)

    inputs = dict(enumerate([*graph.inputs, *(Input(node.dtype, "slice") for node in twins)]))
    given = {node: input_node(k, inputs[k]) for k, node in enumerate(twins, len(graph.inputs))}
    taking = graph_of(inputs, rewritten(graph.outputs, known=given), graph.work)
    return Reuse(
        task._replace(formula=giving, outputs=(*task.outputs, *ports)),
        Derived(
            backward.task._replace(formula=taking, inputs=(*backward.task.inputs, *ports)),
            (*backward.reads, *range(first_place, first_place + len(ports))),
        ),
    )


def _twins(forward: Graph, backward: Graph, reads: tuple[int, ...]) -> dict[Node, Node]:
    """The backward's reductions that the forward has too, and that something else then uses."""
    numbers: dict[object, int] = {}

    def numbered(graph: Graph, places: tuple[int, ...]) -> dict[Node, int]:
        """Nodes that compute the same from the same operands get the same number."""
        found: dict[Node, int] = {}
        for node in graph.nodes:
            value = places[node.value] if node.op == "input" else repr(node.value)
            op = "max" if node.op == "peak" else node.op  # A graph has only one of the two.
            key = op, node.dtype, value, *(found[arg] for arg in node.args)
            is_ruled = node.op == "merged"
            found[node] = found[node.args[0]] if is_ruled else numbers.setdefault(key, len(numbers))
        return found

    # One with a merge rule comes later, and so takes the place of its bare sum.
    known = {
        number: node
        for node, number in numbered(forward, tuple(range(len(forward.inputs)))).items()
        if node.op in (*REDUCTIONS, "merged")
    }
    twins = {n: known[number] for n, number in numbered(backward, reads).items() if number in known}
    used = {arg for node in ordered(backward.outputs, twins) for arg in node.args}
    return {node: twin for node, twin in twins.items() if node in used}
