"""Each function behind other arithmetic, inside its library's optimizing compiler.

A compiler may compute a function's input several times, rounded differently, and join its last
step to the function's first. Ready-made arrays never show what that does.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from ..backends import Arithmetic
from ..oracle.expected import Expected
from ..oracle.formats import FORMATS, Array
from ..trials.call import Call
from ..trials.trial import Trial, expected_gradients
from ._inputs import FORWARDS, LENGTH, call_for, changed, cotangent, normal
from ._registry import check

Producer: TypeAlias = Callable[[Arithmetic, Any], Any]
"""Makes logits from a matrix, each row from its own."""

_BIAS, _WEIGHTS = normal((LENGTH,)), normal((LENGTH, LENGTH), spread=0.3)
PRODUCERS: dict[str, Producer] = {
    "scale": lambda ops, x: x * 0.3,
    "large scale": lambda ops, x: x * 3e13,
    "quotient": lambda ops, x: x / 0.7,
    "soft cap": lambda ops, x: 30 * ops.tanh(x / 30),
    "bias": lambda ops, x: x * 0.3 + ops.constant(_BIAS, x),
    "cast from bfloat16": lambda ops, x: ops.through_bfloat16(x) * 0.3,
    "matmul": lambda ops, x: x @ ops.constant(_WEIGHTS, x) * 0.3,
}
_ON_HOST = Arithmetic(np.tanh, lambda values, like: values.astype(like.dtype), lambda x: x)
# Rows of huge logits are one-hot, so their rounding moves no result by more than this many bounds.
_MOST_SLACK = 1e4


def inputs(dtype: str = "float32", seed: int = 0) -> Array:
    """Exact in bfloat16, with no tie for a maximum. The last rows are saturated."""
    x: Array = np.round(normal((16, LENGTH), dtype, seed=seed) * 8) / 8
    x[np.arange(16), x.argmax(1)] = np.arange(16, 32)
    x[-4:, 3] = 100
    return x


def verify_program(trial: Trial, call: Call, producers: dict[str, Producer]) -> None:
    """Compile one program that makes `call` behind each producer. Judge values and gradients."""
    trial.require_way("optimized")
    x, backend = call.arguments["x"], trial.backend
    call = replace(call, way="optimized", cotangent=cotangent(call.function, x, call.axis))
    found: list[tuple[Array, Array]] = []
    with trial.case(), trial.column.prepared(call) as arguments:
        apply, ops = call.applier(trial.subject.functions[call.function]), backend.arithmetic

        def program(*copies: Any) -> tuple[Any, ...]:
            pairs = zip(producers.values(), copies, strict=True)
            return tuple(apply({**arguments, "x": produce(ops, x)}) for produce, x in pairs)

        copies = [backend.from_numpy(x) for _ in producers]
        grads = (backend.from_numpy(call.cotangent),) * len(producers)
        for pair in zip(*backend.vjp(program, copies, grads, call.way), strict=True):
            found.append((backend.to_numpy(pair[0]), backend.to_numpy(pair[1])))
    for (name, produce), (result, gradient) in zip(producers.items(), found, strict=False):
        with trial.case():
            _judge(trial, call, name, produce, result, gradient)


def _judge(
    trial: Trial, call: Call, name: str, produce: Producer, result: Array, gradient: Array
) -> None:
    x = call.arguments["x"]
    u, logits = FORMATS[x.dtype.name].eps, produce(_ON_HOST, x.astype(np.float64))
    # How far the compiler's logits may lie from these, by rounding alone.
    noise = 4 * np.abs(produce(_ON_HOST, x) - logits).max() + 4 * u * np.abs(logits).max()
    # Every bound allows each exponential some roundings, and this noise acts as they do.
    slack = min(1 + noise / u, _MOST_SLACK)
    direct = changed(call, x=logits.astype(x.dtype))
    value = trial.expected(direct)
    trial.hold(call, result, replace(value, bound=value.bound * slack), f"behind a {name}")

    to_logits = expected_gradients(direct, result)["x"]
    to_logits = replace(to_logits, bound=to_logits.bound * slack)
    rounding = FORMATS["bfloat16"].eps if "bfloat16" in name else slack * u
    to_x = _pulled_back(to_logits, _jacobian(produce, x), rounding)
    trial.hold(call, gradient, to_x, f"gradient behind a {name}")


def _jacobian(produce: Producer, x: Array) -> Array:
    """[row, entry of x, logit], by complex steps, which take no difference."""
    step = 1e-30
    moved = [produce(_ON_HOST, x + 1j * step * unit) for unit in np.eye(x.shape[1])]
    return np.asarray(np.stack(moved, axis=1).imag / step)


def _pulled_back(gradient: Expected, jacobian: Array, rounding: float) -> Expected:
    """The program's own slopes may be off by `rounding` times the steepest, as 1 - tanh^2 is."""

    def product(matrices: Array, rows: Array) -> Array:
        return np.asarray(np.einsum("rij,rj->ri", matrices, rows))

    slope_errors = rounding * np.abs(jacobian).max() * (jacobian != 0)
    bound = product(np.abs(jacobian), gradient.bound) + FORMATS[gradient.dtype].tiny
    bound += product(slope_errors, np.abs(gradient.value))
    value = product(jacobian, gradient.value)
    return replace(gradient, value=value, bound=bound, residual=np.zeros_like(value))


def _check(function: str, trial: Trial, *, soft: bool = False) -> None:
    verify_program(trial, call_for(function, inputs(), soft=soft), PRODUCERS)


_REASON = "Values and gradients stay right behind other arithmetic, under XLA or Inductor."
for _function in *FORWARDS, "entropy":
    check(f"programs.{_function}", _REASON)(functools.partial(_check, _function))
check("programs.probabilities", _REASON)(functools.partial(_check, "cross_entropy", soft=True))
