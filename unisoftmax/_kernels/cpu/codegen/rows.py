"""Rows: lanes run along the slice. A block is up to a vector's worth of rows.

Each pass goes over all of the block's rows, so that their reductions end in one transposition and
their per-slice arithmetic fills a vector.
"""

from collections.abc import Callable

from ...._graph.nodes import Node
from ..code import Type, Value, bits
from . import emitter
from .passes import Block, Entries, Passes
from .schedule import Pass

UNROLL = 8  # Vectors that share one update of the running reductions.
_CACHE_LINE = 64


class Rows(Passes):
    def slices_of(self, block: Block, group: Value) -> list[Value]:
        # Spare lanes repeat the last row, so they read and write nothing else.
        return [(block.slices - 1).at_most(lane) for lane in range(self.lanes)]

    def sweep(self, step: Pass, block: Block, tile: Value, start: Value, stop: Value) -> None:
        code = self.code
        states = self.private.offset(self.field("states_at"))

        def total_at(k: int, row: Value) -> Value:
            return states.offset((row * len(step.reductions) + k) * self.vector_bytes)

        def sweep_row(version: Pass, row: Value) -> None:
            totals = self._sweep_row(version, block, row, start, stop) if version.roots else []
            for node, total in zip(version.reductions, totals, strict=True):
                code.store(total_at(step.reductions.index(node), row), total)

        def sweep_block() -> None:
            with code.range(0, block.slices) as row:
                if step.fork is None:
                    sweep_row(step, row)
                else:  # What a quick row leaves unreduced, nothing of that row uses.
                    condition, quick = step.fork
                    with code.when(holds := self._recalled(condition, row) < 0):
                        sweep_row(quick, row)
                    with code.when(~holds):
                        sweep_row(step, row)
            rows = self.slices_of(block, tile)
            for k, node in enumerate(step.reductions):
                totals = [code.load(total_at(k, row), self.work_vector) for row in rows]
                code.store(self.partial(block, node, tile, 0), emitter.across(node.op, totals))

        if step.fork is None or step.fork[1].roots:
            sweep_block()
            return
        with code.when(~self.recall(step.fork[0], code.integer(0)).everywhere()):
            sweep_block()

    def _recalled(self, node: Node, row: Value) -> Value:
        """One row's settled value, as it is kept."""
        stored = self.slot_type(node)
        return self.code.load(self.slot(node, 0).offset(row * (bits(stored) // 8)), stored)

    def _sweep_row(
        self, step: Pass, block: Block, row: Value, start: Value, stop: Value
    ) -> list[Value]:
        code, lanes, ops = self.code, self.lanes, [node.op for node in step.reductions]
        bases = [b.offset(row * s) for b, s in zip(block.bases, self.across, strict=True)]
        at = self._reader(step, block, row, bases)
        body_end = stop - (stop - start) % lanes
        unrolled_end = stop - (stop - start) % (UNROLL * lanes)
        few = [code.constant(emitter.IDENTITY[op], self.work_vector) for op in ops]
        tail = Entries([], [])
        if self.variant.is_ragged:
            # The last vector overlaps the one before it. It is computed first and written last,
            # which needs no masked access and is right in place.
            tail, number = at(stop - lanes, lanes), code.lane_numbers(self.condition, lanes)
            fresh = number >= (body_end + lanes - stop).to(number.element).splat(lanes)
            few = list(map(fresh.where, tail.terms, few))
        with code.range(unrolled_end, body_end, lanes, few) as index:
            single = at(index, lanes)
            single.write()
            few[:] = map(emitter.combined, ops, zip(few, single.terms, strict=True))
        states = list(map(emitter.started, ops, few))
        # An exponential is a long chain of steps: it wants many vectors in flight, and leaves time
        # to fetch the next block. Any other pass would only spill registers and wait for memory.
        is_slow = any(node.op == "exp" for node in self.swept(step))
        together = UNROLL if is_slow else 2
        with code.range(start, unrolled_end, UNROLL * lanes, *states) as index:
            if is_slow:
                self._prefetch_next_block(bases, index)
            parts: list[list[Value]] = [[] for _ in ops]
            for ahead in range(0, UNROLL, together):
                several = at(index + ahead * lanes, together * lanes)
                several.write()
                for op, part, terms in zip(ops, parts, several.terms, strict=True):
                    part.append(emitter.combined(op, terms.split(together)))
            for op, state, part in zip(ops, states, parts, strict=True):
                emitter.accumulate(op, state, part)
        tail.write()
        return list(map(emitter.finished, ops, states))

    def _reader(
        self, step: Pass, block: Block, row: Value, bases: list[Value]
    ) -> Callable[[Value, int], Entries]:
        """What a row's loops share is read here, since LLVM would not move it out of them."""
        code, kept = self.code, {}
        for node in self.needed(step):
            value = self._recalled(node, row).splat(self.lanes)
            kept[node] = value < 0 if node.dtype == "bool" else value
        steps = [self.step_bytes(i, stride) for i, stride in enumerate(self.along)]
        parking, parking_stride = self.parking(block, self.across[-1])
        parking = parking.offset(row * parking_stride)

        def at(index: Value, lanes: int) -> Entries:
            def position(element: Type) -> Value:
                return index.to(element).splat(lanes) + code.lane_numbers(element, lanes)

            values = {node: value.shuffle([0] * lanes) for node, value in kept.items()}
            addresses = [base.offset(index * s) for base, s in zip(bases, steps, strict=True)]
            parked = parking.offset(index * (bits(self.work) // 8))
            return self.entries(step, values, addresses, self.along, parked, position, lanes)

        return at

    def _prefetch_next_block(self, bases: list[Value], index: Value) -> None:
        for i, base in enumerate(bases):
            size = self.step_bytes(i, self.along[i])
            if self.variant.spacings[i] == "adjacent" and isinstance(size, int):
                ahead = base.offset(self.across[i] * self.field("block")).offset(index * size)
                for line in range(0, UNROLL * self.lanes * size, _CACHE_LINE):
                    self.code.prefetch(ahead.offset(line), for_writing=i >= len(self.graph.inputs))
