"""Very short slices, held whole in registers with one slice a lane. Rows are transposed there."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from ...._graph.nodes import Node, ordered
from ..code import I32, TYPES, Value, bits, vector
from . import emitter, storage
from .kernel import KernelWriter
from .storage import STORED


class _Group(NamedTuple):
    """One vector's worth of slices."""

    bases: list[Value]
    along: list[Value]
    slices: list[Value]  # Which one each lane stands for.
    present: Value | None = None  # The lanes that stand for one, if memory ends before the others.


class ShortSlices(KernelWriter):
    def emit(self) -> None:
        code = self.code
        with code.range(self.first, self.last) as block:
            bases, count = self.locate(block)
            if self.variant.is_ragged:
                self._compute_few(bases, count)
            else:
                self._compute_many(bases, count)
        code.give()

    def _compute_few(self, bases: list[Value], count: Value) -> None:
        """Fewer than a vector has lanes. Spare lanes repeat the last slice."""
        present = self.code.lane_numbers(I32, self.lanes) < count.to(I32).splat(self.lanes)
        slices = [(count - 1).at_most(lane) for lane in range(self.lanes)]
        self._compute(_Group(bases, self.along, slices, present))

    def _compute_many(self, bases: list[Value], count: Value) -> None:
        code, lanes = self.code, self.lanes
        whole = count // lanes * lanes
        left = count - whole
        ends = [base.offset(whole * s) for base, s in zip(bases, self.across, strict=True)]
        # The slices left over go through the same code. Spare lanes repeat the last of them,
        # in a copy where the kernel has fixed the distance between slices.
        copies = {
            i: code.stack(lanes * self.variant.length * self._size(i))
            for i, spacing in enumerate(self.variant.spacings)
            if spacing in ("packed", "beside")
        }
        self._copy(copies, ends, left, outputs=False)
        with code.range(0, (left > 0).where(2, 1)) as turn:
            is_last = turn.equals(1)
            slices = [is_last.where((left - 1).at_most(lane), lane) for lane in range(lanes)]
            starts = [is_last.where(copies.get(i, ends[i]), b) for i, b in enumerate(bases)]
            along = [
                is_last.where(self._steps(i)[1], stride) if i in copies else stride
                for i, stride in enumerate(self.along)
            ]
            with code.range(0, is_last.where(1, whole), lanes) as first:
                here = [b.offset(first * s) for b, s in zip(starts, self.across, strict=True)]
                self._compute(_Group(here, along, slices))
        self._copy(copies, ends, left, outputs=True)

    def _compute(self, group: _Group) -> None:
        code, bases, slices = self.code, group.bases, group.slices
        columns = {
            node: [self.decode(node, stored) for stored in self._load(node.value, group)]
            for node in ordered(self.graph.outputs)
            if node.op == "input" and node.varies
        }
        per_slice: dict[Node, Value] = {}
        entries: list[dict[Node, Value]] = [{} for _ in range(self.variant.length)]

        def leaf(position: int, node: Node) -> Value:
            if node.op == "position":
                return code.constant(position, vector(TYPES[node.dtype], self.lanes))
            if node.varies:
                return columns[node][position]
            return self.per_slice_leaf(node, bases, slices)

        for step in self.passes:
            self.evaluate(self.lanes, step.settled, per_slice, partial(leaf, 0))
            for position, values in enumerate(entries):
                values.update(per_slice)
                self.evaluate(self.lanes, step.roots, values, partial(leaf, position))
            for node in step.reductions:
                per_slice[node] = emitter.combined(node.op, [v[node.args[0]] for v in entries])
        outputs = [node for node in self.graph.outputs if not node.varies]
        self.evaluate(self.lanes, outputs, per_slice, partial(leaf, 0))
        self.store_per_slice(per_slice, bases, slices)
        for i, node in self.outputs(self.passes[-1].stored):
            self._store(i, group, [self.encode(i, values[node]) for values in entries])

    def _load(self, i: int, group: _Group) -> list[Value]:
        stored, (size, starts) = STORED[self.dtypes[i]], self._pieces(i)
        columns = {}
        for start in starts:
            addresses = self._addresses(i, group, start)
            if self.variant.spacings[i] == "beside" and group.present:
                last = addresses[0].offset(group.slices[-1] * self._size(i))
                spare = self.code.load(last, stored).splat(self.lanes)
                columns[start] = self.code.load_where(group.present, addresses[0], spare)
            elif self.variant.spacings[i] == "beside":
                columns[start] = self.code.load(addresses[0], vector(stored, self.lanes))
            elif size == 1:
                columns[start] = storage.gather(self.code, addresses, stored)
            else:
                pieces = [self.code.load(address, vector(stored, size)) for address in addresses]
                stacked = [_concatenated(pieces[k::size]) for k in range(size)]
                columns.update(enumerate(_transposed(stacked), start))
        return [columns[position] for position in range(self.variant.length)]

    def _store(self, i: int, group: _Group, columns: list[Value]) -> None:
        size, starts = self._pieces(i)
        for start in starts:
            addresses = self._addresses(i, group, start)
            if self.variant.spacings[i] == "beside" and group.present:
                self.code.store_where(group.present, addresses[0], columns[start])
            elif self.variant.spacings[i] == "beside":
                self.code.store(addresses[0], columns[start])
            else:
                stacked = _transposed(columns[start : start + size])
                for row, address in enumerate(addresses):
                    first = row - row % size
                    piece = stacked[row % size].shuffle(range(first, first + size))
                    self.code.store(address, piece)

    def _pieces(self, i: int) -> tuple[int, list[int]]:
        """A row moves in equal pieces of at most 128 bits, of which the last may overlap."""
        length, size = self.variant.length, 1
        if self.variant.spacings[i] in ("adjacent", "packed"):
            size = min(4, self.lanes, 16 // self._size(i), 1 << (length.bit_length() - 1))
        return size, [min(start, length - size) for start in range(0, length, size)]

    def _addresses(self, i: int, group: _Group, position: int) -> list[Value]:
        spacing = self.variant.spacings[i]
        step = self._size(i) if spacing in ("adjacent", "packed") else group.along[i]
        start = group.bases[i].offset(position * step)
        if spacing in ("packed", "beside"):
            return [start.offset(lane * self._steps(i)[0]) for lane in range(self.lanes)]
        return [start.offset(index * self.across[i]) for index in group.slices]

    def _copy(
        self, copies: dict[int, Value], ends: list[Value], left: Value, outputs: bool
    ) -> None:
        code = self.code
        chosen = {i: copy for i, copy in copies.items() if outputs == (i >= len(self.graph.inputs))}
        with (
            code.range(0, left if outputs else (left > 0).where(self.lanes, 0)) as lane,
            code.range(0, self.variant.length) as position,
        ):
            for i, copy in chosen.items():
                across, along = self._steps(i)
                ours = copy.offset(lane * across + position * along)
                theirs = ends[i].offset(lane.at_most(left - 1) * across + position * self.along[i])
                source, destination = (ours, theirs) if outputs else (theirs, ours)
                code.store(destination, code.load(source, STORED[self.dtypes[i]]))

    def _steps(self, i: int) -> tuple[int, int]:
        """The strides, across slices and along them, of a copy."""
        size = self._size(i)
        if self.variant.spacings[i] == "packed":
            return self.variant.length * size, size
        return size, self.lanes * size

    def _size(self, i: int) -> int:
        return bits(STORED[self.dtypes[i]]) // 8


def _concatenated(pieces: Sequence[Value]) -> Value:
    while len(pieces) > 1:
        pairs = zip(pieces[::2], pieces[1::2], strict=True)
        pieces = [a.shuffle(range(2 * a.lanes), b) for a, b in pairs]
    return pieces[0]


def _transposed(vectors: Sequence[Value]) -> Sequence[Value]:
    """Transpose each square of lanes that lies across the vectors, by rounds of interleaving."""
    size, lanes = len(vectors), vectors[0].lanes
    half = size // 2
    low = [i - i % size + i % size // 2 + i % 2 * lanes for i in range(lanes)]
    high = [pick + half for pick in low]
    for _ in range(half.bit_length()):
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [a.shuffle(picks, b) for a, b in pairs for picks in (low, high)]
    return vectors
