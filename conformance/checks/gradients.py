"""Gradients that the frameworks take, against the backward bounds and the special values."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..trials.call import Call
from ..trials.trial import Trial
from ._inputs import (
    DISTRIBUTIONS,
    FORWARDS,
    LENGTH,
    PATTERNS,
    call_for,
    calls_for,
    changed,
    cotangent,
    normal,
    rows,
    special_rows,
)
from ._registry import check
from .agreement import native_column
from .options import hidden_junk, row_temperatures


def differentiated(call: Call, *learned: str) -> Call:
    """`call` with a cotangent, which is infinite at masked and `-inf` entries."""
    x = call.arguments["x"]
    grad = cotangent(call.function, x, call.axis)
    if call.function in DISTRIBUTIONS:
        grad[(x == -np.inf) | ~np.asarray(call.arguments.get("mask", True))] = np.inf
    if call.arguments.get("reduction", "none") != "none":
        grad = np.asarray(1.5, x.dtype)
    return replace(call, cotangent=grad, learned=learned)


def _calls_with_options() -> Iterator[Call]:
    x, mask = hidden_junk()
    for function in DISTRIBUTIONS:
        call = call_for(function, x, mask=mask, temperature=row_temperatures())
        yield differentiated(call, "temperature")
    yield differentiated(call_for("logsumexp", x, mask=mask))
    call = call_for("cross_entropy", x, mask=mask, ignore_index=-100)
    target = np.where(np.arange(len(x)) % 5, call.arguments["target"], -100)
    yield differentiated(changed(call, target=target))
    yield differentiated(call_for("cross_entropy", x, soft=True, mask=mask), "target")


def _plain(way: str, trial: Trial) -> None:
    trial.require_way(way)
    # One array, since each call is compiled.
    calls = [*calls_for(FORWARDS, np.concatenate([rows(), special_rows()]), way=way)]
    if way == "eager":
        calls = [*calls_for(FORWARDS, rows()), *calls_for(FORWARDS, special_rows())]
        calls += calls_for(trial.sample(FORWARDS, 1), rows(LENGTH, "float64").T, 0)
    for call in calls if way == "eager" else trial.sample(calls, 2):
        trial.verify_call(differentiated(call))


def _with_options(way: str, trial: Trial) -> None:
    trial.require_way(way)
    calls = list(_calls_with_options())
    for call in trial.sample(calls, 2) if way == "eager" else calls:
        trial.verify_call(replace(call, way=way))


for _way, _how in {
    "eager": "Reverse mode",
    "functional": "torch.func",
    "compiled": "torch.compile, jax.jit or tf.function",
}.items():
    check(f"gradients.{_way}", f"{_how} keeps saturated entries, ties and special values.")(
        functools.partial(_plain, _way)
    )
    check(f"gradients.{_way}_options", f"{_how} passes masks, and reaches T and probabilities.")(
        functools.partial(_with_options, _way)
    )


@check("gradients.forward", "softmax's Jacobian is symmetric, so forward mode has the same bound.")
def forward(trial: Trial) -> None:
    trial.require_way("forward")
    for x in rows(), special_rows():
        trial.verify("softmax", x, axis=-1, way="forward", cotangent=cotangent("softmax", x))


@check(
    "gradients.temperature", "One learned T gathers from all slices, past entries that overflow."
)
def temperature(trial: Trial) -> None:
    x = rows()
    x[:, 5] = -3e38
    for way in trial.ways:
        call = Call.of("softmax", x, axis=-1, temperature=np.array(0.5, np.float32), way=way)
        trial.verify_call(differentiated(call, "temperature"))


@check("gradients.halves", "A half's gradient is a half, computed in float32.")
def halves(trial: Trial) -> None:
    x = normal((len(PATTERNS), LENGTH), "float16", 1.0)  # Narrow, so that y keeps its tail.
    for function in trial.sample(FORWARDS, 2):
        trial.verify_call(differentiated(call_for(function, x)))


@check(
    "gradients.native", "The explicit backwards match autodiff of the framework's own functions."
)
def native(trial: Trial) -> None:
    trial.require_way("eager")
    theirs, x = native_column(trial), normal((len(PATTERNS), LENGTH), spread=1.0)
    for function in (name for name in FORWARDS if name in theirs.subject.functions):
        with trial.case():
            forward = differentiated(call_for(function, x))
            taken = theirs.execute(forward)
            call = changed(call_for(f"{function}_backward", x), grad=forward.cotangent)
            call = changed(call, y=taken.result) if function in DISTRIBUTIONS else call
            results = trial.execute(call).result, taken.gradients["x"]
            trial.agree(call, *results, trial.expected(call), f"by autodiff of {theirs}")
