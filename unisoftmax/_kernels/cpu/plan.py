"""Choose a layout's case, its blocks and its threads, and bind a kernel to them."""

from collections.abc import Sequence
from functools import partial
from math import isqrt
from typing import Any, Literal

from ..._graph.recorder import lowered
from ..._types import ITEMSIZE
from .. import Request, building
from ..layout import Dim
from . import target
from .codegen import any_short
from .codegen.columns import Columns
from .codegen.emitter import LACKING, STATE_SIZE
from .codegen.kernel import FIELDS, Case, Variant, lanes_of
from .codegen.parking import Tenants, is_costly, parking
from .codegen.rows import PipelinedRows, Rows
from .codegen.schedule import branching, schedule
from .codegen.short import ShortSlices
from .codegen.storage import Spacing
from .runtime import pool
from .runtime.work import Job

SHORT_LENGTH = any_short.LONGEST
ENTRIES_PER_THREAD = 16384  # Below this, a thread costs more than it saves.
_LIGHT_WORK = 2  # Without an exponential, it takes this many times as many.
_ENTRIES_OF_ONE_TILE = 2304  # A quarter of the shortest slice that threads may share.
_ENTRIES_PER_CLAIM = 8192
_ENTRIES_HOLDING_GIL = 4096
_ROW_BLOCK_BYTES = 8192  # Of one operand, so that the blocks under way stay in the L1 cache.
_PANEL_BYTES = 2048
_MOST_SLOTS = 3  # Of parked values.
_PIPELINED_ENTRIES = 2**16  # Fewer would not win back the longer compilation.
# The rest count one operand's bytes.
_NEAR_BYTES = 2**22  # A larger array lies beyond the L2 caches, and is worth prefetching.
_SMALL_BLOCK_BYTES = 2**16  # Two such panels fit the L2 cache, even on the same few of its sets.
_LARGE_BLOCK_BYTES = 2**20  # A larger one leaves it between passes.
_LONGEST_FETCHED_BYTES = _LARGE_BLOCK_BYTES // 3  # A row, its result and the next row must fit it.
# A panel's state, and parked values, may each take this share of a full-size array.
_SCRATCH_SHARE, _FREE_SCRATCH_BYTES = 0.0045, 24576

_KERNELS: dict[Case, Any] = {
    "rows": Rows,
    "pipelined rows": PipelinedRows,
    "columns": Columns,
    "short": ShortSlices,
    "any short": any_short.AnyShortSlices,
}


class CpuPlan:
    """One graph on one layout. Its kernel is compiled when its job is asked for."""

    def __init__(self, request: Request, threads: int) -> None:
        graph, dtypes, layout, is_in_place = request
        self._team = threads
        self._itemsizes, self._work_bytes = [ITEMSIZE[d] for d in dtypes], ITEMSIZE[graph.work]
        self._lanes = lanes = lanes_of(graph, target.host())
        self._axis, self._length = layout.axis, layout.axis.size
        self._entries = layout.slices * self._length
        self._computes = any(is_costly(node) and node.varies for node in graph.nodes)
        a_thread = ENTRIES_PER_THREAD * (1 if self._computes else _LIGHT_WORK)
        self._threads = max(1, min(threads, pool.MAX_THREADS, self._entries // a_thread))
        share = int(self._entries * self._itemsizes[-1] * _SCRATCH_SHARE / self._threads)
        self._spare_bytes = max(share, _FREE_SCRATCH_BYTES)

        fills_lanes = layout.batch[-1].size >= lanes
        self._outer = list(layout.batch)
        self._inner = self._outer.pop(-1 if fills_lanes else _largest(layout.batch))
        self._outer_size = layout.slices // self._inner.size
        self._is_few = self._inner.size < lanes
        self._is_columns = layout.is_columns and fills_lanes
        self._case: Case = "columns" if self._is_columns else "rows"
        if self._length <= SHORT_LENGTH:
            self._case = "short"
        # Only along a row do all lanes take the same branch.
        graph = lowered(graph, LACKING, branches=self._case == "rows")
        self._graph = graph = branching(graph)
        self._passes = schedule(graph)
        self._under_lanes = self._inner if self._case == "columns" else self._axis

        self._tiles = _tile_count(self._length)
        self._block, self._blocks = self._cut_into_blocks()
        # With too few blocks to go round, threads share each one's tiles, pass by pass.
        is_scarce = self._blocks * self._outer_size < 2 * self._threads
        self._shares = self._tiles > 1 and self._threads > 1 and is_scarce
        self._block_bytes = self._block * self._length * self._work_bytes
        self._homes, parked = self._choose_parking(dtypes, is_in_place)
        self._stages = len(self._passes) if self._is_worth_a_pipeline() else 1
        # A small array takes the kernel that suits any length, so that it is compiled once.
        is_ragged = self._under_lanes.size % lanes > 0 or self._entries < ENTRIES_PER_THREAD
        self.variant = Variant(
            graph,
            dtypes,
            "pipelined rows" if self._stages > 1 else self._case,
            tuple(map(self._spacing, self._under_lanes.strides, self._inner.strides)),
            self._length if self._case == "short" else 0,
            self._is_few if self._case == "short" else is_ragged,
            self._homes,
            parked,
            self._choose_prefetching(),
            target.host(),
        )

    def defer_compiling(self) -> bool:
        """Change to the kernel that all short slices share, if this one has yet to be compiled."""
        if self.variant.case != "short" or building.is_built(self.variant):
            return False
        apart: Spacing = "apart"
        spacings = (apart,) * len(self.variant.spacings)
        self.variant = self.variant._replace(
            case="any short", spacings=spacings, length=0, is_ragged=False
        )
        return True

    def __str__(self) -> str:
        case = "short " * (self._case == "short") + ("columns" if self._is_columns else "rows")
        tiles = f" in {self._tiles} tiles" if self._tiles > 1 else ""
        return f"llvmlite kernel for {case}{tiles}, {self.variant.target.vector_bits}-bit SIMD"

    def job(self, openmp: int) -> tuple[Job, list[int]]:
        """What the runtime is to do, and the table that the kernel reads."""
        fields = self._fields()
        blocks = self._blocks * self._outer_size
        items, stage_items = blocks, blocks
        grain = -(-_ENTRIES_PER_CLAIM // (self._block * self._length))
        grain = grain if self._threads > 1 else blocks
        if self._shares:
            grain, stage_items = 1, fields["stage_items"]
            items = stage_items * len(self._passes)
        job = Job(
            _compiled(self.variant),
            items,
            grain,
            stage_items,
            self._threads,
            self._team,
            openmp if self._threads > 1 else 0,
            self._stages * fields["scratch_bytes"],
            _whole_lines(blocks * fields["partials_bytes"] * self._shares),
            self._entries > _ENTRIES_HOLDING_GIL,
        )
        table = [
            *(fields[name] for name in FIELDS),
            *self._bytes(self._axis),
            *self._bytes(self._inner),
        ]
        for dim in reversed(self._outer):
            table += [dim.size, *self._bytes(dim)]
        return job, table

    def _spacing(self, stride: int, between_slices: int) -> Spacing:
        if self._case == "short" and stride != 0 and between_slices == 1:
            return "beside"
        if (
            self._case == "short"
            and stride == 1
            and between_slices == self._length
            and not self._is_few
        ):
            return "packed"
        return "adjacent" if stride == 1 else "same" if stride == 0 else "apart"

    def _cut_into_blocks(self) -> tuple[int, int]:
        slices, lanes = self._inner.size, self._lanes
        if self._case == "columns":
            affordable = self._spare_bytes // max(1, sum(self._bytes_a_slice()))
            widest = max(lanes, min(_PANEL_BYTES // self._work_bytes, affordable))
            wanted = -(-self._threads // self._outer_size)
            panels = -(-slices // (widest * wanted)) * wanted
            block = -(-slices // (panels * lanes)) * lanes
            return block, max(1, (slices + block - lanes) // block)  # The last is a vector or more.
        if self._case == "short":
            block = _ENTRIES_PER_CLAIM // self._length // 32 * 32  # Whole vectors.
        else:
            block = max(1, min(lanes, _ROW_BLOCK_BYTES // (self._length * self._work_bytes)))
        return block, -(-slices // block)

    def _choose_parking(
        self, dtypes: Sequence[str], is_in_place: bool
    ) -> tuple[tuple[int, ...], tuple[Tenants, ...]]:
        """Full outputs are free room, and scratch memory serves as far as it can be spared."""
        graph, strides = self._graph, self._under_lanes.strides
        is_large = self._case == "columns" and self._block_bytes > _LARGE_BLOCK_BYTES
        if self._case == "short" or is_large:
            return (), ()  # It would leave the cache, and computing it again is quicker.
        outputs = [
            i
            for i, node in enumerate(graph.outputs, len(graph.inputs))
            if node.varies and dtypes[i] == graph.work and strides[i] == 1
        ]
        affordable = self._spare_bytes // (self._width * self._length * self._work_bytes)
        scratch = [] if self._shares else [-1] * min(affordable, _MOST_SLOTS)
        homes = [*outputs, *scratch][:_MOST_SLOTS]
        if is_in_place and parking(graph, len(homes)).rereads:
            homes = scratch  # Parking would overwrite an input that is still needed.
        chosen = parking(graph, len(homes))
        return tuple(homes[: chosen.slots]), chosen.after if chosen.slots else ()

    def _is_worth_a_pipeline(self) -> bool:
        passes = self._passes
        is_plain = self._case == "rows" and self._tiles == 1 and not any(p.fork for p in passes)
        has_room = len(passes) * self._fields()["scratch_bytes"] <= self._spare_bytes
        # Light passes hide behind a costly one. Two costly ones would only fight over registers.
        costly = {node.depth for node in self._graph.nodes if node.varies and is_costly(node)}
        return is_plain and len(costly) == 1 and has_room and self._entries >= _PIPELINED_ENTRIES

    def _choose_prefetching(self) -> Literal["", "next block", "next rows"]:
        if self._case == "short" or self._entries * self._work_bytes <= _NEAR_BYTES:
            return ""
        if self._case == "rows":
            return "next block" if self._block_bytes <= _LONGEST_FETCHED_BYTES else ""
        return "next block" if self._block_bytes <= _SMALL_BLOCK_BYTES else "next rows"

    @property
    def _width(self) -> int:
        """The most slices in a block."""
        return self._block + self._lanes if self._case == "columns" else self._block

    def _bytes_a_slice(self) -> tuple[int, int, int]:
        """Of scratch: for its settled values, its tiles' results, and its running reductions."""
        passes = self._passes
        states = max(sum(STATE_SIZE[node.op] for node in step.reductions) for step in passes)
        return (
            sum(len(step.settled) for step in passes) * 8,
            sum(len(step.reductions) for step in passes) * self._tiles * self._work_bytes,
            states * self._work_bytes * (self._lanes if self._case == "rows" else 1),
        )

    def _fields(self) -> dict[str, int]:
        padded = 0 if self._case == "short" else -(-self._width // self._lanes) * self._lanes
        settled, partials, states = (_whole_lines(n * padded) for n in self._bytes_a_slice())
        is_columns, parking_at = self._case == "columns", settled + partials + states
        run, runs = (padded, self._length) if is_columns else (self._length, self._block)
        parking_stride = _whole_lines(run * self._work_bytes)
        return {
            "length": self._length,
            "slices": self._inner.size,
            "block": self._block,
            "blocks": self._blocks,
            "outer_rank": len(self._outer),
            "tile": self._length // self._tiles // 64 * 64,  # The last takes what is left.
            "tiles": self._tiles,
            "stage_items": self._blocks * self._outer_size * self._tiles * self._shares,
            "partials_bytes": partials,
            "partials_at": settled,
            "states_at": settled + partials,
            "parking_at": parking_at,
            "parking_stride": parking_stride,
            "slot_bytes": runs * parking_stride,
            "scratch_bytes": parking_at + runs * parking_stride * self._homes.count(-1),
        }

    def _bytes(self, dim: Dim) -> list[int]:
        return [stride * size for stride, size in zip(dim.strides, self._itemsizes, strict=True)]


def emit(variant: Variant, module: Any) -> None:
    _KERNELS[variant.case](module, variant).emit()


def _compiled(variant: Variant) -> int:
    def build() -> int:
        return target.load(partial(emit, variant), "kernel", variant.target)

    return building.once(variant, "compiling this kernel", build)


def _tile_count(length: int) -> int:
    """By the length alone, so that a slice's bits depend on neither its batch nor the threads.

    Merging costs each thread a step for every tile, so tiles grow in size as they do in number:
    a slice of 9,216 entries has 2, and one four times as long has twice as many.
    """
    wanted = max(1, isqrt(length // _ENTRIES_OF_ONE_TILE))
    return 1 << (wanted.bit_length() - 1)  # The power of two at or below it.


def _largest(dims: Sequence[Dim]) -> int:
    return max(range(len(dims)), key=lambda i: dims[i].size)


def _whole_lines(nbytes: int) -> int:
    return -(-nbytes // 64) * 64
