"""The same bits in, on another back end or in the framework's own softmax."""

from __future__ import annotations

import importlib
from collections.abc import Iterable

from .. import subjects
from ..backends import Unavailable
from ..oracle.formats import Array
from ..trials.call import Call
from ..trials.column import Column
from ..trials.record import Failure, NotOffered, NotRun
from ..trials.trial import Trial
from ._inputs import (
    FAMILY,
    FLOATS,
    FORWARDS,
    LENGTH,
    PATTERNS,
    both_ways,
    call_for,
    calls_for,
    few_rows,
    normal,
    rows,
    special_rows,
    with_holes,
)
from ._registry import check


def native_column(trial: Trial) -> Column:
    """The back end's own softmax."""
    if trial.backend.native is None:
        raise NotRun(f"{trial.backend.name} has no softmax of its own")
    try:
        return Column(subjects.load(trial.backend.native), trial.backend)
    except Unavailable as error:
        raise NotRun(str(error)) from error


def result_of(column: Column, call: Call) -> Array:
    """Another column's result. Its faults belong to its own record."""
    try:
        return column.execute(call).result
    except (Failure, NotOffered) as error:
        raise NotRun(f"{column} gave no result for {call.function}") from error


def _compare(trial: Trial, calls: Iterable[Call]) -> None:
    if not trial.others:
        raise NotRun("there is no second back end to compare with")
    for number, call in enumerate(calls):
        with trial.case():
            ours = trial.memory[trial.column, number] = trial.execute(call).result
            for other in trial.others:
                if (other, number) not in trial.memory:
                    trial.memory[other, number] = result_of(other, call)
                theirs = trial.memory[other, number]
                trial.agree(call, ours, theirs, trial.expected(call), f"from {other}")


@check(
    "agreement.softmax",
    "Each pair of back ends differs by at most twice the bound.",
    "core",
    compares_backends=True,
)
def softmax(trial: Trial) -> None:
    arrays = [pair for dtype in FLOATS for pair in both_ways(rows(LENGTH, dtype))]
    arrays += [(with_holes(rows(1000)), -1), (few_rows(100_003, "float32", 0), -1)]
    _compare(trial, (Call.of("softmax", x, axis=axis, x64=True) for x, axis in arrays))


@check("agreement.family", "So do the other functions.", compares_backends=True)
def family(trial: Trial) -> None:
    arrays = rows(), special_rows()
    _compare(trial, (call_for(function, x) for x in arrays for function in FAMILY[1:]))


@check("agreement.native", "On ordinary input it can replace the framework's own functions.")
def native(trial: Trial) -> None:
    theirs = native_column(trial)
    for dtype in trial.sample(FLOATS, 1):
        for call in calls_for(FORWARDS, normal((len(PATTERNS), LENGTH), dtype, 1.0)):
            if call.function in theirs.subject.functions:
                with trial.case():
                    results = trial.execute(call).result, result_of(theirs, call)
                    trial.agree(call, *results, trial.expected(call), f"from {theirs}")


@check("agreement.keras_layer", "The default axis is that of Keras's Softmax layer, at any rank.")
def keras_layer(trial: Trial) -> None:
    if trial.backend.name != "tensorflow":
        raise NotRun("the layer takes TensorFlow tensors")
    trial.needs_contract("a default axis")
    layer = importlib.import_module("keras").layers.Softmax
    keras = subjects.Subject("Keras's layer", {"softmax": lambda x: layer()(x)})
    for shape in (3,), (3, 3), (3, 3, 3), (3, 3, 3, 3), (3, 2, 1):
        with trial.case():
            call = Call.of("softmax", normal(shape))
            results = trial.execute(call).result, result_of(Column(keras, trial.backend), call)
            trial.agree(call, *results, trial.expected(call), f"from {keras.name}")
