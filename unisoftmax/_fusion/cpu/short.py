"""Very short rows: a vector's worth of rows is transposed into registers, one row a lane."""

from collections.abc import Sequence
from functools import partial

from ..graph import Node, ordered
from . import emitter, storage
from .code import TYPES, Value, bits, vector
from .kernel import Kernel
from .storage import STORED


class ShortRows(Kernel):
    def emit(self) -> None:
        code, lanes = self.code, self.lanes
        with code.range(self.first, self.last) as block:
            bases, count = self.locate(block)
            whole = count // lanes * lanes
            # Rows left over go one at a time through the same code, each filling every lane.
            with code.range(0, 2) as leftover:
                alone = leftover.equals(1)
                rows = [(1 - leftover) * lane for lane in range(lanes)]
                start, stop = alone.where(whole, 0), alone.where(count, whole)
                with code.range(start, stop, alone.where(1, lanes)) as row:
                    here = [b.offset(row * s) for b, s in zip(bases, self.across, strict=True)]
                    self._compute(here, rows)
        code.give()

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
        if self.variant.spacings[i] == "adjacent":
            widest = min(4, self.lanes, 128 // bits(STORED[self.dtypes[i]]))
            size = min(widest, 1 << (length.bit_length() - 1))
        return size, [min(start, length - size) for start in range(0, length, size)]

    def _addresses(self, i: int, bases: list[Value], rows: list[Value], start: int) -> list[Value]:
        adjacent = self.variant.spacings[i] == "adjacent"
        step = bits(STORED[self.dtypes[i]]) // 8 if adjacent else self.along[i]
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
