"""Rows: lanes run along the slice. A block is up to a vector's worth of rows.

Each pass goes over all of the block's rows, so that their reductions end in one transposition and
their per-slice arithmetic fills a vector.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

from ...._graph.nodes import Node
from ..code import Type, Value, bits
from . import emitter
from .passes import CACHE_LINE, Block, Entries, Passes
from .schedule import Pass

UNROLL = 8  # Vectors that share one update of the running reductions.


class _Sweep(NamedTuple):
    step: Pass
    block: Block


class Rows(Passes):
    def slices_of(self, block: Block, group: Value) -> list[Value]:
        # Spare lanes repeat the last row, so they read and write nothing else.
        return [(block.slices - 1).at_most(lane) for lane in range(self.lanes)]

    def sweep(self, step: Pass, block: Block, tile: Value, start: Value, stop: Value) -> None:
        code = self.code
        if step.fork is None:
            with code.range(0, block.slices) as row:
                self._sweep_row([_Sweep(step, block)], row, start, stop)
            self._reduce_rows(step, block, tile)
            return
        # What a quick row leaves unreduced, nothing of that row uses.
        condition, quick = step.fork
        with code.when(~self.recall(block, condition, 0).everywhere() | bool(quick.roots)):
            with code.range(0, block.slices) as row:
                holds = self._recalled(block, condition, row) < 0
                for version, applies in (quick, holds), (step, ~holds):
                    if version.roots:
                        with code.when(applies):
                            self._sweep_row([_Sweep(version, block)], row, start, stop)
            self._reduce_rows(step, block, tile)

    def _reduce_rows(self, step: Pass, block: Block, tile: Value) -> None:
        """From a vector for each row to a vector with a lane for each row."""
        code, rows = self.code, self.slices_of(block, tile)
        for node in step.reductions:
            totals = [code.load(self._total_at(block, node, row), self.work_vector) for row in rows]
            code.store(self.partial(block, node, tile, 0), emitter.across(node.op, totals))

    def _total_at(self, block: Block, node: Node, row: Value) -> Value:
        together = self.passes[node.depth - 1].reductions
        place = row * len(together) + together.index(node)
        return block.scratch.offset(self.field("states_at") + place * self.vector_bytes)

    def _sweep_row(self, sweeps: Sequence[_Sweep], row: Value, start: Value, stop: Value) -> None:
        """One loop that does each sweep's pass over that row of its block."""
        code, lanes = self.code, self.lanes
        reductions = [(node, block) for step, block in sweeps for node in step.reductions]
        ops, readers = [node.op for node, _ in reductions], [self._reader(s, row) for s in sweeps]

        def at(index: Value, lanes: int) -> Entries:
            parts = [read(index, lanes) for read in readers]
            terms = [term for part in parts for term in part.terms]
            return Entries(terms, [write for part in parts for write in part.writes])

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
        is_slow = any(self.is_slow(step) for step, _ in sweeps)
        together = (UNROLL if len(sweeps) == 1 else UNROLL // 2) if is_slow else 2
        with code.range(start, unrolled_end, UNROLL * lanes, *states) as index:
            if is_slow and self.variant.prefetches:
                self._prefetch_next_block(sweeps[0].block, row, index)
            parts: list[list[Value]] = [[] for _ in ops]
            for ahead in range(0, UNROLL, together):
                several = at(index + ahead * lanes, together * lanes)
                several.write()
                for op, part, terms in zip(ops, parts, several.terms, strict=True):
                    part.append(emitter.combined(op, terms.split(together)))
            for op, state, part in zip(ops, states, parts, strict=True):
                emitter.accumulate(op, state, part)
        tail.write()
        for (node, block), state in zip(reductions, states, strict=True):
            code.store(self._total_at(block, node, row), emitter.finished(node.op, state))

    def _recalled(self, block: Block, node: Node, row: Value) -> Value:
        """One row's settled value, as it is kept."""
        stored = self.slot_type(node)
        return self.code.load(self.slot(block, node, 0).offset(row * (bits(stored) // 8)), stored)

    def _reader(self, sweep: _Sweep, row: Value) -> Callable[[Value, int], Entries]:
        """What a row's loops share is read here, since LLVM would not move it out of them."""
        code, (step, block), kept = self.code, sweep, {}
        for node in self.needed(step):
            value = self._recalled(block, node, row).splat(self.lanes)
            kept[node] = value < 0 if node.dtype == "bool" else value
        bases = [b.offset(row * s) for b, s in zip(block.bases, self.across, strict=True)]
        steps = [self.step_bytes(i, stride) for i, stride in enumerate(self.along)]
        parking = [slot.offset(row * stride) for slot, stride in self.parking(block, self.across)]

        def at(index: Value, lanes: int) -> Entries:
            def position(element: Type) -> Value:
                return index.to(element).splat(lanes) + code.lane_numbers(element, lanes)

            values = {node: value.shuffle([0] * lanes) for node, value in kept.items()}
            addresses = [base.offset(index * s) for base, s in zip(bases, steps, strict=True)]
            parked = [slot.offset(index * (bits(self.work) // 8)) for slot in parking]
            return self.entries(step, values, addresses, self.along, parked, position, lanes)

        return at

    def _prefetch_next_block(self, block: Block, row: Value, index: Value) -> None:
        for i, base in enumerate(block.bases[: len(self.graph.inputs)]):
            size = self.step_bytes(i, self.along[i])
            if self.variant.spacings[i] == "adjacent" and isinstance(size, int):
                ahead = base.offset((row + self.field("block")) * self.across[i] + index * size)
                for line in range(0, UNROLL * self.lanes * size, CACHE_LINE):
                    self.code.prefetch(ahead.offset(line))


class PipelinedRows(Rows):
    """Each pass works on a block of its own, one behind the last, and all share one loop.

    So the passes that only wait for memory hide behind the one that computes. Every row still goes
    through the same steps, and gets the same bits.
    """

    def emit(self) -> None:
        code, passes, length = self.code, self.passes, self.field("length")
        start = only_tile = code.integer(0)
        with code.range(self.first, self.last + (len(passes) - 1)) as turn:
            sweeps = [self._entered(depth, turn - depth) for depth in range(len(passes))]
            sweeps = [sweep for sweep in sweeps if sweep.step.roots]
            in_common = reduce(Value.at_most, (block.slices for _, block in sweeps))
            with code.range(0, in_common) as row:
                self._sweep_row(sweeps, row, start, length)
            for sweep in sweeps:  # The pipeline is filling or draining, or a block is short.
                with code.when(sweep.block.slices > 0):
                    with code.range(in_common, sweep.block.slices) as row:
                        self._sweep_row([sweep], row, start, length)
                    self._reduce_rows(*sweep, only_tile)
        code.give()

    def _entered(self, depth: int, index: Value) -> _Sweep:
        """Ready a block for a pass. One outside this call's items has no rows."""
        passes = self.passes
        inside = index.at_least(self.first).at_most(self.last - 1)
        scratch = self.private.offset(inside % len(passes) * self.field("scratch_bytes"))
        block, is_there = self.block(inside, scratch), inside.equals(index)
        with self.code.when(is_there):
            self.settle(depth, block)
        return _Sweep(passes[depth], block._replace(slices=is_there.where(block.slices, 0)))
