"""What every CPU kernel shares: its signature, its plan, and the way to a block of slices.

A kernel does items [first, last) of a job:
    kernel(plan, operands, first, last, private scratch, shared scratch)
The plan is a table of integers fixed by the shapes and strides, so no kernel depends on them.
"""

from collections.abc import Callable, Container, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from ...._graph.nodes import Graph, Node
from ..code import ADDRESS, F64, I64, TYPES, VOID, Code, Value, bits
from ..target import Target
from . import emitter, storage
from .schedule import schedule
from .storage import STORED, Spacing

# After these come each operand's stride along the axis, then across slices, and then for each
# outer dimension its size and its strides. Strides are in bytes.
FIELDS = (
    "length",
    "slices",  # In the innermost batch dimension, which is cut into blocks.
    "block",
    "blocks",
    "outer_rank",
    "tile",  # A slice is reduced tile by tile, so that threads can share it.
    "tiles",
    "stage_items",  # If they do, the items in each pass; otherwise 0.
    "partials_bytes",
    "partials_at",  # Offsets in the private scratch, which starts with the per-slice values.
    "states_at",
    "parking_at",
    "parking_stride",  # Between runs of entries, of which a slot has one for each row.
    "slot_bytes",
    "scratch_bytes",  # Of one block. A pipeline has several blocks under way.
)

Case: TypeAlias = Literal["rows", "pipelined rows", "columns", "short", "any short"]

_LANES_MOVED_APART = 4  # More would only be longer to compile, when no load moves two entries.


class Variant(NamedTuple):
    """All that a kernel's code depends on."""

    graph: Graph
    dtypes: tuple[str, ...]  # In which the inputs and then the outputs are stored.
    case: Case
    spacings: tuple[Spacing, ...]
    length: int  # Of short slices; otherwise 0.
    # Whether the last vector of a row or a panel overlaps the one before; for short slices, whether
    # a block has too few to fill a vector.
    is_ragged: bool
    homes: tuple[int, ...]  # For each slot of parked values: an output, or -1 for scratch memory.
    parked: tuple[tuple[Node | None, ...], ...]  # After each pass, what each slot holds.
    prefetches: Literal["", "next block", "next rows"]
    target: Target


def lanes_of(graph: Graph, target: Target, short_length: int = 0) -> int:
    """The shortest slices go several vectors at a time, or each step would wait for the last."""
    vectors = {1: 4, 2: 4, 3: 2, 4: 2, 5: 2, 6: 2}.get(short_length, 1)
    return min(32, vectors * target.vector_bits // bits(TYPES[graph.work]))


class KernelWriter:
    def __init__(self, module: Any, variant: Variant) -> None:
        self.variant, self.graph = variant, variant.graph
        self.passes = schedule(self.graph)
        self.lanes = lanes_of(self.graph, variant.target, variant.length * (not variant.is_ragged))
        if variant.case == "any short":
            self.lanes = _LANES_MOVED_APART
        self.dtypes = variant.dtypes
        self.code = code = Code(
            module, "kernel", VOID, [ADDRESS, ADDRESS, I64, I64, ADDRESS, ADDRESS]
        )
        self._plan, self._operands, self.first, self.last, self.private, self.shared = (
            code.parameters
        )
        count = len(self.dtypes)
        self._fields = {name: self._entry(i) for i, name in enumerate(FIELDS)}
        self.along = [self._entry(len(FIELDS) + i) for i in range(count)]
        self.across = [self._entry(len(FIELDS) + count + i) for i in range(count)]

    def field(self, name: str) -> Value:
        return self._fields[name]

    def evaluate(
        self,
        lanes: int,
        roots: Sequence[Node],
        values: dict[Node, Value],
        leaf: Callable[[Node], Value],
        is_quick: bool = False,
    ) -> list[Value]:
        return emitter.evaluate(
            self.code, self.variant.target, lanes, roots, values, leaf, is_quick
        )

    def outputs(self, nodes: Container[Node]) -> list[tuple[int, Node]]:
        """Those of the outputs that are among `nodes`, each with its place among the operands."""
        numbered = enumerate(self.graph.outputs, len(self.graph.inputs))
        return [(i, node) for i, node in numbered if node in nodes]

    def locate(self, block: Value) -> tuple[list[Value], Value]:
        """Each operand's address at a block's first slice, and the number of slices in it."""
        code, blocks, size = self.code, self.field("blocks"), self.field("block")
        place, outer = block % blocks, [block // blocks]
        start = place * size
        offsets = [start * stride for stride in self.across]
        count = len(offsets)
        with code.range(0, self.field("outer_rank"), 1, offsets, outer) as dimension:
            entry = dimension * (count + 1) + (len(FIELDS) + 2 * count)
            extent = self._entry(entry)
            index, outer[0] = outer[0] % extent, outer[0] // extent
            for i in range(count):
                offsets[i] += index * self._entry(entry + (i + 1))
        bases = [code.load(self._operands.offset(8 * i), ADDRESS) for i in range(count)]
        slices = place.equals(blocks - 1).where(self.field("slices") - start, size)
        return [base.offset(offset) for base, offset in zip(bases, offsets, strict=True)], slices

    def per_slice_leaf(self, node: Node, bases: list[Value], slices: Sequence[Value]) -> Value:
        """A value that is not read along the slice, for the slices that these offsets pick."""
        if node.op == "length":
            return self.field("length").to(TYPES[node.dtype]).splat(len(slices))
        i = node.value
        if self.graph.inputs[i].kind == "number":
            stored = I64 if self.dtypes[i] == "int64" else F64
            number = self.code.load(self._operands.offset(8 * i), stored)
            return number.to(TYPES[node.dtype]).splat(len(slices))
        addresses = [bases[i].offset(index * self.across[i]) for index in slices]
        return self.decode(node, storage.gather(self.code, addresses, STORED[self.dtypes[i]]))

    def store_per_slice(
        self, values: dict[Node, Value], bases: list[Value], slices: Sequence[Value]
    ) -> None:
        for i, node in enumerate(self.graph.outputs, len(self.graph.inputs)):
            if not node.varies:
                addresses = [bases[i].offset(index * self.across[i]) for index in slices]
                storage.scatter(addresses, self.encode(i, values[node]))

    def decode(self, node: Node, stored: Value) -> Value:
        dtype = self.dtypes[node.value]
        return storage.decode(stored, dtype, node.dtype, self.variant.target.has_half)

    def encode(self, operand: int, value: Value) -> Value:
        return storage.encode(value, self.dtypes[operand], self.variant.target.has_half)

    def _entry(self, index: Value | int) -> Value:
        return self.code.load(self._plan.offset(index * 8))
