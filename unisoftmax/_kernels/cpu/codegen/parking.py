"""Which values a pass stores for later ones, so that they are not computed again."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from ...._graph.nodes import Graph, Node, ordered
from .schedule import Pass, schedule

# Roughly in instructions. Any other step costs one.
_COSTS = {"exp": 12, "expm1": 18, "log": 30, "log1p": 30, "divide": 5, "sqrt": 5, "spread": 0}
_LEAST_SAVING = 7  # A store and a load, and the room that they take in the cache.

Tenants = tuple[Node | None, ...]  # What each slot holds.


class Parking(NamedTuple):
    after: tuple[Tenants, ...]  # Each pass. A slot may change its tenant from one to the next.
    slots: int
    rereads: bool  # Whether an input is still read once something has been parked.


def is_costly(node: Node) -> bool:
    return _COSTS.get(node.op, 0) >= _COSTS["exp"]


@cache
def parking(graph: Graph, most_slots: int) -> Parking:
    passes, after, rereads = schedule(graph), [], False
    tenants: Tenants = (None,) * (0 if any(step.fork for step in passes) else most_slots)
    for depth, step in enumerate(passes):
        swept = _swept(graph, step, tenants)
        rereads |= any(tenants) and any(n.op == "input" and n.dtype == graph.work for n in swept)
        tenants = _chosen(graph, swept, passes[depth + 1 :], tenants)
        after.append(tenants)
    slots = max((k + 1 for each in after for k, node in enumerate(each) if node), default=0)
    return Parking(tuple(each[:slots] for each in after), slots, rereads)


def _chosen(
    graph: Graph, swept: Sequence[Node], later: Sequence[Pass], tenants: Tenants
) -> Tenants:
    """One at a time, the value and the slot that save the later passes most."""

    def cost(tenants: Tenants) -> int:
        return sum(_COSTS.get(n.op, 1) for step in later for n in _swept(graph, step, tenants))

    # Any other value is only a step towards one of these.
    uses = Counter(arg for node in graph.nodes for arg in node.args)
    candidates = [node for node in swept if node.dtype == graph.work and uses[node] > 1]
    while later and candidates and tenants:
        trials = [
            (*tenants[:k], n, *tenants[k + 1 :]) for k in range(len(tenants)) for n in candidates
        ]
        if cost(best := min(trials, key=cost)) > cost(tenants) - _LEAST_SAVING:
            break
        tenants = best
    return tenants


def _swept(graph: Graph, step: Pass, tenants: Tenants) -> list[Node]:
    return ordered(step.roots, {*_per_slice(graph), *filter(None, tenants)})


@cache
def _per_slice(graph: Graph) -> list[Node]:
    return [node for node in graph.nodes if not node.varies]
