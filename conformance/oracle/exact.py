"""The textbook definitions in mpmath, for one short slice of finite numbers.

They use no numerical trick, only precision, so they can judge the wide oracle as well as a subject.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import mpmath  # type: ignore[import-untyped, unused-ignore]
import numpy as np

from .expected import Expected

Numbers: TypeAlias = Sequence[Any]

_mp = mpmath.mp.clone()
_mp.prec = 1200  # Enough to add the smallest float64 to 1 and keep its digits.


def softmax(x: Numbers, temperature: float = 1.0) -> Numbers:
    weights = [_mp.exp(entry / temperature) for entry in _exactly(x)]
    total = _mp.fsum(weights)
    return [weight / total for weight in weights]


def log_softmax(x: Numbers, temperature: float = 1.0) -> Numbers:
    return [_mp.log(y) for y in softmax(x, temperature)]


def logsumexp(x: Numbers) -> Numbers:
    return [_mp.log(_mp.fsum(_mp.exp(entry) for entry in _exactly(x)))]


def cross_entropy(x: Numbers, target: Numbers) -> Numbers:
    return [-_mp.fdot(_exactly(target), log_softmax(x))]


def weighted_logsumexp(x: Numbers, weights: Numbers) -> Numbers:
    return [_mp.log(abs(_mp.fdot(_exactly(weights), map(_mp.exp, _exactly(x)))))]


def entropy(x: Numbers, temperature: float = 1.0) -> Numbers:
    return [-_mp.fdot(softmax(x, temperature), log_softmax(x, temperature))]


def entropy_gradient(x: Numbers) -> Numbers:
    (value,) = entropy(x)
    return [-p * (_mp.log(p) + value) for p in softmax(x)]


def kl_divergence(x: Numbers, other: Numbers, temperature: float = 1.0) -> Numbers:
    pairs = zip(softmax(x, temperature), softmax(other, temperature), strict=True)
    return [_mp.fsum(p * _mp.log(p / q) for p, q in pairs)]


def kl_divergence_gradients(x: Numbers, other: Numbers) -> dict[str, Numbers]:
    (value,), pairs = kl_divergence(x, other), list(zip(softmax(x), softmax(other), strict=True))
    return {
        "x": [p * (_mp.log(p / q) - value) for p, q in pairs],
        "other": [q - p for p, q in pairs],
    }


def softmax_backward(grad: Numbers, y: Numbers, temperature: float = 1.0) -> Numbers:
    pairs = list(zip(_exactly(grad), _exactly(y), strict=True))
    return [yi * _mp.fsum(yj * (gi - gj) for gj, yj in pairs) / temperature for gi, yi in pairs]


def log_softmax_backward(grad: Numbers, y: Numbers, temperature: float = 1.0) -> Numbers:
    g = _exactly(grad)
    pairs = zip(g, _exactly(y), strict=True)
    return [(gi - _mp.exp(yi) * _mp.fsum(g)) / temperature for gi, yi in pairs]


def logsumexp_backward(grad: Any, x: Numbers) -> Numbers:
    return [float(grad) * y for y in softmax(x)]


def cross_entropy_backward(grad: Any, x: Numbers, target: Numbers) -> Numbers:
    t = _exactly(target)
    return [float(grad) * (y * _mp.fsum(t) - ti) for y, ti in zip(softmax(x), t, strict=True)]


def softmax_jacobian(y: Numbers) -> Numbers:
    units = np.eye(len(y)).tolist()
    return [entry for unit in units for entry in softmax_backward(unit, y)]


def with_values(expected: Expected, values: Numbers) -> Expected:
    """`expected` with its bounds kept and its values replaced by these."""
    rounded = np.reshape([float(value) for value in values], expected.value.shape)
    lost = np.reshape([float(value - float(value)) for value in values], expected.value.shape)
    return replace(expected, value=rounded, residual=lost)


def _exactly(numbers: Iterable[Any]) -> list[Any]:
    return [_mp.mpf(int(n) if isinstance(n, int | np.integer) else float(n)) for n in numbers]
