"""The two shapes of kernel: one graph on one tile, and the three phases in one launch."""

from collections.abc import Sequence
from typing import NamedTuple

from ..._graph.nodes import Graph, Kind, Node
from ..._graph.rounds import Phase, Round
from ..._types import ITEMSIZE
from .emitter import Emitter, Part
from .source import TYPES, Place, Source, Text
from .tiling import SHORT_LENGTH, Tiling, power_of_two


class Operand(NamedTuple):
    """For a per-slice output, `along` is the stride from one tile's result to the next's."""

    dtype: str  # As it is stored.
    kind: Kind
    place: Place
    along: int
    batch: tuple[int, ...]  # Strides, as `Grid.batch`.


class Grid(NamedTuple):
    length: int
    batch: tuple[int, ...]  # Sizes. A tile's slices lie along the last.
    tiling: Tiling
    is_columns: bool
    is_windowed: bool  # Each row is a body on multiples of 8, which loads as vectors, and two ends.
    rough_exp: bool

    @property
    def tiles(self) -> int:
        reach = self.length // 8 * 8 if self.is_windowed else self.length
        return -(-reach // self.tiling.positions)

    @property
    def blocks(self) -> int:
        count = -(-self.batch[-1] // self.tiling.slices)
        for size in self.batch[:-1]:
            count *= size
        return count


class Step(NamedTuple):
    text: Text
    values: tuple[Place | int, ...]
    programs: int


def tilewise(graph: Graph, operands: Sequence[Operand], grid: Grid, tiles: int) -> Step:
    """Run the graph on each tile as if it were a whole slice. With one tile, it is."""
    kernel = _Kernel(operands, grid, graph.work)
    count = kernel.source.integer("tiles", tiles, fixed=tiles == 1)
    tile = _Tile(kernel, "tl.program_id(0)", count)
    tile.store(graph, tile.evaluate(Phase(graph, tuple(range(len(graph.inputs)))), {}))
    return kernel.step(grid.blocks * tiles)


def lagged(
    only_round: Round,
    finish: Phase,
    operands: Sequence[Operand],
    grid: Grid,
    lag: int,
    counters: Place,
    summaries: Place,
) -> Step:
    """Ticket t summarizes tile t, then finishes tile t - lag, which is still in the L2 cache.

    With lag >= tiles a program waits only for earlier tickets, which are already running. There is
    a counter for each block of slices and one for the tickets, all zero at the start.
    """
    (summarize, merge, places), work = only_round, finish.graph.work
    kernel = _Kernel(operands, grid, work)
    source, slices, width = kernel.source, grid.tiling.slices, len(places)
    rereads = any(node.varies for node in finish.graph.outputs)
    tiles = source.integer("tiles", grid.tiles)
    source.integer("blocks", grid.blocks)
    source.integer("lag", lag)
    source.parameter("counters", "*i32", counters)
    source.parameter("summaries", "*" + TYPES[work], summaries, 16)

    def slot(block: str, k: int, tile: str) -> str:
        row = f"(({block}.to(tl.int64) * {width} + {k}) * tiles + {tile})"
        return f"summaries + {row} * {slices} + {kernel.lanes}"

    source.line('ticket = tl.atomic_add(counters + blocks, 1, sem="relaxed")')
    with source.block("if ticket < blocks * tiles"):
        tile = _Tile(kernel, "ticket", tiles, "evict_last" if rereads else "")
        for k, (value, *_) in enumerate(tile.evaluate(summarize, {})):
            source.line(f"tl.store({slot(tile.block, k, tile.number)}, {value})")
        source.line("tl.debug_barrier()")
        source.line(f'tl.atomic_add(counters + {tile.block}, 1, sem="release")')
    source.line("behind = ticket - lag")
    due = "behind >= 0" if rereads else "(behind >= 0) & (behind % tiles == 0)"
    with source.block(f"if {due}"):
        tile = _Tile(kernel, "behind", tiles, "evict_first")
        tile.load_early(finish)
        with source.block(
            f'while tl.atomic_add(counters + {tile.block}, 0, sem="acquire") < tiles'
        ):
            source.line("pass")
        slots = power_of_two(grid.tiles)
        number = source.let(f"tl.arange(0, {slots})[None, :]", "slot")
        filled = tile.within(f"{number} < tiles")
        parts = {
            place: f'tl.load({slot(tile.block, k, number)}, {filled}, cache_modifier=".cg")'
            for k, place in enumerate(places)
        }
        merged = tile.evaluate(merge, parts, [Part(slots, number, filled)])
        given = {place: value for place, (value,) in zip(places, merged, strict=True)}
        tile.store(finish.graph, tile.evaluate(finish, given))
    return kernel.step(grid.blocks * grid.tiles + lag)


class _Kernel:
    """A kernel's parameters. Operands are its graph's inputs, and then its outputs."""

    def __init__(self, operands: Sequence[Operand], grid: Grid, work: str) -> None:
        self.operands, self.grid = operands, grid
        slices, positions, warps = grid.tiling
        reaches = [abs(o.along) * positions + abs(o.batch[-1]) * slices for o in operands]
        sizes = [grid.length + positions, *grid.batch, *(abs(s) for o in operands for s in o.batch)]
        self.source = source = Source("i64" if max(*reaches, *sizes) >= 2**31 - 256 else "i32")
        self.lanes = f"tl.arange(0, {slices})[:, None]" if slices > 1 else "0"
        self.emitter = Emitter(source, slices, 32 * warps, grid.rough_exp)
        is_short = grid.length <= SHORT_LENGTH and not grid.is_columns
        self.length = source.integer(
            "length",
            grid.length,
            fixed=is_short,
            hinted=not grid.is_columns and not grid.is_windowed,
        )
        self.sizes = [
            source.integer(f"size{d}", size, hinted=grid.is_columns and d == len(grid.batch) - 1)
            for d, size in enumerate(grid.batch)
        ]
        # Vectors of equally many entries give all operands the same layout over threads.
        vector = 16 // max((ITEMSIZE[o.dtype] for o in operands if o.kind == "full"), default=1)
        self.names, self.along, self.batch = [], [], []
        for i, (dtype, kind, place, along, batch) in enumerate(operands):
            is_full = kind == "full"
            if kind == "number":
                type_ = TYPES["int64" if dtype == "int64" else work]
            else:
                type_ = "*" + TYPES[dtype]
            alignment = vector * ITEMSIZE[dtype] if is_full else 1
            self.names.append(source.parameter(f"array{i}", type_, place, alignment))
            self.along.append(
                source.integer(f"along{i}", along, fixed=along in (0, 1), hinted=is_full)
            )
            # A row's own strides stay variables, so that a row alone takes the batch's kernel.
            known = (
                (0, 1)
                if grid.is_columns
                else (grid.length,)
                if is_short and grid.length % 8
                else ()
            )
            self.batch.append(
                [
                    source.integer(
                        f"stride{i}_{d}",
                        stride,
                        fixed=kind == "number" or (d == len(batch) - 1 and stride in known),
                        hinted=is_full and not grid.is_windowed,
                    )
                    for d, stride in enumerate(batch)
                ]
            )

    def step(self, programs: int) -> Step:
        return Step(
            self.source.text(self.grid.tiling.warps), tuple(self.source.values.values()), programs
        )


class _Tile:
    """One program's tile: where it lies, and its loads and stores."""

    def __init__(self, kernel: _Kernel, ticket: str, tiles: str, eviction: str = "") -> None:
        self._kernel, self._let = kernel, kernel.source.let
        self._eviction = f', eviction_policy="{eviction}"' if eviction else ""
        self._loaded: dict[tuple[int, int], str] = {}
        let, slices = self._let, kernel.grid.tiling.slices
        self.block, self.number = (
            let(f"{ticket} // {tiles}", "block"),
            let(f"{ticket} % {tiles}", "tile"),
        )

        rest = self.block
        self._indices: list[str] = []
        extents = [*kernel.sizes[:-1], f"tl.cdiv({kernel.sizes[-1]}, {slices})"]
        for extent in reversed(extents[1:]):
            self._indices.insert(0, let(f"({rest} % {extent}).to(tl.int64)", "index"))
            rest = let(f"{rest} // {extent}")
        self._indices.insert(0, let(f"{rest}.to(tl.int64)", "index"))
        self._indices[-1] = let(f"{self._indices[-1]} * {slices}", "first")
        self._slice, self.present = "0", "None"
        if slices > 1:
            self._slice = let(self._narrow(kernel.lanes), "slice")
            left = self._narrow(f"{kernel.sizes[-1]} - {self._indices[-1]}")
            self.present = let(f"{self._slice} < {left}", "present")
        self._start = let(f"{self.number}.to(tl.int64) * {kernel.grid.tiling.positions}", "start")
        self._step = let(f"{self._range(kernel.grid.tiling.positions)}[None, :]", "step")
        self.parts = self._windows() if kernel.grid.is_windowed else [self._part(kernel.length, "")]

    def evaluate(
        self, phase: Phase, given: dict[int, str], parts: Sequence[Part] = ()
    ) -> list[list[str]]:
        """Each of the phase's inputs is in `given`, or else is the operand at its place."""

        def leaf(node: Node, part: int) -> str:
            if node.op == "length":
                return f"tl.full([], {self._kernel.length}, tl.{node.dtype})"
            place = phase.reads[node.value]
            return given.get(place) or self._load(place, node, part)

        return self._kernel.emitter.emit(phase.graph, parts or self.parts, leaf)

    def within(self, condition: str) -> str:
        has_lanes = self._kernel.grid.tiling.slices > 1
        return self._let(f"{self.present} & ({condition})" if has_lanes else condition, "inside")

    def load_early(self, phase: Phase) -> None:
        """Start the full loads, so that they overlap a wait."""
        for node in phase.graph.nodes:
            for part in range(len(self.parts)) if node.op == "input" and node.varies else ():
                self._load(phase.reads[node.value], node, part)

    def store(self, graph: Graph, results: list[list[str]]) -> None:
        line, first = self._kernel.source.line, len(self._kernel.operands) - len(results)
        for i, (node, values) in enumerate(zip(graph.outputs, results, strict=True), first):
            to = f".to(tl.{self._kernel.operands[i].dtype.replace('bool', 'uint8')})"
            if not node.varies:
                address = f"{self._slice_address(i)} + {self.number} * {self._kernel.along[i]}"
                line(f"tl.store({address}, {values[0]}{to}, {self.present})")
                continue
            for k, (value, part) in enumerate(zip(values, self.parts, strict=True)):
                line(f"tl.store({self._address(i, k)}, {value}{to}, {part.inside}{self._eviction})")

    def _load(self, i: int, node: Node, part: int) -> str:
        if self._kernel.operands[i].kind == "number":
            return f"tl.full([], {self._kernel.names[i]}, tl.{node.dtype})"
        if (i, part) not in self._loaded:
            stored = f"tl.load({self._load_arguments(i, node.varies, part)})"
            if self._kernel.operands[i].dtype == "bool":
                stored = f"({stored} != 0)"
            decoded = stored if node.dtype == "bool" else f"{stored}.to(tl.{node.dtype})"
            self._loaded[i, part] = self._let(decoded, "read")
        return self._loaded[i, part]

    def _load_arguments(self, i: int, varies: bool, part: int) -> str:
        """What is broadcast is read once. Read in full, it would get a layout of its own."""
        kernel, operand = self._kernel, self._kernel.operands[i]
        if varies and operand.along == operand.batch[-1] == 0:
            return f"{kernel.names[i]} + ({self._offset(i)})"
        if not varies or operand.kind != "full":
            return f"{self._slice_address(i)}, {self.present}"
        if kernel.grid.is_columns and operand.batch[-1] == 0:
            position = self.parts[part].position
            along = f"{position}.to(tl.int64) * {kernel.along[i]}"
            return (
                f"{kernel.names[i]} + ({self._offset(i)}) + {along}, {position} < {kernel.length}"
            )
        return f"{self._address(i, part)}, {self.parts[part].inside}{self._eviction}"

    # An address is a 64-bit offset to the tile, plus narrow ones within it.

    def _offset(self, i: int) -> str:
        return " + ".join(map("{} * {}".format, self._indices, self._kernel.batch[i]))

    def _slice_offset(self, i: int) -> str:
        return f"({self._offset(i)} + {self._slice} * {self._kernel.batch[i][-1]})"

    def _slice_address(self, i: int) -> str:
        return f"{self._kernel.names[i]} + {self._slice_offset(i)}"

    def _address(self, i: int, part: int) -> str:
        kernel, along = self._kernel, self._kernel.along[i]
        if not kernel.grid.is_windowed:
            within = f"{self._slice} * {kernel.batch[i][-1]} + {self._step} * {along}"
            return f"{kernel.names[i]} + ({self._offset(i)} + {self._start} * {along}) + ({within})"
        if part == 0:
            body = f"({self._slice_offset(i)} + 7) // 8 * 8"
            return f"{kernel.names[i]} + ({body} + {self._start}) + {self._step}"
        return f"{self._slice_address(i)} + {self.parts[part].position}"

    def _part(self, end: str, shift: str) -> Part:
        counted = self._let(f"{self._narrow(self._start)} + {self._step}", "position")
        inside = self.within(f"{counted} < {end}")
        position = self._let(f"{shift} + {counted}", "position") if shift else counted
        return Part(self._kernel.grid.tiling.positions, position, inside)

    def _windows(self) -> list[Part]:
        """Full operands share their strides here. The ends belong to the first tile."""
        let, length = self._let, self._kernel.length
        full = next((i for i, o in enumerate(self._kernel.operands) if o.kind == "full"), 0)
        head = let(self._narrow(f"(8 - {self._slice_offset(full)} % 8) % 8"), "head")
        body = let(f"({length} - {head}) // 8 * 8", "body")
        lane = let(f"{self._range(16)}[None, :]", "lane")
        ends = let(f"tl.where({lane} < 8, {lane}, {head} + {body} + {lane} - 8)", "ends")
        limit = f"tl.where({lane} < 8, {head}, {length}) * (1 - tl.minimum({self.number}, 1))"
        return [self._part(body, head), Part(16, ends, self.within(f"{ends} < {limit}"))]

    def _range(self, size: int) -> str:
        return self._narrow(f"tl.arange(0, {size})")

    def _narrow(self, expression: str) -> str:
        return f"({expression}).to(tl.int{self._kernel.source.integer_type[1:]})"
