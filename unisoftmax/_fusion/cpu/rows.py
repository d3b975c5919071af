"""Rows: lanes run along the slice. A block is up to a vector's worth of rows.

Each pass goes over all of the block's rows, so that their reductions end in one transposition and
their per-slice arithmetic fills a vector.
"""

from collections.abc import Callable
from functools import partial

from ..graph import Node
from . import emitter
from .code import Type, Value, bits
from .passes import UNROLL, Block, Entries, Passes
from .schedule import Pass

_CACHE_LINE = 64


class Rows(Passes):
    def slices_of(self, block: Block, group: Value) -> list[Value]:
        # Spare lanes repeat the last row, so they read and write nothing else.
        return [(block.count - 1).at_most(lane) for lane in range(self.lanes)]

    def sweep(self, step: Pass, block: Block, tile: Value, start: Value, stop: Value) -> None:
        code = self.code
        states = self.private.offset(self.field("states_at"))

        def total_at(k: int, row: Value) -> Value:
            return states.offset((row * len(step.reductions) + k) * self.vector_bytes)

        with code.range(0, block.count) as row:
            for k, total in enumerate(self._sweep_row(step, block, row, start, stop)):
                code.store(total_at(k, row), total)
        rows = self.slices_of(block, tile)
        for k, node in enumerate(step.reductions):
            totals = [code.load(total_at(k, row), self.work_vector) for row in rows]
            code.store(self.partial(block, node, tile, 0), emitter.across(node.op, totals))

    def _sweep_row(
        self, step: Pass, block: Block, row: Value, start: Value, stop: Value
    ) -> list[Value]:
        code, lanes, ops = self.code, self.lanes, [node.op for node in step.reductions]
        bases = [b.offset(row * s) for b, s in zip(block.bases, self.across, strict=True)]
        at = self._reader(step, block, row, bases)
        body_end = start + (stop - start - 1) // lanes * lanes
        unrolled_end = start + (stop - start - 1) // (UNROLL * lanes) * (UNROLL * lanes)

        # The last vector overlaps the one before it. It is computed first and written last, which
        # needs no masked access and is right in place.
        tail = at(stop - lanes, 0)
        number = code.lane_numbers(self.condition, lanes)
        fresh = number >= (body_end + lanes - stop).to(number.element).splat(lanes)
        few = [fresh.where(t, emitter.IDENTITY[op]) for op, t in zip(ops, tail.terms, strict=True)]
        with code.range(unrolled_end, body_end, lanes, few) as index:
            single = at(index, 0)
            single.write()
            few[:] = map(emitter.combined, ops, zip(few, single.terms, strict=True))
        states = list(map(emitter.started, ops, few))
        with code.range(start, unrolled_end, UNROLL * lanes, *states) as index:
            if step is self.slowest:
                self._prefetch_next_block(bases, index)
            several = [at(index, k * lanes) for k in range(UNROLL)]
            for entries in several:
                entries.write()
            for k, (op, state) in enumerate(zip(ops, states, strict=True)):
                emitter.accumulate(op, state, [entries.terms[k] for entries in several])
        tail.write()
        return list(map(emitter.finished, ops, states))

    def _reader(
        self, step: Pass, block: Block, row: Value, bases: list[Value]
    ) -> Callable[[Value, int], Entries]:
        code, lanes = self.code, self.lanes
        values = {node: self._broadcast(node, row) for node in self.needed(step)}
        steps = [self.step_bytes(i, stride) for i, stride in enumerate(self.along)]
        parking, parking_stride = self.parking(block, self.across[-1])
        parking, work_bytes = parking.offset(row * parking_stride), bits(self.work) // 8

        def position(index: Value, ahead: int, element: Type) -> Value:
            return index.to(element).splat(lanes) + (code.lane_numbers(element, lanes) + ahead)

        def at(index: Value, ahead: int) -> Entries:
            addresses = [
                b.offset(index * s).offset(ahead * s) for b, s in zip(bases, steps, strict=True)
            ]
            parked = parking.offset(index * work_bytes).offset(ahead * work_bytes)
            return self.entries(
                step, values, addresses, self.along, parked, partial(position, index, ahead)
            )

        return at

    def _broadcast(self, node: Node, row: Value) -> Value:
        stored = self.slot_type(node)
        address = self.slot(node, 0).offset(row * (bits(stored) // 8))
        kept = self.code.load(address, stored).splat(self.lanes)
        return kept < 0 if node.dtype == "bool" else kept

    def _prefetch_next_block(self, bases: list[Value], index: Value) -> None:
        for i, base in enumerate(bases):
            size = self.step_bytes(i, self.along[i])
            if self.variant.spacings[i] == "adjacent" and isinstance(size, int):
                ahead = base.offset(self.across[i] * self.field("block")).offset(index * size)
                for line in range(0, UNROLL * self.lanes * size, _CACHE_LINE):
                    self.code.prefetch(ahead.offset(line), for_writing=i >= len(self.graph.inputs))
