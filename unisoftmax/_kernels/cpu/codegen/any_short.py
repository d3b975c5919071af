"""Short slices of any length and strides, so that small arrays need no kernel for each length.

As in `short.py` there is one slice a lane, and reductions take the same tree, so the bits are the
same. But positions are a loop, and every entry is moved on its own.
"""

from functools import partial

from ...._graph.nodes import Node
from ..code import TYPES, Value, bits, vector
from . import emitter, storage
from .kernel import KernelWriter
from .schedule import Pass
from .storage import STORED

LONGEST = 16  # At least the widest vector's lanes, so that every longer row fills one.


class AnyShortSlices(KernelWriter):
    def emit(self) -> None:
        code = self.code
        with code.range(self.first, self.last) as block:
            bases, count = self.locate(block)
            with code.range(0, count, self.lanes) as first:
                # Spare lanes repeat the last slice.
                slices = [(first + lane).at_most(count - 1) for lane in range(self.lanes)]
                leaf = partial(self.per_slice_leaf, bases=bases, slices=slices)
                per_slice: dict[Node, Value] = {}
                for step in self.passes:
                    self.evaluate(self.lanes, step.settled, per_slice, leaf)
                    per_slice |= self._sweep(step, bases, slices, per_slice) if step.roots else {}
                outputs = [node for node in self.graph.outputs if not node.varies]
                self.evaluate(self.lanes, outputs, per_slice, leaf)
                self.store_per_slice(per_slice, bases, slices)
        code.give()

    def _sweep(
        self, step: Pass, bases: list[Value], slices: list[Value], per_slice: dict[Node, Value]
    ) -> dict[Node, Value]:
        code, work = self.code, vector(TYPES[self.graph.work], self.lanes)
        size = self.lanes * bits(work.element) // 8
        terms = {node: code.stack(LONGEST * size) for node in step.reductions}
        for node, first in terms.items():
            identity = code.constant(emitter.IDENTITY[node.op], work)
            for k in range(LONGEST):
                code.store(first.offset(k * size), identity)
        starts = [
            [b.offset(i * s) for i in slices] for b, s in zip(bases, self.across, strict=True)
        ]
        with code.range(0, self.field("length")) as position:

            def addresses(i: int) -> list[Value]:
                return [start.offset(position * self.along[i]) for start in starts[i]]

            def leaf(node: Node) -> Value:
                if node.op == "position":
                    return position.to(TYPES[node.dtype]).splat(self.lanes)
                stored = STORED[self.dtypes[node.value]]
                return self.decode(node, storage.gather(code, addresses(node.value), stored))

            values = dict(per_slice)
            self.evaluate(self.lanes, step.roots, values, leaf)
            for node, first in terms.items():
                code.store(first.offset(position * size), values[node.args[0]])
            for i, node in self.outputs(step.stored):
                storage.scatter(addresses(i), self.encode(i, values[node]))
        return {
            node: emitter.combined(
                node.op, [code.load(first.offset(k * size), work) for k in range(LONGEST)]
            )
            for node, first in terms.items()
        }
