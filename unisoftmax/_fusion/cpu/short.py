"""Very short rows: a vector's worth of rows is transposed into registers, one row a lane."""

from collections.abc import Sequence
from functools import partial

from ..graph import Node, ordered
from . import emitter, storage
from .code import I8, TYPES, Value, bits, vector
from .kernel import Kernel
from .storage import STORED


class ShortRows(Kernel):
    def emit(self) -> None:
        code, lanes = self.code, self.lanes
        with code.range(self.first, self.last) as block:
            bases, count = self.locate(block)
            whole = count // lanes * lanes
            left = count - whole
            ends = [base.offset(whole * s) for base, s in zip(bases, self.across, strict=True)]
            # The rows left over go through the same code. Spare lanes repeat the last of them, in
            # a copy where the kernel needs rows side by side.
            spare = [(left - 1).at_most(lane) for lane in range(lanes)]
            stand_ins = {i: code.stack(lanes * self._row_bytes(i)) for i in self._packed()}
            with code.when(left > 0):
                self._copy_rows(stand_ins, ends, spare, outputs=False)
            with code.range(0, (left > 0).where(2, 1)) as turn:
                is_last = turn.equals(1)
                rows = [is_last.where(row, lane) for lane, row in enumerate(spare)]
                starts = [is_last.where(stand_ins.get(i, ends[i]), b) for i, b in enumerate(bases)]
                with code.range(0, is_last.where(1, whole), lanes) as row:
                    here = [b.offset(row * s) for b, s in zip(starts, self.across, strict=True)]
                    self._compute(here, rows)
            with code.when(left > 0):
                self._copy_rows(stand_ins, ends, spare, outputs=True)
        code.give()

    def _packed(self) -> list[int]:
        return [i for i, spacing in enumerate(self.variant.spacings) if spacing == "packed"]

    def _row_bytes(self, i: int) -> int:
        return self.variant.length * bits(STORED[self.dtypes[i]]) // 8

    def _copy_rows(
        self, stand_ins: dict[int, Value], ends: list[Value], rows: list[Value], outputs: bool
    ) -> None:
        for i, stand_in in stand_ins.items():
            size = self._row_bytes(i)
            for lane, row in enumerate(rows if outputs == (i >= len(self.graph.inputs)) else ()):
                ours, theirs = stand_in.offset(lane * size), ends[i].offset(row * size)
                source, destination = (ours, theirs) if outputs else (theirs, ours)
                self.code.store(destination, self.code.load(source, vector(I8, size)))

    def _compute(self, bases: list[Value], rows: list[Value]) -> None:
        code, length = self.code, self.variant.length
        nodes = ordered(self.graph.outputs)
        columns = {
            node: [self.decode(node, stored) for stored in self._load(node.value, bases, rows)]
            for node in nodes
            if node.op == "input" and node.varies
        }
        per_slice: dict[Node, Value] = {}
        entries: list[dict[Node, Value]] = [{} for _ in range(length)]

        def leaf(position: int, node: Node) -> Value:
            if node.op == "position":
                return code.constant(position, vector(TYPES[node.dtype], self.lanes))
            return (
                columns[node][position] if node.varies else self.per_slice_leaf(node, bases, rows)
            )

        for step in self.schedule.passes:
            emitter.evaluate(code, self.lanes, step.settled, per_slice, partial(leaf, 0))
            for position, values in enumerate(entries):
                values.update(per_slice)
                emitter.evaluate(code, self.lanes, step.roots, values, partial(leaf, position))
            for node in step.reductions:
                per_slice[node] = emitter.combined(node.op, [v[node.args[0]] for v in entries])
        self.store_per_slice(per_slice, bases, rows)
        for node in self.schedule.passes[-1].stored:
            i = self.output_index(node)
            self._store(i, bases, rows, [self.encode(i, values[node]) for values in entries])

    def _load(self, i: int, bases: list[Value], rows: list[Value]) -> list[Value]:
        stored, (size, starts) = STORED[self.dtypes[i]], self._pieces(i)
        columns = {}
        for start in starts:
            addresses = self._addresses(i, bases, rows, start)
            if size == 1:
                columns[start] = storage.gather(self.code, addresses, stored)
                continue
            pieces = [self.code.load(address, vector(stored, size)) for address in addresses]
            stacked = [_concatenated(pieces[k::size]) for k in range(size)]
            columns.update(enumerate(_transposed(stacked), start))
        return [columns[position] for position in range(self.variant.length)]

    def _store(self, i: int, bases: list[Value], rows: list[Value], columns: list[Value]) -> None:
        size, starts = self._pieces(i)
        for start in starts:
            stacked = _transposed(columns[start : start + size])
            for row, address in enumerate(self._addresses(i, bases, rows, start)):
                first = row - row % size
                self.code.store(address, stacked[row % size].shuffle(range(first, first + size)))

    def _pieces(self, i: int) -> tuple[int, list[int]]:
        """A row moves in equal pieces of at most 128 bits, of which the last may overlap."""
        length, size = self.variant.length, 1
        if self.variant.spacings[i] in ("adjacent", "packed"):
            widest = min(4, self.lanes, 128 // bits(STORED[self.dtypes[i]]))
            size = min(widest, 1 << (length.bit_length() - 1))
        return size, [min(start, length - size) for start in range(0, length, size)]

    def _addresses(self, i: int, bases: list[Value], rows: list[Value], start: int) -> list[Value]:
        spacing, size = self.variant.spacings[i], bits(STORED[self.dtypes[i]]) // 8
        if spacing == "packed":
            return [
                bases[i].offset(k * self._row_bytes(i) + start * size) for k in range(len(rows))
            ]
        step = size if spacing == "adjacent" else self.along[i]
        return [bases[i].offset(row * self.across[i]).offset(start * step) for row in rows]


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
