"""Cut a graph into passes over the slice."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from ...._graph.nodes import REDUCTIONS, Graph, Node, graph_of, ordered, rewritten
from ...._graph.recorder import careful


class Pass(NamedTuple):
    settled: tuple[Node, ...]  # Per-slice values first known before it, and needed afterwards.
    reductions: tuple[Node, ...]
    stored: tuple[Node, ...]  # Full outputs, in the last pass only.
    # Once the condition of the graph's shortcuts is known: it, and the pass for a slice where it
    # holds. In that one `is_quick` is set, and a shortcut stands for its quick form.
    fork: "tuple[Node, Pass] | None" = None
    is_quick: bool = False

    @property
    def roots(self) -> list[Node]:
        return [*(reduction.args[0] for reduction in self.reductions), *self.stored]


@cache
def branching(graph: Graph) -> Graph:
    """With one condition for all shortcuts, which the careful forms' own reductions wait for.

    Such a reduction has the condition as a second argument.
    """
    shortcuts = [node for node in graph.nodes if node.op == "shortcut"]
    conditions = list(dict.fromkeys(node.args[1] for node in shortcuts))
    if len(conditions) != 1 or any(node.op == "shortcut" for node in ordered(conditions)):
        return careful(graph)
    always = {*needs(graph.outputs, is_quick=True), *ordered(conditions)}
    unchanged = {node: node for node in ordered(conditions)}

    def delayed(node: Node, args: list[Node]) -> Node:
        is_rare = node.op in REDUCTIONS and node not in always
        return node.on([*args, *conditions] if is_rare else args)

    outputs = rewritten(graph.outputs, delayed, unchanged)
    return graph_of(dict(enumerate(graph.inputs)), outputs, graph.work)


def needs(roots: Iterable[Node], known: Iterable[Node] = (), *, is_quick: bool) -> list[Node]:
    """As `ordered`, but only for the form of each shortcut that is taken."""
    nodes, used = ordered(roots := list(roots), set(known)), set(roots)
    for node in reversed(nodes):
        if node in used:
            used.update([taken(node, is_quick)] if node.op == "shortcut" else node.args)
    return [node for node in nodes if node in used]


def taken(shortcut: Node, is_quick: bool) -> Node:
    return shortcut.args[2 if is_quick else 0]


@cache
def schedule(graph: Graph) -> tuple[Pass, ...]:
    """The last pass has no reductions, and may have nothing to sweep."""
    nodes = graph.nodes
    last = max(node.depth for node in nodes)
    needed_later = {*graph.outputs} | {
        arg for node in nodes for arg in node.args if node.varies or node.depth > arg.depth
    }
    return tuple(
        _forked(
            graph,
            depth,
            Pass(
                tuple(n for n in nodes if n.depth == depth and n in needed_later and _is_kept(n)),
                tuple(node for node in graph.reductions if node.depth == depth + 1),
                tuple(node for node in graph.outputs if node.varies and depth == last),
            ),
        )
        for depth in range(last + 1)
    )


def _forked(graph: Graph, depth: int, step: Pass) -> Pass:
    condition = next((node.args[1] for node in graph.nodes if node.op == "shortcut"), None)
    if condition is None or depth < condition.depth or not step.roots:
        return step
    always = tuple(node for node in step.reductions if len(node.args) == 1)
    return step._replace(fork=(condition, step._replace(reductions=always, is_quick=True)))


def _is_kept(node: Node) -> bool:
    return not node.varies and node.op != "constant"
