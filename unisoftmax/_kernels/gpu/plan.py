"""Choose the launches that run a graph on a layout."""

from collections.abc import Sequence
from math import prod

from ..._graph.nodes import Graph
from ..._graph.recorder import careful, lowered
from ..._graph.rounds import Phase, Round, split
from ..._types import ITEMSIZE
from .. import Request
from ..layout import dense_strides
from . import kernels, tiling
from .emitter import LACKING
from .kernels import Grid, Operand, Step
from .source import Place

_L2_SHARE = 12  # A lag of 4 MB in an H100's 50; at 12 MB the second read starts to miss.
_MOST_SUMMARIES = 2048  # That each program of a lagged kernel merges, for each reduction.


class GpuPlan:
    """Steps to launch in order, on scratch memory whose first `counters` words are zeroed.

    `shrink` is a power of two, by which each thread gets fewer entries than it would by estimate.
    """

    def __init__(self, request: Request, l2_bytes: int, shrink: int) -> None:
        graph, dtypes, layout = careful(request.graph), request.dtypes, request.layout
        self.steps: list[Step] = []
        self.counters = self.scratch_bytes = 0
        self._work, self._l2_bytes, self._shrink = graph.work, l2_bytes, shrink
        self._rough_exp = all(ITEMSIZE[dtype] == 2 for dtype in dtypes[len(graph.inputs) :])

        batch = list(layout.batch)
        self._is_columns = layout.is_columns and batch[-1].size * layout.axis.size >= 128
        if not self._is_columns and batch[-1].size < 32:  # Too few slices to fill a tile.
            batch.append(batch.pop(max(range(len(batch)), key=lambda d: batch[d].size)))
        self._batch = tuple(dim.size for dim in batch)
        kinds = [  # An input that is broadcast along the slice is read once.
            "slice" if spec.kind == "full" and not along else spec.kind
            for spec, along in zip(graph.inputs, layout.axis.strides, strict=False)
        ]
        kinds += ["full" if node.varies else "slice" for node in graph.outputs]
        operands = [
            Operand(*pair, Place(i), layout.axis.strides[i], tuple(dim.strides[i] for dim in batch))
            for i, pair in enumerate(zip(dtypes, kinds, strict=True))
        ]
        grid = self._grid(graph, layout.axis.size, operands)
        is_short = grid.length <= tiling.SHORT_LENGTH
        self.description = "columns" if self._is_columns else "short rows" if is_short else "rows"
        if grid.tiles == 1 or not graph.reductions:
            self._add_tilewise(graph, operands, grid)
        else:
            self._add_rounds(graph, operands, grid)

    def _grid(self, graph: Graph, length: int, operands: Sequence[Operand]) -> Grid:
        full = [operand for operand in operands if operand.kind == "full"]
        weight = self._weight(graph, full)
        if self._is_columns:
            tiles = tiling.for_columns(length, self._batch[-1], weight)
            return Grid(length, self._batch, tiles, True, False, self._rough_exp)
        vector = 8 if all(ITEMSIZE[o.dtype] <= 2 for o in full) else 4
        is_windowed = (
            length > tiling.SHORT_LENGTH
            and length % vector != 0
            and len({o.batch for o in full}) == 1
            and all(o.along == 1 and min(o.batch) >= 0 for o in full)
        )
        tiles = tiling.for_rows(length // 8 * 8 if is_windowed else length, weight)
        return Grid(length, self._batch, tiles, False, is_windowed, self._rough_exp)

    def _weight(self, graph: Graph, full: Sequence[Operand]) -> int:
        inputs = sum(spec.kind == "full" for spec in graph.inputs)
        live = max(1, inputs, (len(graph.reductions) + 1) // 2)
        weight = tiling.power_of_two(live * ITEMSIZE[graph.work] // 4)
        # A transposed operand changes layout in shared memory, and the sums may take either one.
        if self._is_columns and any(abs(o.batch[-1]) > abs(o.along) for o in full):
            weight = max(weight, tiling.CROSSED_WEIGHT)
        return min(weight * self._shrink, tiling.MOST_WEIGHT)

    def _add_tilewise(self, graph: Graph, operands: Sequence[Operand], grid: Grid) -> None:
        sweeps = graph.reductions or any(node.varies for node in graph.outputs)
        tiles = grid.tiles if sweeps else 1
        self.steps.append(kernels.tilewise(lowered(graph, LACKING), operands, grid, tiles))

    def _add_rounds(self, graph: Graph, operands: Sequence[Operand], grid: Grid) -> None:
        rounds, finish = split(graph).rounds, split(graph).finish(graph.outputs)
        values, outputs = list(operands[: len(graph.inputs)]), operands[len(graph.inputs) :]
        slices, positions, _ = grid.tiling
        entry_bytes = max(1, sum(ITEMSIZE[o.dtype] for o in values if o.kind == "full"))
        tile_bytes = slices * positions * entry_bytes
        self.description += f" in {grid.tiles} tiles"
        fits_cache = grid.tiles * tile_bytes <= self._l2_bytes // 4
        if len(rounds) == 1 and fits_cache and grid.tiles * slices <= _MOST_SUMMARIES:
            self.description += ", lagged"
            lag = min(grid.blocks * grid.tiles, self._l2_bytes // _L2_SHARE // tile_bytes)
            self._add_lagged(rounds[0], finish, operands, grid, max(lag, grid.tiles))
            return
        self.description += ", phase by phase"
        for each in rounds:
            values += self._add_round(each, values, grid)
        self._add_tilewise(finish.graph, [*(values[i] for i in finish.reads), *outputs], grid)

    def _add_lagged(
        self, only: Round, finish: Phase, operands: Sequence[Operand], grid: Grid, lag: int
    ) -> None:
        self.counters = grid.blocks + 1
        counters = self._reserve(4 * self.counters)
        entries = grid.blocks * len(only.places) * grid.tiles * grid.tiling.slices
        summaries = self._reserve(entries * ITEMSIZE[self._work])
        only = Round(_lowered(only.summarize), _lowered(only.merge), only.places)
        step = kernels.lagged(only, _lowered(finish), operands, grid, lag, counters, summaries)
        self.steps.append(step)

    def _add_round(self, this: Round, values: Sequence[Operand], grid: Grid) -> list[Operand]:
        """Summarize, and merge until one tile is left. Gives the merged summaries."""
        phase, reads = this.summarize, [values[i] for i in this.summarize.reads]
        while True:
            written = [self._summary(grid.tiles) for _ in this.places]
            self._add_tilewise(phase.graph, [*reads, *written], grid)
            if grid.tiles == 1:
                return [operand._replace(along=0) for operand in written]
            by_tile = [*values, *(operand._replace(kind="full") for operand in written)]
            phase, reads = this.merge, [by_tile[i] for i in this.merge.reads]
            grid = self._grid(phase.graph, grid.tiles, reads)

    def _summary(self, tiles: int) -> Operand:
        """Scratch for one value a tile, with the tiles lying as the slice's entries do."""
        shape, last = (*self._batch, tiles), len(self._batch)
        order = [*range(last - 1), last, last - 1] if self._is_columns else range(last + 1)
        *batch, along = dense_strides(shape, order)
        place = self._reserve(prod(shape) * ITEMSIZE[self._work])
        return Operand(self._work, "slice", place, along, tuple(batch))

    def _reserve(self, nbytes: int) -> Place:
        place = Place(-1, self.scratch_bytes)
        self.scratch_bytes += -(-nbytes // 16) * 16
        return place


def _lowered(phase: Phase) -> Phase:
    return phase._replace(graph=lowered(phase.graph, LACKING))
