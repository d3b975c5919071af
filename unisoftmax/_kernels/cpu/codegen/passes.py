"""Slices too long for registers: pass after pass over a block of them, tile by tile.

Per-slice values are computed with one slice a lane, and kept in scratch memory. Subclasses say
how a pass sweeps a tile.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from ...._graph.nodes import Node, ordered
from ..code import BOOL, TYPES, Type, Value, bits, vector
from . import emitter, storage
from .kernel import KernelWriter, Variant
from .parking import is_costly
from .schedule import Pass, needs
from .storage import STORED

CACHE_LINE = 64


class Block(NamedTuple):
    bases: list[Value]
    slices: Value
    groups: Value  # Of vectors that hold one value for each slice.
    scratch: Value  # Its per-slice values, running reductions and parked values.
    partials: Value  # The address of [reduction][tile][group] vectors.


class Entries(NamedTuple):
    """One vector of a pass, computed but not yet written."""

    terms: list[Value]  # For each of the pass's reductions.
    writes: list[Callable[[], None]]

    def write(self) -> None:
        for write in self.writes:
            write()


class Passes(KernelWriter, ABC):
    def __init__(self, module: Any, variant: Variant) -> None:
        super().__init__(module, variant)
        passes = self.passes
        self.work = TYPES[self.graph.work]
        self.condition = TYPES[f"int{bits(self.work)}"]  # As wide as the values that it selects.
        self.work_vector = vector(self.work, self.lanes)
        self.vector_bytes = variant.target.vector_bits // 8
        self.settled = [node for step in passes for node in step.settled]
        self.reductions = [node for step in passes for node in step.reductions]
        self.per_slice = {node for node in ordered(self.graph.outputs) if not node.varies}

    @abstractmethod
    def slices_of(self, block: Block, group: Value) -> list[Value]:
        """Which of the block's slices each lane of a group stands for."""

    @abstractmethod
    def sweep(self, step: Pass, block: Block, tile: Value, start: Value, stop: Value) -> None:
        """Run a pass over positions [start, stop), and leave its partial results."""

    def emit(self) -> None:
        code, passes = self.code, self.passes
        tiles, size, stage_items = map(self.field, ("tiles", "tile", "stage_items"))
        shares = stage_items > 0  # Then an item is one pass over one tile; otherwise a whole block.
        with code.range(self.first, self.last) as item:
            stage, part = item // stage_items.at_least(1), item % stage_items.at_least(1)
            index = shares.where(part // tiles, item)
            first_tile = shares.where(part % tiles, 0)
            last_tile = shares.where(first_tile + 1, tiles)
            block = self.block(index, self.private)
            shared = self.shared.offset(index * self.field("partials_bytes"))
            block = block._replace(partials=shares.where(shared, block.partials))
            for depth, step in enumerate(passes):
                with code.when(
                    ~shares | ((stage >= depth) & (first_tile.equals(0) | bool(step.roots)))
                ):
                    self.settle(depth, block)
                if step.roots:
                    runs = ~shares | stage.equals(depth)
                    with code.range(first_tile, runs.where(last_tile, 0)) as tile:
                        stop = tile.equals(tiles - 1).where(self.field("length"), (tile + 1) * size)
                        self.sweep(step, block, tile, tile * size, stop)
        code.give()

    def block(self, index: Value, scratch: Value) -> Block:
        bases, count = self.locate(index)
        groups = (count + (self.lanes - 1)) // self.lanes
        return Block(bases, count, groups, scratch, scratch.offset(self.field("partials_at")))

    def swept(self, step: Pass) -> list[Node]:
        """The nodes that a pass computes for each entry."""
        known = self.per_slice.union(self._parked(step)[0].values())
        return needs(step.roots, known, is_quick=step.is_quick)

    def parks(self, step: Pass) -> bool:
        return bool(self._parked(step)[1])

    def is_slow(self, step: Pass) -> bool:
        return any(map(is_costly, self.swept(step)))

    def needed(self, step: Pass) -> list[Node]:
        """The kept per-slice values that a pass reads."""
        used = {*step.roots, *(arg for node in self.swept(step) for arg in node.args)}
        return [node for node in self.settled if node in used]

    def slot(self, block: Block, node: Node, group: Value | int) -> Value:
        return block.scratch.offset(
            (group * len(self.settled) + self.settled.index(node)) * 8 * self.lanes
        )

    def slot_type(self, node: Node) -> Type:
        return self.condition if node.dtype == "bool" else TYPES[node.dtype]

    def recall(self, block: Block, node: Node, group: Value | int) -> Value:
        kept = self.code.load(
            self.slot(block, node, group), vector(self.slot_type(node), self.lanes)
        )
        return kept < 0 if node.dtype == "bool" else kept

    def partial(self, block: Block, node: Node, tile: Value, group: Value | int) -> Value:
        row = self.field("tiles") * self.reductions.index(node) + tile
        return block.partials.offset((row * block.groups + group) * self.vector_bytes)

    def parking(self, block: Block, strides: list[Value]) -> list[tuple[Value, Value]]:
        """For each slot: where the block's values wait, and the stride between their runs."""
        first, size = block.scratch.offset(self.field("parking_at")), self.field("slot_bytes")
        homes = self.variant.homes
        return [
            (block.bases[home], strides[home])
            if home >= 0
            else (first.offset(size * homes[:k].count(-1)), self.field("parking_stride"))
            for k, home in enumerate(homes)
        ]

    def entries(
        self,
        step: Pass,
        values: dict[Node, Value],
        addresses: list[Value],
        strides: list[Value],
        parking: list[Value],
        position: Callable[[Type], Value],
        lanes: int,
    ) -> Entries:
        """Compute one vector, whose lanes lie `strides` apart from `addresses`.

        LLVM splits one that is wider than the processor's, and interleaves the parts' instructions.
        """
        code, spacings, values = self.code, self.variant.spacings, dict(values)

        def leaf(node: Node) -> Value:
            if node.op == "position":
                return position(TYPES[node.dtype])
            i, stored = node.value, STORED[self.dtypes[node.value]]
            return self.decode(
                node, storage.read(addresses[i], strides[i], spacings[i], stored, lanes)
            )

        waiting, arriving = self._parked(step)
        used = {*step.roots, *(arg for node in self.swept(step) for arg in node.args)}
        for slot, node in waiting.items():
            if node in used:
                values[node] = code.load(parking[slot], vector(self.work, lanes))
        results = self.evaluate(lanes, step.roots, values, leaf, step.is_quick)
        writes: list[Callable[[], None]] = []
        for i, node in self.outputs(step.stored):
            stored = self.encode(i, values[node])
            writes.append(partial(storage.write, addresses[i], strides[i], spacings[i], stored))
        writes += [partial(code.store, parking[k], values[node]) for k, node in arriving.items()]
        return Entries(results[: len(step.reductions)], writes)

    def step_bytes(self, i: int, stride: Value) -> Value | int:
        """An operand's stride between lanes, as a constant where it is one."""
        fixed = {"adjacent": bits(STORED[self.dtypes[i]]) // 8, "same": 0}
        return fixed.get(self.variant.spacings[i], stride)

    def _parked(self, step: Pass) -> tuple[dict[int, Node], dict[int, Node]]:
        """By slot: the values that wait before a pass, and those that it parks."""
        if not self.variant.homes:
            return {}, {}
        depth, held = self.passes.index(step), [(), *self.variant.parked]
        before, after = (
            {k: n for k, n in enumerate(each) if n} for each in held[depth : depth + 2]
        )
        return before, {k: node for k, node in after.items() if before.get(k) is not node}

    def settle(self, depth: int, block: Block) -> None:
        """Merge the last pass's partial results, and compute what follows from them."""
        code, passes = self.code, self.passes
        wanted = list(passes[depth].settled)
        is_last = depth == len(passes) - 1
        if is_last:
            wanted += [node for node in self.graph.outputs if not node.varies]
        if not wanted:
            return
        earlier = {node for step in passes[:depth] for node in step.settled}
        used = {*wanted, *(arg for node in ordered(wanted, earlier) for arg in node.args)}
        with code.range(0, block.groups) as group:
            slices = self.slices_of(block, group)
            values = {n: self.recall(block, n, group) for n in self.settled if n in used & earlier}
            for node in passes[depth - 1].reductions if depth else ():
                values[node] = self._merged(node, block, group)
            leaf = partial(self.per_slice_leaf, bases=block.bases, slices=slices)
            self.evaluate(self.lanes, wanted, values, leaf)
            for node in passes[depth].settled:
                value = values[node]
                kept = value.to(self.slot_type(node)) if value.element == BOOL else value
                code.store(self.slot(block, node, group), kept)
            if is_last:
                self.store_per_slice(values, block.bases, slices)

    def _merged(self, node: Node, block: Block, group: Value) -> Value:
        code = self.code
        first = code.load(self.partial(block, node, code.integer(0), group), self.work_vector)
        state = emitter.started(node.op, first)
        with code.range(1, self.field("tiles"), 1, state) as tile:
            part = code.load(self.partial(block, node, tile, group), self.work_vector)
            emitter.accumulate(node.op, state, [part])
        return emitter.finished(node.op, state)
