"""Entropy and the divergence, where the usual formulas give NaN or noise."""

from __future__ import annotations

import numpy as np

from ..trials.call import Call
from ..trials.record import Failure
from ..trials.trial import Trial
from ._inputs import FLOATS, LENGTH, MEASURES, call_for, normal, rows, special_rows, with_holes
from ._registry import check
from .gradients import differentiated
from .options import hidden_junk, row_temperatures


@check("entropy.saturated", "The entropy of [30, 0] is 2.9e-12, to full precision.")
def saturated(trial: Trial) -> None:
    trial.verify("entropy", np.array([[30, 0], [0, -60], [1e4, 1e4 - 20]], "f"), axis=-1)


@check("kl_divergence.close", "Between logits 1e-3 apart it is right to 0.1%, also after a shift.")
def close(trial: Trial) -> None:
    for length in trial.sample([1000, 2, 10, 32_000], 2):
        x = normal((8, length))
        other = x + normal(x.shape, spread=1e-3, seed=1)
        call = Call.of("kl_divergence", x, other, axis=-1)
        trial.verify_call(call)
        trial.verify("kl_divergence", x, other + np.float32(100), axis=-1)
        with trial.case():
            error = np.abs(trial.execute(call).result / trial.expected(call).value - 1).max()
            trial.within(float(error) / 1e-3, Failure(f"it is off by {error:.2%}", call))


@check("kl_divergence.equal", "It is exactly 0 for equal logits, and never below 0.")
def equal(trial: Trial) -> None:
    for dtype in trial.sample(FLOATS, 1):
        x = np.concatenate([rows(LENGTH, dtype), with_holes(rows(LENGTH, dtype))])
        for other in x, np.nextafter(x, np.round(x)):
            with trial.case():
                found = trial.execute(call := Call.of("kl_divergence", x, other, axis=-1)).result
                is_right = found == 0 if other is x else found >= 0
                trial.require(is_right.all(), f"it gave {found[~is_right][:1]}", call)


@check("kl_divergence.support", "It is inf where only other is -inf, however small p is there.")
def support(trial: Trial) -> None:
    whole, holed = rows(), with_holes(rows())
    for x, other in (
        (whole, holed),
        (holed, whole),
        (special_rows(), whole),
        (whole, special_rows()),
    ):
        trial.verify("kl_divergence", x, other, axis=-1)
    trial.verify("kl_divergence", whole, whole[::-1].copy(), axis=-1)


@check("gradients.measures", "Autodiff of entropy and the divergence keeps the small entries.")
def gradients(trial: Trial) -> None:
    trial.require_way("eager")
    x, mask = hidden_junk()
    every = np.concatenate([rows(), special_rows()])
    for way in trial.ways:
        for function, learned in zip(MEASURES, [(), ("other",)], strict=True):
            trial.verify_call(differentiated(call_for(function, every, way=way), *learned))
    call = call_for("entropy", x, mask=mask, temperature=row_temperatures())
    trial.verify_call(differentiated(call, "temperature"))
    call = Call.of("kl_divergence", rows(3001), with_holes(rows(3001))[::-1].copy(), axis=-1)
    trial.verify_call(differentiated(call, "other"))
    call = call_for("kl_divergence", rows(3001), temperature=0.7)
    trial.verify_call(differentiated(call, "other"))
