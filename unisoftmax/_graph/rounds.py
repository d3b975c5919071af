"""The plan for a slice that is cut into tiles: a GPU's tiles, Dask's chunks or a DTensor's shards.

In each round every tile is summarized, as the results of some reductions over that tile, and the
summaries are merged. Then each tile is finished, with the merged results in place of reductions.

A reduction waits for the round after those that it depends on, which is right for any formula. A
merge rule (`Along.merged`) lets a sum join the round of a reduction that it depends on: the tile
uses its own value of that reduction, and the rule corrects for it.

Each phase picks its inputs from one list of values: the graph's inputs, and then every round's
summaries. Only `merge` reads its own round's summaries tile by tile, as full operands.
"""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

from .nodes import REDUCTIONS, Graph, Input, Node, graph_of, input_node, ordered, rewritten, spread


class Phase(NamedTuple):
    graph: Graph
    reads: tuple[int, ...]  # The places of its inputs.


class Round(NamedTuple):
    summarize: Phase
    merge: Phase  # Its results may be merged again, as those of a larger tile.
    places: range  # Of its summaries.


class Split:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._rules = {node.args[0]: node for node in graph.nodes if node.op == "merged"}
        self._values = dict(enumerate(graph.inputs))
        self._known: dict[Node, Node] = {}  # The inputs that stand for earlier rounds' reductions.
        self.rounds = [self._round(reductions) for reductions in self._grouped()]

    def finish(self, outputs: Sequence[Node]) -> Phase:
        """For per-slice outputs it reads no full operand, so a tile need not be seen again."""
        reads = list(self._values)
        if not any(node.varies for node in outputs):
            reads = [place for place in reversed(reads) if self._values[place].kind != "full"]
        return self._phase(reads, rewritten(outputs, known=self._known))

    def _grouped(self) -> list[list[Node]]:
        @cache
        def round_of(reduction: Node) -> int:
            share = self._rules[reduction].args[1:] if reduction in self._rules else ()
            owns = [node for node in ordered(share, self._graph.reductions) if node.op == "own"]
            corrected = self._nearest(owns)
            inner = [round_of(r) + (r not in corrected) for r in self._nearest(reduction.args)]
            in_rule = [round_of(r) for r in self._nearest(share) if r is not reduction]
            return max([0, *inner, *in_rule])

        groups: dict[int, list[Node]] = {}
        for reduction in self._graph.reductions:
            groups.setdefault(round_of(reduction), []).append(reduction)
        return [groups[number] for number in sorted(groups)]

    def _nearest(self, roots: Iterable[Node]) -> set[Node]:
        """The reductions that `roots` use directly."""
        roots, stops = list(roots), {*self._graph.reductions, *self._rules.values()}
        used = {*roots, *(arg for node in ordered(roots, stops) for arg in node.args)}
        return {node.args[0] if node.op == "merged" else node for node in used & stops}

    def _round(self, reductions: Sequence[Node]) -> Round:
        ruled = [self._rules.get(reduction, reduction) for reduction in reductions]
        summarize = self._phase(list(self._values), rewritten(ruled, known=self._known))
        per_slice = [place for place, spec in self._values.items() if spec.kind != "full"]
        places = range(len(self._values), len(self._values) + len(reductions))

        by_tile = self._summaries(reductions, places, is_merged=False)
        merge = self._phase([*places, *per_slice], self._merged(reductions, by_tile))
        self._known = self._summaries(reductions, places, is_merged=True)
        return Round(summarize, merge, places)

    def _summaries(
        self, reductions: Sequence[Node], places: range, is_merged: bool
    ) -> dict[Node, Node]:
        """Declare a round's inputs, and give what stands for each reduction so far."""
        known = dict(self._known)
        for place, reduction in zip(places, reductions, strict=True):
            self._values[place] = Input(reduction.dtype, "slice" if is_merged else "full")
            node = input_node(place, self._values[place])
            known[reduction] = known[self._rules.get(reduction, reduction)] = node
        return known

    def _merged(self, reductions: Sequence[Node], by_tile: dict[Node, Node]) -> list[Node]:
        @cache
        def whole(node: Node) -> Node:
            if node in self._known:
                return self._known[node]
            if node.op == "own":
                return spread(*rewritten(node.args, known=by_tile))
            if node.op == "merged":
                return whole(node.args[0])
            if node.op in REDUCTIONS:
                rule = self._rules.get(node)
                return node.on([whole(rule.args[1]) if rule else by_tile[node]])
            return node.on([whole(arg) for arg in node.args])

        return [whole(reduction) for reduction in reductions]

    def _phase(self, reads: Sequence[int], outputs: Sequence[Node]) -> Phase:
        inputs = {place: self._values[place] for place in reads}
        return Phase(graph_of(inputs, outputs, self._graph.work), tuple(reads))


@cache
def split(graph: Graph) -> Split:
    return Split(graph)
