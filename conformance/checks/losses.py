"""The options of cross_entropy and logsumexp."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..oracle.formats import Array
from ..trials.call import Call
from ..trials.trial import Trial
from ._inputs import LENGTH, call_for, changed, generator, normal, rows, special_rows, with_holes
from ._registry import check
from .errors import refuses
from .gradients import differentiated
from .options import hidden_junk, row_temperatures

LOSSES = "cross_entropy", "cross_entropy_backward"
SUMS = "logsumexp", "logsumexp_backward"


def class_weights(length: int = LENGTH, dtype: Any = "float32") -> Array:
    """Some are 0, the first class's among them."""
    weight = generator(length, 5).uniform(0.1, 3, length).astype(dtype)
    weight[::5] = 0
    return weight


def loss(
    function: str, x: Array, axis: int = -1, *, ignoring: bool = False, **options: Any
) -> Call:
    call = call_for(function, x, axis, **options)
    if ignoring:
        labels = call.arguments["target"]
        call = changed(
            call, target=np.where(np.arange(len(labels)) % 3, labels, -100), ignore_index=-100
        )
    is_total = options.get("reduction", "none") != "none" and "grad" in call.arguments
    return changed(call, grad=np.asarray(1.5, x.dtype)) if is_total else call


def every_option(**more: Any) -> dict[str, Any]:
    return {"weight": class_weights(), "label_smoothing": 0.1, "temperature": 0.7, **more}


def _losses(trial: Trial, **options: Any) -> None:
    """On ordinary and special slices, with each kind of target."""
    arrays = [(np.concatenate([rows(), with_holes(rows()), special_rows()]), -1)]
    if not trial.backend.costly_shapes:
        arrays += [(rows().T, 0), (rows(5), -1), (with_holes(rows(20_011)[:4]), -1)]
        arrays += [(with_holes(rows(LENGTH, "float64")), -1)]
    for (x, axis), function, soft in itertools.product(arrays, LOSSES, (False, True)):
        weight: dict[str, Any] = (
            {"weight": class_weights(x.shape[axis], x.dtype)} if options.get("weight") else {}
        )
        trial.verify_call(loss(function, x, axis, soft=soft, **{**options, **weight}))


@check("cross_entropy.weight", "A class's weight scales its term, and a weight of 0 removes it.")
def weight(trial: Trial) -> None:
    _losses(trial, weight=True)


@check("cross_entropy.smoothing", "Smoothing is spread over the entries that are not masked.")
def smoothing(trial: Trial) -> None:
    _losses(trial, label_smoothing=0.1)
    lowest = np.where(with_holes(rows()) > -np.inf, rows(), np.float32(-3e38))
    for x, share in trial.sample(
        [(lowest, 0.1), (with_holes(rows()), 1.0), (normal((3, 1)), 0.3)], 1
    ):
        for function in LOSSES:
            trial.verify_call(loss(function, x, label_smoothing=share))


@check("cross_entropy.reduction", "A mean divides by the kept labels' weights, or by the slices.")
def reduction(trial: Trial) -> None:
    kinds: list[dict[str, Any]] = [{"ignoring": True, "weight": class_weights()}, {}]
    kinds += [{"soft": True, "weight": class_weights()}, {"ignoring": True}]
    for name, function in itertools.product(("mean", "sum"), LOSSES):
        for options in trial.sample(kinds, 2 if name == "mean" else 1):
            trial.verify_call(loss(function, rows(), reduction=name, **options))
    trial.verify_call(loss("cross_entropy", normal((3, 5, 7, 2)), 1, reduction="mean"))
    trial.verify_call(loss("cross_entropy", normal((20_000, 3), "float16"), reduction="mean"))


@check("cross_entropy.empty_mean", "A mean over nothing is 0, and so is its gradient.")
def empty_mean(trial: Trial) -> None:
    for function in LOSSES:
        call = loss(function, rows(), reduction="mean", ignoring=True)
        trial.verify_call(changed(call, target=np.full(len(rows()), -100, np.int32)))
        trial.verify_call(changed(call, weight=np.zeros(LENGTH, np.float32)))
    trial.verify("cross_entropy", normal((0, 5)), np.zeros(0, np.int32), axis=-1, reduction="mean")


@check("cross_entropy.combined", "Weights, smoothing, a mask, T and a mean hold in combination.")
def combined(trial: Trial) -> None:
    _losses(trial, weight=True, label_smoothing=0.1)
    x, mask = hidden_junk()
    options = every_option(mask=mask, temperature=row_temperatures())
    for function in LOSSES:
        trial.verify_call(loss(function, x, ignoring=True, **options))
        trial.verify_call(loss(function, x, soft=True, reduction="mean", **options))


def signed_weights(x: Array) -> Array:
    """By row, in turn: positive, of either sign, 1 throughout, and mostly 0."""
    weights = np.exp(normal(x.shape, np.float64, 2.0, seed=6))
    weights[1::4] *= np.where(normal(x.shape, seed=7)[1::4] < 0, -1, 1)
    weights[2::4] = 1
    weights[3::4] *= normal(x.shape, seed=8)[3::4] > 2
    return weights.astype(x.dtype)


def offsetting_weights(x: Array) -> tuple[Array, int, Array]:
    """Rising logits, the first of them too low for exp, and weights that even out their terms."""
    reach = -0.7 * np.log(np.finfo(x.dtype).tiny)
    logits = np.linspace(-reach, reach, x.shape[-1]) + np.zeros(x.shape)
    weights = np.exp(normal(x.shape, np.float64, 1.0, seed=6) - logits)
    return logits.astype(x.dtype), -1, weights.astype(x.dtype)


def _weighted_sums(trial: Trial) -> Iterator[tuple[Array, int, Array]]:
    x = np.concatenate([rows(), rows()[::-1], special_rows(), special_rows()])
    yield x, -1, signed_weights(x)
    yield offsetting_weights(x)
    if not trial.backend.costly_shapes:
        for x in rows(LENGTH, "float64"), rows(5), rows(20_011)[:8]:
            yield x, -1, signed_weights(x)
            yield offsetting_weights(x)
        yield rows().T, 0, signed_weights(rows()).T
        yield rows(), -1, signed_weights(rows())[1]


@check("logsumexp.weights", "A zero weight removes its entry, and a negative sum is NaN.")
def weights(trial: Trial) -> None:
    for (x, axis, given), function in itertools.product(_weighted_sums(trial), SUMS):
        trial.verify_call(call_for(function, x, axis, weights=given))
    x, mask = hidden_junk()
    trial.verify("logsumexp", x, axis=-1, weights=mask.astype(np.float32))
    trial.verify(
        "logsumexp", np.array([[2**30, 5, 6]], "int32"), axis=-1, weights=np.array([0, 1, 1], "f")
    )


@check("logsumexp.sign", "return_sign gives the logarithm of the sum's size, and its sign.")
def sign(trial: Trial) -> None:
    for x, axis, given in _weighted_sums(trial):
        trial.verify("logsumexp", x, axis=axis, weights=given, return_sign=True)
    trial.verify("logsumexp", special_rows(), axis=-1, return_sign=True)


@check("gradients.losses", "Autodiff of a loss with every option, and of a weighted logsumexp.")
def gradients(trial: Trial) -> None:
    trial.require_way("eager")
    x, given = with_holes(rows()), signed_weights(rows())
    at_temperatures = every_option(temperature=row_temperatures(), reduction="mean")
    calls = [
        differentiated(
            loss("cross_entropy", rows(), ignoring=True, **at_temperatures), "temperature"
        ),
        differentiated(call_for("logsumexp", x, weights=given, temperature=0.7), "weights"),
        differentiated(
            loss("cross_entropy", x, soft=True, **every_option(reduction="sum")), "target"
        ),
        differentiated(loss("cross_entropy", with_holes(rows(3001)), label_smoothing=0.1)),
    ]
    for way in trial.ways:
        for call in calls if way == "eager" else calls[:2]:
            trial.verify_call(replace(call, way=way))


@check("value_and_grad.losses", "The value, and the gradient of its sum, each within its bound.")
def value_and_grad(trial: Trial) -> None:
    x, mask = hidden_junk()
    calls = [
        loss("cross_entropy", rows(), ignoring=True, **every_option(reduction="mean")),
        call_for("kl_divergence", x, mask=mask, temperature=0.7, learned=("other",)),
        call_for("cross_entropy", special_rows()),
        call_for("cross_entropy", rows().T, 0, soft=True, learned=("target",)),
        loss("cross_entropy", with_holes(rows(20_011)[:4]), label_smoothing=0.1, reduction="sum"),
        call_for("entropy", special_rows()),
        call_for("logsumexp", rows(), weights=signed_weights(rows())),
        call_for("log_softmax", normal((3, 4, 5)), (0, 2)),
        call_for("cross_entropy", normal((1, 1), "float16")),
    ]
    for call in trial.sample(calls, 3):
        trial.verify_call(replace(call, together=True))


@check("errors.loss_options", "A bad reduction, smoothing or weight is refused by name.")
def errors(trial: Trial) -> None:
    trial.needs_contract("the contract's errors")
    wrong: dict[str, list[Any]] = {
        "reduction": ["avg", None, True],
        "label_smoothing": [-0.1, 1.5, np.nan],
        "weight": [np.ones(shape, np.float32) for shape in [(LENGTH + 1,), (1, LENGTH), (1,), ()]],
    }
    for function, (name, values) in itertools.product(LOSSES, wrong.items()):
        call = call_for(function, rows(), label_smoothing=0.5)
        with trial.case():
            trial.execute(call)  # A call that has been seen must not let a bad one through.
        for value in values:
            refuses(trial, changed(call, **{name: value}), ValueError, saying=[name])
    refuses(trial, changed(call, label_smoothing="0.1"), TypeError, saying=["label_smoothing"])
    refuses(trial, changed(call, reduction="sum"), ValueError, saying=["grad"])
    for function in SUMS:
        call = call_for(function, rows(), weights=np.ones((2, 1, LENGTH), np.float32))
        refuses(trial, call, ValueError, saying=["weights"])
    call = call_for("kl_divergence", rows())
    refuses(trial, changed(call, other=rows()[0]), ValueError, saying=["other"])
