"""Choose a layout's case, its blocks and its threads, and bind a kernel to them."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from math import isqrt
from typing import Any

from ..._types import ITEMSIZE
from ..graph import Graph
from ..layout import Dim, Layout
from . import pool, runtime, target
from .columns import Columns
from .emitter import STATE_SIZE
from .kernel import FIELDS, Variant, lanes_of
from .rows import Rows
from .schedule import schedule
from .short import ShortRows
from .storage import Spacing

SHORT_LENGTH = 16  # At least the widest vector's lanes, so that every longer row fills one.
ENTRIES_PER_THREAD = 16384  # Below this, a thread costs more than it saves.
_ENTRIES_PER_CLAIM = 8192
_ENTRIES_HOLDING_GIL = 4096
_ROW_BLOCK_BYTES = 16384  # Of one operand, so that a block stays near the L1 cache.
_PANEL_BYTES = 2048
_FREE_PARKING_BYTES = 32768

_KERNELS: dict[str, Any] = {"rows": Rows, "short": ShortRows, "columns": Columns}


class Plan:
    """One graph on one layout. It compiles on `bind`."""

    def __init__(self, graph: Graph, results: Sequence[str], layout: Layout, threads: int) -> None:
        self._graph, self._schedule = graph, schedule(graph)
        self._itemsizes = [
            ITEMSIZE[dtype] for dtype in (*(i.dtype for i in graph.inputs), *results)
        ]
        self._lanes = lanes = lanes_of(graph, target.host())
        self._axis, self._length = layout.axis, layout.axis.size
        self._entries = layout.slices * self._length
        self.threads = max(1, min(threads, pool.MAX_THREADS, self._entries // ENTRIES_PER_THREAD))

        is_columns = layout.is_columns and layout.batch[-1].size >= lanes
        self.case = "columns" if is_columns else "short" if self._length <= SHORT_LENGTH else "rows"
        self._outer = list(layout.batch)
        fills_lanes = layout.batch[-1].size >= lanes
        self._inner = self._outer.pop(-1 if fills_lanes else _largest(layout.batch))
        self._outer_size = layout.slices // self._inner.size

        self._block, self._blocks = self._cut_into_blocks()
        self._tile, self._tiles = self._cut_into_tiles()
        # With too few blocks to go round, threads share each one's tiles, pass by pass.
        self._shares = self._tiles > 1 and self._blocks * self._outer_size < 2 * self.threads > 2
        self._parking = self._choose_parking(results)
        lane_strides = (self._inner if is_columns else self._axis).strides
        self.variant = Variant(
            graph,
            tuple(results),
            self.case,  # type: ignore[arg-type]
            tuple(map(self._spacing, lane_strides, self._inner.strides)),
            self._length if self.case == "short" else 0,
            self.case != "short" and (self._inner if is_columns else self._axis).size % lanes > 0,
            self._parking is not None,
            target.host(),
        )

    def __str__(self) -> str:
        case = {"short": "short rows"}.get(self.case, self.case)
        tiles = f" in {self._tiles} tiles" if self._tiles > 1 else ""
        return f"llvmlite kernel for {case}{tiles}, {self.variant.target.vector_bits}-bit SIMD"

    def bind(self, arguments: Sequence[int], openmp: int) -> Callable[..., None]:
        fields, private_bytes = self._fields()
        blocks = self._blocks * self._outer_size
        items, stage_items = blocks, blocks
        grain = -(-_ENTRIES_PER_CLAIM // (self._block * self._length))
        grain = grain if self.threads > 1 else blocks
        if self._shares:
            grain, stage_items = 1, fields["stage_items"]
            items = stage_items * len(self._schedule.passes)
        job = runtime.Job(
            _compiled(self.variant),
            items,
            grain,
            stage_items,
            self.threads,
            openmp if self.threads > 1 else 0,
            private_bytes,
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
        return runtime.bind(job, arguments, table)

    def _spacing(self, stride: int, between_slices: int) -> Spacing:
        if stride == 1 and self.case == "short" and between_slices == self._length:
            return "packed"
        return "adjacent" if stride == 1 else "same" if stride == 0 else "apart"

    def _cut_into_blocks(self) -> tuple[int, int]:
        slices, lanes, work_bytes = self._inner.size, self._lanes, ITEMSIZE[self._graph.work]
        if self.case == "columns":
            wanted = -(-self.threads // self._outer_size)
            panels = -(-slices * work_bytes // (_PANEL_BYTES * wanted)) * wanted
            block = -(-slices // (panels * lanes)) * lanes
            return block, max(1, (slices + block - lanes) // block)  # The last is a vector or more.
        if self.case == "short":
            block = _ENTRIES_PER_CLAIM // self._length // 32 * 32  # Whole vectors.
        else:
            block = max(1, min(lanes, _ROW_BLOCK_BYTES // (self._length * work_bytes)))
        return block, -(-slices // block)

    def _cut_into_tiles(self) -> tuple[int, int]:
        """By the length alone, so that a row's bits depend on neither batch nor threads."""
        tiles = 1 << max(0, (isqrt(self._length) // 48).bit_length() - 1)
        return self._length // tiles // (1 if tiles == 1 else 64) * (1 if tiles == 1 else 64), tiles

    def _choose_parking(self, results: Sequence[str]) -> str | None:
        if self.case == "short" or self._schedule.costly is None:
            return None
        lane_stride = (self._inner if self.case == "columns" else self._axis).strides[-1]
        is_full = self._graph.outputs[-1].varies
        if (
            is_full
            and results[-1] == self._graph.work
            and lane_stride == 1
            and not self._schedule.rereads
        ):
            return "output"
        spare = max(
            _FREE_PARKING_BYTES, self._entries * self._itemsizes[-1] // (150 * self.threads)
        )
        fits = self._width * self._length * ITEMSIZE[self._graph.work] <= spare
        return "scratch" if fits and not self._shares else None

    @property
    def _width(self) -> int:
        """The most slices in a block."""
        return self._block + self._lanes if self.case == "columns" else self._block

    def _fields(self) -> tuple[dict[str, int], int]:
        passes, work_bytes = self._schedule.passes, ITEMSIZE[self._graph.work]
        reductions = [node for step in passes for node in step.reductions]
        padded = 0 if self.case == "short" else -(-self._width // self._lanes) * self._lanes
        states = max(sum(STATE_SIZE[node.op] for node in step.reductions) for step in passes)
        partials_bytes = len(reductions) * self._tiles * padded * work_bytes
        partials_at = _whole_lines(sum(len(step.settled) for step in passes) * padded * 8)
        states_at = partials_at + _whole_lines(partials_bytes)
        parking_at = states_at + states * padded * work_bytes * (
            self._lanes if self.case == "rows" else 1
        )
        run, runs = (
            (padded, self._length) if self.case == "columns" else (self._length, self._block)
        )
        parking_stride = _whole_lines(run * work_bytes)
        fields = {
            "length": self._length,
            "slices": self._inner.size,
            "block": self._block,
            "blocks": self._blocks,
            "outer_rank": len(self._outer),
            "tile": self._tile,
            "tiles": self._tiles,
            "stage_items": self._blocks * self._outer_size * self._tiles * self._shares,
            "partials_bytes": partials_bytes,
            "partials_at": partials_at,
            "states_at": states_at,
            "parking_at": parking_at if self._parking == "scratch" else -1,
            "parking_stride": parking_stride,
        }
        return fields, _whole_lines(
            parking_at + runs * parking_stride * (self._parking == "scratch")
        )

    def _bytes(self, dim: Dim) -> list[int]:
        return [stride * size for stride, size in zip(dim.strides, self._itemsizes, strict=True)]


def emit(variant: Variant, module: Any) -> None:
    _KERNELS[variant.case](module, variant).emit()


def _compiled(variant: Variant) -> int:
    with target.compiling:  # Threads that want the same kernel compile it once.
        return _address(variant)


@cache
def _address(variant: Variant) -> int:
    return target.load(partial(emit, variant), "kernel", variant.target)


def _largest(dims: Sequence[Dim]) -> int:
    return max(range(len(dims)), key=lambda i: dims[i].size)


def _whole_lines(nbytes: int) -> int:
    return -(-nbytes // 64) * 64
