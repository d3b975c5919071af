"""Choose the launches that run a graph on a layout."""

from collections.abc import Sequence
from math import prod

from ... import _phases
from ..._graph.nodes import Graph, Input, record
from ..._types import ITEMSIZE
from .. import Unavailable
from ..layout import Layout, dense_strides
from . import kernels, tiling
from .kernels import Grid, Operand, Step
from .source import Place

_L2_SHARE = 12  # A lag of 4 MB in an H100's 50; at 12 MB the second read starts to miss.
_MOST_SUMMARIES = 2048  # That each program of a lagged kernel merges, for each reduction.


class Plan:
    """Steps to launch in order, on scratch memory whose first `counters` words are zeroed."""

    def __init__(self, graph: Graph, results: Sequence[str], layout: Layout, l2_bytes: int) -> None:
        self.steps: list[Step] = []
        self.counters = self.scratch_bytes = 0
        self._work, self._l2_bytes = graph.work, l2_bytes
        self._rough_exp = all(ITEMSIZE[dtype] == 2 for dtype in results)

        batch = list(layout.batch)
        self._is_columns = layout.is_columns and batch[-1].size * layout.axis.size >= 128
        if not self._is_columns and batch[-1].size < 32:  # Too few slices to fill a tile.
            batch.append(batch.pop(max(range(len(batch)), key=lambda d: batch[d].size)))
        self._batch = tuple(dim.size for dim in batch)
        specs = [*graph.inputs, *_output_specs(graph, results)]
        operands = [
            Operand(spec, Place(i), layout.axis.strides[i], tuple(dim.strides[i] for dim in batch))
            for i, spec in enumerate(specs)
        ]
        grid = self._grid(graph, layout.axis.size, operands)
        is_short = grid.length <= tiling.SHORT_LENGTH
        self.description = "columns" if self._is_columns else "short rows" if is_short else "rows"
        if grid.tiles == 1 or not graph.reductions:
            self._add_tilewise(graph, operands, grid)
        else:
            self._add_phases(graph, operands, grid)

    def _grid(self, graph: Graph, length: int, operands: Sequence[Operand]) -> Grid:
        full = [operand for operand in operands if operand.spec.kind == "full"]
        live = max(
            sum(spec.kind == "full" for spec in graph.inputs), (len(graph.reductions) + 1) // 2
        )
        weight = tiling.power_of_two(live * ITEMSIZE[graph.work] // 4)
        if self._is_columns:
            tiles = tiling.for_columns(length, self._batch[-1], weight)
            return Grid(length, self._batch, tiles, True, False, self._rough_exp)
        is_windowed = (
            length > 1024
            and length % 8 != 0
            and all(o.along == 1 and o.batch == full[0].batch for o in full)
            and min(full[0].batch) >= 0
            and operands[0] is full[0]
        )
        tiles = tiling.for_rows(length // 8 * 8 if is_windowed else length, weight)
        return Grid(length, self._batch, tiles, False, is_windowed, self._rough_exp)

    def _add_tilewise(self, graph: Graph, operands: Sequence[Operand], grid: Grid) -> None:
        sweeps = graph.reductions or any(node.varies for node in graph.outputs)
        self.steps.append(kernels.tilewise(graph, operands, grid, grid.tiles if sweeps else 1))

    def _add_phases(self, graph: Graph, operands: Sequence[Operand], grid: Grid) -> None:
        if not _phases.merge_rule(graph.formula) and any(
            node.depth > 1 for node in graph.reductions
        ):
            raise Unavailable("the slice needs tiles, and the formula names no rule to merge them")
        summarize, merge, finish = phases = _phase_graphs(graph)
        inputs, outputs = operands[: len(graph.inputs)], operands[len(graph.inputs) :]
        slices, positions, _ = grid.tiling
        tile_bytes = (
            slices
            * positions
            * sum(ITEMSIZE[o.spec.dtype] for o in inputs if o.spec.kind == "full")
        )
        self.description += f" in {grid.tiles} tiles"
        if (
            grid.tiles * slices <= _MOST_SUMMARIES
            and grid.tiles * tile_bytes <= self._l2_bytes // 4
        ):
            self.description += ", lagged"
            lag = max(
                grid.tiles, min(grid.blocks * grid.tiles, self._l2_bytes // _L2_SHARE // tile_bytes)
            )
            self.counters = grid.blocks + 1
            counters = self._reserve(4 * self.counters)
            entries = grid.blocks * len(graph.reductions) * grid.tiles * slices
            summaries = self._reserve(entries * ITEMSIZE[self._work])
            self.steps.append(kernels.lagged(phases, operands, grid, lag, counters, summaries))
            return

        self.description += ", phase by phase"
        per_slice = [operand for operand in inputs if operand.spec.kind != "full"]
        phase, reads, over = summarize, inputs, grid
        while True:
            written = [self._summary(spec, over.tiles) for spec in merge.inputs[len(per_slice) :]]
            as_outputs = [
                o._replace(spec=s)
                for o, s in zip(
                    written, _output_specs(phase, [self._work] * len(written)), strict=True
                )
            ]
            self._add_tilewise(phase, [*reads, *as_outputs], over)
            if over.tiles == 1:
                break
            phase, reads = merge, [*written, *per_slice]
            over = self._grid(merge, over.tiles, reads)
        merged = [o._replace(spec=o.spec._replace(kind="slice"), along=0) for o in written]
        self._add_tilewise(finish, [*inputs, *merged, *outputs], grid)

    def _summary(self, spec: Input, tiles: int) -> Operand:
        """Scratch for one value a tile, with the tiles lying as the slice's entries do."""
        shape, last = (*self._batch, tiles), len(self._batch)
        order = [*range(last - 1), last, last - 1] if self._is_columns else range(last + 1)
        *batch, along = dense_strides(shape, order)
        return Operand(spec, self._reserve(prod(shape) * ITEMSIZE[self._work]), along, tuple(batch))

    def _reserve(self, nbytes: int) -> Place:
        place = Place(-1, self.scratch_bytes)
        self.scratch_bytes += -(-nbytes // 16) * 16
        return place


def _output_specs(graph: Graph, dtypes: Sequence[str]) -> list[Input]:
    return [
        Input(f"result{i}", dtype, "full" if node.varies else "slice")
        for i, (node, dtype) in enumerate(zip(graph.outputs, dtypes, strict=True))
    ]


def _phase_graphs(graph: Graph) -> tuple[Graph, Graph, Graph]:
    formula, inputs, types = graph.formula, graph.inputs, (graph.work, graph.position_type)
    names = _phases.summary_operands(graph.reductions)
    per_slice = tuple(spec for spec in inputs if spec.kind != "full")
    merge = _phases.merge(formula, tuple(node.op for node in graph.reductions))
    return (
        record(_phases.summarize(formula), inputs, *types),
        record(merge, (*per_slice, *(Input(name, graph.work, "full") for name in names)), *types),
        record(
            _phases.finish(formula),
            (*inputs, *(Input(name, graph.work, "slice") for name in names)),
            *types,
        ),
    )
