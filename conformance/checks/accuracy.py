"""softmax against its bound, at the lengths and values where implementations change course."""

from __future__ import annotations

import numpy as np

from ..subjects import DEFAULT
from ..trials.call import Call
from ..trials.record import NotRun
from ..trials.trial import Trial
from ._inputs import FLOATS, LENGTH, PATTERNS, both_ways, few_rows, normal, overflowing, rows
from ._registry import check

_BOUNDARIES = sorted(
    {2**k + step for k in range(7, 14) for step in (-1, 0, 1)}
    | {3 * 2**k + step for k in range(5, 11) for step in (0, 1)}
    | {80, 100, 197, 300, 515, 777, 1000, 1500, 3000, 5000, 10_007}
)
_LONG = (16_384, 16_385, 32_767, 32_769, 50_257, 65_536, 65_537, 131_073, 151_936)


@check(
    "accuracy.short_rows", "Each length to 72 leaves a different tail after the vectors.", "core"
)
def short_rows(trial: Trial) -> None:
    # unisoftmax compiles a kernel for each length to 16, so most of those wait for the full level.
    compiles_each = trial.subject.name == DEFAULT
    for length in trial.sample(range(17 if compiles_each else 1, 73), 3):
        for dtype in FLOATS:
            trial.verify("softmax", rows(length, dtype), axis=-1)
    for length in trial.sample([2, 3, 1, 7], 2):
        trial.verify("softmax", rows(length), axis=-1)


@check("accuracy.shortest_rows", "Rows shorter than a vector are gathered, each in its own way.")
def shortest_rows(trial: Trial) -> None:
    for length in trial.sample(range(16, 0, -1), 1):
        for dtype in FLOATS:
            trial.verify("softmax", np.tile(rows(length, dtype), (3, 1)), axis=-1)


@check("accuracy.boundaries", "Blocks and tiles end at powers of two and their multiples.", "core")
def boundaries(trial: Trial) -> None:
    for turn, length in enumerate(trial.sample(_BOUNDARIES[::-1], 3)):
        for dtype in FLOATS:
            x = rows(length, dtype) if length < 1100 else few_rows(length, dtype, turn)
            trial.verify("softmax", x, axis=-1)


@check("accuracy.long_rows", "A vocabulary has over 10^5 entries, and errors add up.", "core")
def long_rows(trial: Trial) -> None:
    for turn, length in enumerate(trial.sample(_LONG[::-1], 2)):
        trial.verify("softmax", few_rows(length, "float32", turn), axis=-1)
        if turn % 2 == 0:
            trial.verify("softmax", few_rows(length, "float64", turn // 2), axis=-1)


@check("accuracy.columns", "Along a strided axis the loops, tails and sums all differ.", "core")
def columns(trial: Trial) -> None:
    for width in trial.sample([*range(2, 19), 31, 32, 33, 63, 65, 129, 257, 1031][::-1], 1):
        for dtype in FLOATS if width >= 8 else FLOATS[:1]:
            x = np.resize(rows(19, dtype), (2, width, 19)).swapaxes(1, 2)
            trial.verify("softmax", x + normal(x.shape, dtype, 0.1), axis=1)
    for length in trial.sample([17, 32, 33, 64, 65, 129, 256, 257, 1025, 4097], 1):
        trial.verify("softmax", rows(length).T, axis=0)
    trial.verify("softmax", few_rows(100_003, "float32", 0).T, axis=0)
    trial.verify("softmax", rows(10_007).T, axis=0)
    # Few terms count here, as a long float64 sum has no wider type to lean on everywhere.
    trial.verify("softmax", rows(10_007, "float64", ["tall last", "flat", "wide"] * 3).T, axis=0)


@check("accuracy.batches", "Blocks of rows and threads leave a last few rows over.", "core")
def batches(trial: Trial) -> None:
    single = [(4099, 7), (70_001, 2), (1, 67), (64, 64), (129, 2051)]
    double = [(1031, 67), (2, 67), (257, 33)]
    cases = [(shape, "float32") for shape in single] + [(shape, "float64") for shape in double]
    for shape, dtype in trial.sample(cases, 2):
        levels = overflowing(dtype) * normal((shape[0], 1), dtype)
        trial.verify("softmax", normal(shape, dtype) + levels, axis=-1)


@check("accuracy.peak_positions", "A maximum that skips one position overflows there.", "core")
def peak_positions(trial: Trial) -> None:
    for dtype in FLOATS:
        for length in trial.sample([67, 19, 259], 1):
            x = normal((length, length), dtype, 1.0)
            np.fill_diagonal(x, overflowing(dtype))
            for axis in (1, 0):
                trial.verify("softmax", x, axis=axis)
    for length in trial.sample([4099, 33_001], 1):
        edges = [2**k + step for k in (8, 10, 12, 14, 15) for step in (-1, 0) if 2**k < length]
        x = normal((len(edges) + 3, length), spread=1.0)
        x[np.arange(len(x)), [*edges, length // 3, -2, -9]] += overflowing("float32")
        trial.verify("softmax", x, axis=-1)


@check("accuracy.magnitudes", "Large offsets and spreads defeat clipping and shortcuts.", "core")
def magnitudes(trial: Trial) -> None:
    for dtype in FLOATS:
        info, z = np.finfo(dtype), normal((LENGTH,), dtype, 1.0)
        sizes = [20, 80, 88, 100, 700, 709, 750, 1e4, 1e5, 1e6, 1e8, 1e10, 1e15, 1e30, info.max / 8]
        offsets = np.array([*sizes, *np.negative(sizes)], dtype)[:, None]
        scales = np.array([*sizes, 1e-3, 1e-5, 1e-7, 1e-12, 1e-30, info.tiny / 4], dtype)[:, None]
        limits = np.where(z > [[0], [1], [9], [-9]], info.max, info.min).astype(dtype)
        x = np.concatenate([offsets + z, offsets * (1 + 4 * info.eps * z), scales * z, limits])
        for logits, axis in trial.sample(list(both_ways(x)), 1):
            trial.verify("softmax", logits, axis=axis)
        # Alone in an array, in case a shortcut looks at all of it first.
        for offset in (0, 30, -30, 86, -86, -100, 707, -707, -740):
            trial.verify("softmax", normal((len(PATTERNS), LENGTH), dtype, 0.5) + offset, axis=-1)


@check("accuracy.exponential", "An approximate exp may be wrong in one stretch only.", "core")
def exponential(trial: Trial) -> None:
    for dtype in FLOATS:
        deep = np.linspace(0, -overflowing(dtype), 256 * LENGTH)
        gaps = np.concatenate([deep, np.linspace(0, -3, 64 * LENGTH)])
        x = gaps.reshape(-1, LENGTH).astype(dtype)
        x[:, 0] = 0
        trial.verify("softmax", x, axis=-1)


@check("accuracy.exact", "Small inputs are judged by mpmath too, which has no tricks.")
def against_mpmath(trial: Trial) -> None:
    try:
        from ..oracle import exact  # Only this check needs mpmath.
    except ImportError as error:
        raise NotRun(str(error)) from error
    for dtype in FLOATS:
        call = Call.of("softmax", x := rows(LENGTH, dtype)[::2], axis=-1)
        if dtype not in trial.memory:
            values = [y for row in x for y in exact.softmax(row)]
            trial.memory[dtype] = exact.with_values(trial.expected(call), values)
        with trial.case():
            trial.hold(call, trial.execute(call).result, trial.memory[dtype])


@check("accuracy.million", "The bound holds at any length, along any axis.")
def million(trial: Trial) -> None:
    for dtype, axis in trial.sample([("float32", -1), ("float64", -1), ("float64", 0)], 2):
        x = rows(2**20 + 3 if axis else 2**18 + 3, dtype, PATTERNS[: 1 if axis else 2])
        trial.verify("softmax", x if axis else x.T, axis=axis)
