"""Columns: lanes run across neighbouring slices. A block is a panel of them, swept row by row."""

from functools import partial

from ..code import Type, Value, bits
from . import emitter
from .passes import Block, Entries, Passes
from .schedule import Pass

UNROLL = 4  # Rows that share one update of the running reductions.
_ROWS_AHEAD = 4


class Columns(Passes):
    def slices_of(self, block: Block, group: Value) -> list[Value]:
        # The last group overlaps the one before it, so a block is at least a vector wide.
        first = (group * self.lanes).at_most(block.slices - self.lanes)
        return [first + lane for lane in range(self.lanes)]

    def sweep(self, step: Pass, block: Block, tile: Value, start: Value, stop: Value) -> None:
        code = self.code
        with code.range(0, block.groups) as group:
            for k, node in enumerate(step.reductions):
                identity = code.constant(emitter.IDENTITY[node.op], self.work_vector)
                self._save(block, step, k, group, emitter.started(node.op, identity))
        # With nothing to reduce, rows gain nothing from going together.
        unrolled_end = stop - (stop - start) % UNROLL if step.reductions else start
        if step.reductions:
            with code.range(start, unrolled_end, UNROLL) as position:
                self._sweep_rows(step, block, [position + k for k in range(UNROLL)])
        with code.range(unrolled_end, stop) as position:
            self._sweep_rows(step, block, [position])
        with code.range(0, block.groups) as group:
            for k, node in enumerate(step.reductions):
                total = emitter.finished(node.op, self._restore(block, step, k, group))
                code.store(self.partial(block, node, tile, group), total)

    def _sweep_rows(self, step: Pass, block: Block, positions: list[Value]) -> None:
        steps = [self.step_bytes(i, stride) for i, stride in enumerate(self.across)]
        parking = self.parking(block, self.along)
        rows = [
            [base.offset(position * s) for base, s in zip(block.bases, self.along, strict=True)]
            for position in positions
        ]
        parked_rows = [[slot.offset(at * stride) for slot, stride in parking] for at in positions]

        def compute(group: Value, column: Value) -> list[Entries]:
            values = {node: self.recall(block, node, group) for node in self.needed(step)}
            several = []
            for position, bases, parked in zip(positions, rows, parked_rows, strict=True):
                addresses = [b.offset(column * s) for b, s in zip(bases, steps, strict=True)]
                self._prefetch(step, addresses)
                parked = [slot.offset(column * (bits(self.work) // 8)) for slot in parked]
                index = partial(self._position, position)
                several.append(
                    self.entries(step, values, addresses, self.across, parked, index, self.lanes)
                )
            for k, node in enumerate(step.reductions):
                state = self._restore(block, step, k, group)
                emitter.accumulate(node.op, state, [entries.terms[k] for entries in several])
                self._save(block, step, k, group, state)
            return several

        # An overlapping group is computed first and written last, which is right in place.
        whole, last = block.groups, []
        if self.variant.is_ragged:
            whole, last = block.groups - 1, compute(block.groups - 1, block.slices - self.lanes)
        with self.code.range(0, whole) as group:
            for entries in compute(group, group * self.lanes):
                entries.write()
        for entries in last:
            entries.write()

    def _prefetch(self, step: Pass, addresses: list[Value]) -> None:
        """The processor does not foresee a jump to the next row."""
        inputs, passes = len(self.graph.inputs), self.passes
        touched = {node.value for node in self.swept(step) if node.op == "input"}
        if step.stored or self.parks(step):
            touched.update(range(inputs, len(addresses)))
        busiest = next((each for each in passes if self.is_slow(each)), passes[-1])
        for i, address in enumerate(addresses):
            if self.variant.spacings[i] != "adjacent":
                continue
            if self.variant.prefetches == "next rows" and i in touched:
                self.code.prefetch(address.offset(self.along[i] * _ROWS_AHEAD))
            if self.variant.prefetches == "next block" and step is busiest:
                self.code.prefetch(address.offset(self.across[i] * self.field("block")), level=2)

    def _position(self, position: Value, element: Type) -> Value:
        return position.to(element).splat(self.lanes)

    def _state_at(self, block: Block, step: Pass, k: int, group: Value) -> list[Value]:
        sizes = [emitter.STATE_SIZE[node.op] for node in step.reductions]
        first = block.scratch.offset(self.field("states_at")).offset(
            group * (sum(sizes) * self.vector_bytes)
        )
        return [first.offset((sum(sizes[:k]) + i) * self.vector_bytes) for i in range(sizes[k])]

    def _save(self, block: Block, step: Pass, k: int, group: Value, state: list[Value]) -> None:
        for address, value in zip(self._state_at(block, step, k, group), state, strict=True):
            self.code.store(address, value)

    def _restore(self, block: Block, step: Pass, k: int, group: Value) -> list[Value]:
        return [
            self.code.load(at, self.work_vector) for at in self._state_at(block, step, k, group)
        ]
