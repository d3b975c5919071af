"""Properties of softmax that need no true values."""

from __future__ import annotations

import math

import numpy as np

from ..oracle.expected import SUM_BOUND
from ..trials.call import Call
from ..trials.record import Failure
from ..trials.trial import Trial
from ._inputs import FLOATS, LENGTH, PATTERNS, both_ways, generator, normal, rows
from ._registry import check


@check("invariance.sum", "Each slice sums to 1, or a sampler refuses it.", "core")
def sums_to_one(trial: Trial) -> None:
    tails = ["one and a long tail", "two levels"]
    arrays = [(rows(LENGTH, dtype), -1) for dtype in FLOATS]
    arrays += [(rows(30_011, "float64", tails), -1), *both_ways(rows(30_011, "float32", tails))]
    for x, axis in arrays:
        with trial.case():
            y = trial.execute(call := Call.of("softmax", x, axis=axis)).result
            trial.require(y.shape == x.shape, f"the shape is {y.shape}", call)
            for k, row in enumerate(np.moveaxis(y, axis, -1)):
                trial.require(
                    ((row >= 0) & (row <= 2)).all(), f"slice {k} is no distribution", call
                )
                excess = math.fsum([*row.tolist(), -1.0])
                allowed = SUM_BOUND * float(np.finfo(x.dtype).eps)
                failure = Failure(f"slice {k} sums to 1 {excess:+.3g}", call)
                trial.within(abs(excess) / allowed, failure)


@check("invariance.shift", "Adding a constant to a slice changes nothing.", "core")
def shift(trial: Trial) -> None:
    for dtype in FLOATS:
        x = np.round(normal((len(PATTERNS), LENGTH), dtype) * 8) / 8  # So that shifts are exact.
        largest = 2.0**20 if dtype == "float32" else 2.0**48
        by_row = np.round(normal((len(x), 1), dtype, 1000))
        for offset in (100.0, -1000.0, largest, -largest, by_row):
            with trial.case():
                call = Call.of("softmax", x + offset, axis=-1)
                shifted, plain = trial.execute(call).result, trial.result("softmax", x, axis=-1)
                trial.agree(call, shifted, plain, trial.expected(call), "before the shift")


@check("invariance.permutation", "Reordering a slice, or the slices, reorders the result.", "core")
def permutation(trial: Trial) -> None:
    for x in rows(LENGTH, "float32"), rows(LENGTH, "float64"), rows(1000, "float32"):
        order = np.ix_(*(generator(size).permutation(size) for size in x.shape))
        with trial.case():
            call, plain = Call.of("softmax", x[order], axis=-1), trial.result("softmax", x, axis=-1)
            trial.require(plain.shape == x.shape, f"the shape is {plain.shape}", call)
            reordered = trial.execute(call).result
            trial.agree(call, reordered, plain[order], trial.expected(call), "in the first order")
