"""Each function and option on input that any sound implementation gets right.

No slice is saturated, wholly masked or special. So a failure here is a wrong meaning, such as an
inverted mask, and no matter of convention.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from .. import oracle
from ..subjects import DEFAULT, PORTABLE
from ..trials.call import Call
from ..trials.trial import Trial
from ._inputs import FAMILY, WITH_MASK, WITH_TEMPERATURE, call_for, changed, generator, normal
from ._registry import check

_SIZE = 19  # Square, so that only the values show a wrong axis.


def _call(function: str, axis: int = -1, **options: Any) -> Call:
    call = call_for(function, normal((_SIZE, _SIZE), spread=1.0), axis, **options)
    if "target" in call.arguments:  # On the diagonal, which no mask hides, but for an ignored one.
        labels = np.arange(_SIZE)
        labels[1] = options.get("ignore_index", 1)
        call = changed(call, target=labels)
    if "other" in call.arguments:
        call = changed(call, other=normal((_SIZE, _SIZE), spread=1.0, seed=1))
    if "grad" in call.arguments and "reduction" in options:
        call = changed(call, grad=np.asarray(1.5, np.float32))
    return call


def _with_options() -> Iterator[Call]:
    mask = (generator(_SIZE).random((_SIZE, _SIZE)) < 0.7) | np.eye(_SIZE, dtype=bool)
    weights = generator(_SIZE, 1).uniform(0.5, 2, (_SIZE, _SIZE)).astype(np.float32)
    yield from (_call(function, mask=mask) for function in WITH_MASK)
    yield from (_call(function, temperature=2.5) for function in WITH_TEMPERATURE)
    yield from (_call(f, keepdims=True) for f in ("logsumexp", "entropy", "kl_divergence"))
    yield from (_call(f, weights=weights) for f in ("logsumexp", "logsumexp_backward"))
    yield _call("logsumexp", weights=-weights, return_sign=True)
    of_losses: list[dict[str, Any]] = [
        {},
        {"weight": weights[0]},
        {"ignore_index": -100},
        {"label_smoothing": 0.1},
    ]
    for function in "cross_entropy", "cross_entropy_backward":
        yield _call(function, reduction="sum")
        for options in of_losses:
            yield _call(function, **options)
            yield _call(function, reduction="mean", **options)


def _verify(trial: Trial, calls: list[Call]) -> None:
    # unisoftmax would compile a kernel for each, and `full` asks far more of those kernels.
    for call in calls[:1] if trial.subject.name in (DEFAULT, PORTABLE) else calls:
        trial.verify_call(call)


@check("ordinary.functions", "Each function that is offered means what its name says.", "core")
def functions(trial: Trial) -> None:
    calls = [_call(function, axis) for axis in (-1, 0) for function in FAMILY]
    y = oracle.softmax(normal((3, _SIZE), spread=1.0)).value.astype(np.float32)
    _verify(trial, [*calls, Call.of("softmax_jacobian", y)])


@check("ordinary.options", "So does each option: a mask's True keeps, and T divides.", "core")
def options(trial: Trial) -> None:
    _verify(trial, list(_with_options()))
