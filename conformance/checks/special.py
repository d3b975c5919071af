"""Infinities and NaN."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..oracle.formats import Array
from ..trials.trial import Trial
from ._inputs import (
    DISTRIBUTIONS,
    FAMILY,
    FLOATS,
    LENGTH,
    PATTERNS,
    both_ways,
    call_for,
    calls_for,
    changed,
    few_rows,
    normal,
    rows,
    special_rows,
    with_holes,
)
from ._registry import check


@check("special.minus_infinity", "-inf gives exactly 0, even a whole tile of it.", "core")
def minus_infinity(trial: Trial) -> None:
    for dtype in FLOATS:
        low = rows(LENGTH, dtype) + np.finfo(dtype).min / 2  # Below any stand-in for -inf.
        for x, axis in [*both_ways(with_holes(rows(LENGTH, dtype))), (with_holes(low), -1)]:
            trial.verify("softmax", x, axis=axis)
    # Few terms count in a wide row, so a poor sum fails other checks and not this one.
    for length in trial.sample([1000, 2, 7, 64, 4097], 1):
        trial.verify(
            "softmax", with_holes(rows(length, patterns=["wide"] * len(PATTERNS))), axis=-1
        )
    long = with_holes(rows(100_003, patterns=["wide"] * 3))
    for x, axis in trial.sample(list(both_ways(long)), 1):
        trial.verify("softmax", x, axis=axis)
    causal = np.where(np.tri(67, dtype=bool), normal((67, 67)), -np.inf)
    trial.verify("softmax", causal, axis=1)
    trial.verify("softmax", _in_the_middle(with_holes(rows())), axis=1)


@check("special.nan", "NaN, wherever it is, spoils all of its own slice and no other.", "core")
def nan(trial: Trial) -> None:
    shapes = [(LENGTH, "float32"), (LENGTH, "float64"), (3, "float32"), (131, "float32")]
    for length, dtype in trial.sample(shapes, 2):
        x = normal((2 * length + 1, length), dtype)
        x[1::2][np.diag_indices(length)] = np.nan
        for logits, axis in both_ways(x):
            trial.verify("softmax", logits, axis=axis)
    for dtype in FLOATS:
        x = rows(LENGTH, dtype)
        x[1], x[3, 5], x[5, -1] = np.nan, -np.nan, np.nan
        x[5, :-1] = -np.inf
        trial.verify("softmax", x, axis=-1)
    trial.verify("softmax", _in_the_middle(x.astype(np.float32)), axis=1)
    x = few_rows(100_003, "float32", 1)
    x[0, -1] = x[2, 40_000] = np.nan
    trial.verify("softmax", x, axis=-1)


def _in_the_middle(x: Array) -> Array:
    """The rows of `x` along the middle axis of three."""
    return np.stack([x.T, x[::-1].T])


@check("special.all_minus_infinity", "A slice with nothing left gives 0, not NaN.")
def all_minus_infinity(trial: Trial) -> None:
    _verify_with(trial, np.s_[1::3], -np.inf)


@check("special.plus_infinity", "+inf gives NaN, so that an overflow upstream stays visible.")
def plus_infinity(trial: Trial) -> None:
    _verify_with(trial, np.s_[[1, 3, 5, 5], [0, -1, 2, 20]], np.inf)


def _verify_with(trial: Trial, entries: Any, value: float) -> None:
    for dtype in FLOATS:
        x = rows(LENGTH, dtype)
        x[entries] = value
        for logits, axis in both_ways(x):
            trial.verify("softmax", logits, axis=axis)


@check("special.ignored_grad", "A grad that arrives at a dead entry is ignored, even inf or NaN.")
def ignored_grad(trial: Trial) -> None:
    x = with_holes(rows())
    x[4] = -np.inf
    junk = np.resize(np.array([np.inf, -np.inf, np.nan, 1e30], np.float32), x.shape)
    for function in DISTRIBUTIONS:
        call = call_for(f"{function}_backward", x)
        trial.verify_call(changed(call, grad=np.where(x == -np.inf, junk, call.arguments["grad"])))
    for function in "logsumexp_backward", "cross_entropy_backward":
        call = call_for(function, x)
        grad = np.where(np.arange(len(PATTERNS)) == 4, np.inf, call.arguments["grad"])
        trial.verify_call(changed(call, grad=grad))


@check("special.silent", 'Nothing warns, also under np.errstate(all="raise").')
def silent(trial: Trial) -> None:
    extreme = rows()
    extreme[0, :2] = np.finfo(np.float32).max, np.finfo(np.float32).min
    calls = [*calls_for(FAMILY, special_rows()), *calls_for(FAMILY, extreme)]
    calls += calls_for(DISTRIBUTIONS, extreme, temperature=1e-30)
    calls += calls_for(DISTRIBUTIONS, special_rows(dtype="float16"))
    for call in calls:
        with trial.case():
            trial.execute(call, warn=True)
