"""What `axis` and `dim` mean."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from ..oracle.formats import Array
from ..trials.call import Call
from ..trials.trial import Trial
from ._inputs import FAMILY, FORWARDS, LENGTH, call_for, calls_for, normal, rows
from ._registry import check


def _every_rank(trial: Trial) -> Iterator[tuple[Array, int]]:
    """In a square shape only the values show a wrong axis."""
    arrays = [normal((3,) * rank) for rank in range(1, 6)]
    if not trial.backend.costly_shapes:
        arrays += [normal((17, 2, 18, 3, 19)[:rank]) for rank in (2, 3, 4, 5)]
        arrays += [normal((17,) * rank, "float64") for rank in (1, 2, 3)]
    return ((x, axis) for x in arrays for axis in range(x.ndim))


@check("axes.positive", "Each axis of each rank to 5 names its own slices.", "core")
def positive(trial: Trial) -> None:
    for x, axis in _every_rank(trial):
        trial.verify("softmax", x, axis=axis)


@check("axes.negative", "Axis -k is axis ndim - k.", "core")
def negative(trial: Trial) -> None:
    for x, axis in _every_rank(trial):
        trial.verify("softmax", x, axis=axis - x.ndim)


@check("axes.length_one", "An axis of length 1 gives ones, and must not be squeezed away.", "core")
def length_one(trial: Trial) -> None:
    cases = [(shape, axis) for shape in [(1, 19, 1), (19, 1, 19), (1, 1)] for axis in (0, 1, -1)]
    for shape, axis in trial.sample([*cases, ((1,), 0)], 3):
        trial.verify("softmax", normal(shape, spread=50), axis=axis)


@check("axes.default", "With no axis, the slices are along the last one.")
def default(trial: Trial) -> None:
    trial.needs_contract("a default axis")
    for call in calls_for(FAMILY, rows()):
        arguments = {key: value for key, value in call.arguments.items() if key != "axis"}
        trial.verify_call(Call(call.function, arguments))


@check("axes.dim", "dim= is another name for axis=.")
def dim(trial: Trial) -> None:
    for function in FAMILY:
        call = call_for(function, rows(LENGTH, "float64").T, 0)
        arguments = {
            "dim" if key == "axis" else key: value for key, value in call.arguments.items()
        }
        trial.verify_call(Call(call.function, arguments))


@check("axes.index", "Anything with __index__ is an integer axis.")
def index(trial: Trial) -> None:
    trial.needs_contract("an axis that is not an int")
    for axis in np.int64(0), np.int8(-2), (np.uint8(0),):
        trial.verify("softmax", rows().T, axis=axis)


@check("axes.tuples", "A tuple of axes is one distribution, not one after another.")
def tuples(trial: Trial) -> None:
    x = normal((5, 5, 5, 5))
    subsets = [axes for size in (2, 3, 1, 4) for axes in itertools.combinations(range(4), size)]
    for axes in trial.sample([(-1, 0), (3, -3, 0), *subsets], 2):
        trial.verify("softmax", x, axis=axes)
    for function in trial.sample(FAMILY, 3):
        trial.verify_call(call_for(function, x, (0, 2)))


@check("axes.none", "axis=None is one distribution over all elements.")
def none(trial: Trial) -> None:
    for function in trial.sample(FAMILY[::-1], 2):
        trial.verify_call(call_for(function, normal((3, 4, 5)), None))


@check("axes.zero_dimensional", "A 0-d array is one slice of length 1, along 0, -1 or None.")
def zero_dimensional(trial: Trial) -> None:
    for function, axis in itertools.product([*FORWARDS[:3], "softmax_backward"], (0, -1, None)):
        trial.verify_call(call_for(function, np.array(2.5, np.float32), axis))


@check("axes.empty", "No slices, or slices of length 0, give an empty result or -inf.")
def empty(trial: Trial) -> None:
    for function in FAMILY:
        trial.verify_call(call_for(function, normal((3, 0))))
    for function, (shape, axis) in itertools.product(
        ("softmax", "logsumexp"), [((0, 19), -1), ((0, 3), 0), ((0,), 0)]
    ):
        trial.verify(function, normal(shape), axis=axis)
    trial.verify("cross_entropy", normal((0, 19)), np.zeros(0, np.int32), axis=-1)
