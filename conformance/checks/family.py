"""The logs, the loss, the backwards and the Jacobian, each against its bound and special values."""

from __future__ import annotations

import functools

import numpy as np

from .. import oracle
from ..oracle.formats import Array
from ..trials.call import Call
from ..trials.trial import Trial
from ._inputs import (
    FAMILY,
    FLOATS,
    LENGTH,
    call_for,
    calls_for,
    changed,
    normal,
    rows,
    special_rows,
    with_holes,
)
from ._registry import check

_LONG = 70_001
_TELLING = ["heavy ends", "one and a long tail", "saturated", "two levels"]


def _bound(function: str, trial: Trial) -> None:
    arrays = [(rows(), -1), (rows(LENGTH, "float64").T, 0), (rows(_LONG, "float32", _TELLING), -1)]
    if not trial.backend.costly_shapes:
        arrays += [(rows(length), -1) for length in (3, 17, 64, 255, 1025)]
        arrays += [(rows().T, 0), (rows(10_007).T, 0), (rows(LENGTH, "float64"), -1)]
        arrays += [(rows(5003, "float64", _TELLING * 2).T, 0)]
    _verify(trial, function, arrays)


def _special_values(function: str, trial: Trial) -> None:
    arrays = [
        (special_rows(), -1),
        (special_rows(LENGTH, "float64").T, 0),
        (with_holes(rows()), -1),
    ]
    # Long enough that whole tiles are dead, and that NaN and inf fall in different ones.
    arrays += [(special_rows(_LONG)[[1, 3, 7, 6]], -1)]
    if not trial.backend.costly_shapes:
        arrays += [(special_rows().T, 0), (special_rows(3), -1)]
    _verify(trial, function, arrays)


def _verify(trial: Trial, function: str, arrays: list[tuple[Array, int]]) -> None:
    for x, axis in arrays:
        calls = list(calls_for([function], x, axis))
        for call in trial.sample(calls, 1) if axis == 0 else calls:
            trial.verify_call(call)


for _function in FAMILY[1:]:
    check(f"{_function}.bound", "Each entry is within its bound, the smallest included.")(
        functools.partial(_bound, _function)
    )
    check(f"{_function}.special", "Infinities and NaN give the table's values, slice by slice.")(
        functools.partial(_special_values, _function)
    )


@check("logsumexp.keepdims", "keepdims keeps the reduced axes, in the result and in grad.")
def keepdims(trial: Trial) -> None:
    for function in "logsumexp", "logsumexp_backward":
        trial.verify_call(call_for(function, rows().T, 0, keepdims=True))
        trial.verify_call(call_for(function, normal((5, 5, 5, 5)), (0, 2), keepdims=True))


@check("cross_entropy.ignore_index", "An ignored label gives 0, whatever its slice holds.")
def ignore_index(trial: Trial) -> None:
    for function in "cross_entropy", "cross_entropy_backward":
        for x, ignored in (rows(), -100), (special_rows(), -100), (rows(), 0):
            call = call_for(function, x, ignore_index=ignored)
            target = np.where(np.arange(len(x)) % 2, ignored, call.arguments["target"])
            trial.verify_call(changed(call, target=target))


@check("cross_entropy.bad_labels", "A label out of range gives NaN, and reads nothing.")
def bad_labels(trial: Trial) -> None:
    trial.needs_contract("NaN for a label out of range")  # Elsewhere it may abort a GPU context.
    for function in "cross_entropy", "cross_entropy_backward":
        call = call_for(function, rows())
        for dtype, bad in (
            ("int32", [-1, LENGTH, -100, 2**31 - 1]),
            ("int64", [2**32, -(2**32), 2**62, -1]),
        ):
            target = call.arguments["target"].astype(dtype)
            target[1:8:2] = bad
            trial.verify_call(changed(call, target=target))


@check("cross_entropy.narrow_labels", "Labels are widened first, so class 256 is not class 0.")
def narrow_labels(trial: Trial) -> None:
    x = normal((3, 300))
    trial.verify("cross_entropy", x, np.array([0, 156, 255], np.uint8), axis=-1, ignore_index=-100)
    trial.verify(
        "cross_entropy_backward", normal((3,)), x, np.array([1, 43, 127], np.int8), axis=-1
    )


@check("softmax_jacobian.bound", "The diagonal is y times the sum of the others, not y (1 - y).")
def jacobian(trial: Trial) -> None:
    for x in (
        *(rows(LENGTH, dtype) for dtype in FLOATS),
        normal((2, 3, 4)),
        normal((1,)),
        normal((2, 0)),
    ):
        trial.verify("softmax_jacobian", oracle.softmax(x).value.astype(x.dtype))
    trial.verify("softmax_jacobian", oracle.softmax(special_rows()).value.astype("float32"))


@check("softmax_jacobian.backward", "The backward is the product with the explicit Jacobian.")
def jacobian_product(trial: Trial) -> None:
    for dtype in FLOATS:
        with trial.case():
            call = call_for("softmax_backward", rows(LENGTH, dtype))
            grad, y = call.arguments["grad"], call.arguments["y"]
            jacobian = trial.execute(Call.of("softmax_jacobian", y)).result
            trial.require(jacobian.shape == (*y.shape, LENGTH), f"the shape is {jacobian.shape}")
            product = (jacobian.astype(np.float64) * grad[..., None, :]).sum(axis=-1).astype(dtype)
            backward = trial.execute(call).result
            trial.agree(call, backward, product, trial.expected(call), "by the Jacobian")
