"""Reverse mode over a graph that is being recorded. Every derivative is made of it.

A step with a hand-written backward is recorded as three more kinds of node, which `plain` removes:

alias       an operand, as the step's formula sees it
call        the whole step. Its `value` is a `_RecordedCall`
result      one of a call's results. `value` says which
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from .._types import FLOATS, Array
from .nodes import Node, ordered, rewritten
from .operations import OPERATIONS
from .recorder import Along, Recorder, Symbol

# The gradient to one operand, or None for zero, from a step's results and the gradients to them.
Backward: TypeAlias = Callable[[Sequence[Array], Sequence[Array]], Array]


class _RecordedCall(NamedTuple):
    operands: Sequence[Symbol]
    aliases: Sequence[Symbol]
    values: Sequence[Symbol]  # What the formula gave.
    results: list[Symbol]  # The same, as those who use them see them.
    backwards: Mapping[int, Backward]


def with_backward(
    formula: Callable[..., Sequence[Symbol]],
    operands: Sequence[Symbol],
    backwards: Mapping[int, Backward],
) -> list[Symbol]:
    """Record a step. An operand without a backward is differentiated through the formula."""
    aliases = [Symbol(Node("alias", (operand.node,), operand.dtype)) for operand in operands]
    rule = _RecordedCall(operands, aliases, formula(*aliases), [], backwards)
    call = Node("call", [symbol.node for symbol in (*rule.values, *operands)], "", rule)
    for k, value in enumerate(rule.values):
        rule.results.append(Symbol(Node("result", (call,), value.dtype, k, value.varies)))
    return rule.results


def plain(symbols: Sequence[Symbol]) -> list[Node]:
    """The values alone, once no more derivatives will be taken."""

    def unwrap(node: Node, args: list[Node]) -> Node:
        if node.op == "result":
            return args[0].args[int(node.value)]
        return args[0] if node.op == "alias" else node.on(args)

    return rewritten([symbol.node for symbol in symbols], unwrap)


class Differentiator:
    def __init__(self, xp: Recorder, along: Along, saved: Mapping[Node, Symbol]) -> None:
        """A backward reads a result from `saved`, if it is there, and otherwise computes it."""
        self._xp, self._along, self._saved = xp, along, saved

    def pull_back(
        self, results: Sequence[Symbol], grads: Sequence[Symbol | None], wanted: Sequence[Symbol]
    ) -> list[Symbol]:
        """The gradients to `wanted`, from `grads` to `results`."""
        leaves = {symbol.node for symbol in wanted}
        nodes, active = ordered([result.node for result in results], leaves), set(leaves)
        for node in nodes:
            is_smooth = node.op == "call" or (node.dtype in FLOATS and node.op != "peak")
            if is_smooth and not active.isdisjoint(node.args):
                active.add(node)
        found: dict[Node, Symbol] = {}

        def add(node: Node, grad: Symbol | None) -> None:
            if grad is not None and node in active:
                found[node] = found[node] + grad if node in found else grad

        for result, grad in zip(results, grads, strict=True):
            add(result.node, grad)
        for node in reversed(nodes):
            if node.op == "call":
                for operand, grad in self._through_call(node.value, found, active):
                    add(operand, grad)
            elif node in found and node.op != "result":
                for k, arg in enumerate(node.args):
                    if arg in active:
                        add(arg, self._through(node, k, found[node]))
        gradients = [(found.get(symbol.node, self._zero(symbol)), symbol) for symbol in wanted]
        return [self._along.spread(g) if symbol.varies else g for g, symbol in gradients]

    def push_forward(
        self, results: Sequence[Symbol], moving: Sequence[Symbol], tangents: Sequence[Symbol]
    ) -> list[Symbol]:
        """How `results` move. The backward is linear in its `grad`, and this is its transpose."""
        grads = [unknown(result.dtype, result.varies) for result in results]
        return self.pull_back(self.pull_back(results, grads, moving), tangents, grads)

    def _through(self, node: Node, k: int, grad: Symbol) -> Symbol | None:
        xp, along, args = self._xp, self._along, [Symbol(arg) for arg in node.args]
        if node.op in ("sum", "alias", "merged", "shortcut"):
            return grad if k == 0 else None
        if node.op == "max":
            hits = xp.astype(args[0] == Symbol(node), node.dtype)
            return Symbol((grad * (hits / along.sum(hits))).node)
        slope = OPERATIONS[node.op].slopes[k]
        assert slope is not None  # Only a condition has none, and it is never active.
        grad = slope(xp, grad, Symbol(node), *args)
        # A per-slice argument has acted on every entry.
        return Symbol(along.sum(grad).node) if node.varies and not node.args[k].varies else grad

    def _through_call(
        self, rule: _RecordedCall, found: Mapping[Node, Symbol], active: set[Node]
    ) -> list[tuple[Node, Symbol | None]]:
        grads = [found.get(result.node) for result in rule.results]
        if all(grad is None for grad in grads):
            return []
        results = [self._saved.get(result.node, result) for result in rule.results]
        filled = [found.get(result.node, self._zero(result)) for result in rule.results]
        gradients = []
        for k, operand in enumerate(rule.operands):
            if operand.node not in active:
                continue
            if k in rule.backwards:
                gradient = rule.backwards[k](results, filled)
            else:
                (gradient,) = self.pull_back(rule.values, grads, [rule.aliases[k]])
            if gradient is not None and gradient.varies and not operand.varies:
                gradient = self._along.sum(gradient)
            gradients.append((operand.node, gradient))
        return gradients

    def _zero(self, like: Symbol) -> Symbol:
        return self._xp.asarray(0, like.dtype)


def unknown(dtype: str, varies: bool) -> Symbol:
    """Stands in for a value on which the final graph will not depend."""
    return Symbol(Node("unknown", (), dtype, varies=varies))
