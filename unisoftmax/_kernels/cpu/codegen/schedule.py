"""Cut a graph into passes over the slice, and decide what is kept between them."""

from functools import cache
from typing import NamedTuple

from ...._graph.nodes import REDUCTIONS, Graph, Node, ordered


class Pass(NamedTuple):
    settled: tuple[Node, ...]  # Per-slice values first known before it, and needed afterwards.
    reductions: tuple[Node, ...]
    stored: tuple[Node, ...]  # Full outputs, in the last pass only.

    @property
    def roots(self) -> list[Node]:
        return [*(reduction.args[0] for reduction in self.reductions), *self.stored]


class Schedule(NamedTuple):
    passes: tuple[Pass, ...]  # The last has no reductions, and may have nothing to sweep.
    costly: Node | None  # An exponential that a later pass needs again, and so is worth parking.
    rereads: bool  # Whether passes after it read a full float input, even when it is parked.


@cache
def schedule(graph: Graph) -> Schedule:
    nodes = ordered(graph.outputs)
    last = max(node.depth for node in nodes)
    needed_later = {*graph.outputs} | {
        arg for node in nodes for arg in node.args if node.varies or node.depth > arg.depth
    }
    passes = tuple(
        Pass(
            tuple(
                node
                for node in nodes
                if node.depth == depth and node in needed_later and _is_per_slice(node)
            ),
            tuple(node for node in nodes if node.op in REDUCTIONS and node.depth == depth + 1),
            tuple(node for node in graph.outputs if node.varies and depth == last),
        )
        for depth in range(last + 1)
    )
    per_slice = {node for node in nodes if not node.varies}
    for depth, step in enumerate(passes):
        later = [root for following in passes[depth + 1 :] for root in following.roots]
        for node in ordered(step.roots, per_slice):
            if node.op == "exp" and node.dtype == graph.work and node in ordered(later, per_slice):
                rest = ordered(later, per_slice | {node})
                rereads = any(n.op == "input" and n.dtype == graph.work for n in rest)
                return Schedule(passes, node, rereads)
    return Schedule(passes, None, False)


def _is_per_slice(node: Node) -> bool:
    return not node.varies and node.op != "constant"
