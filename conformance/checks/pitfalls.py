"""Inputs that well-known libraries get wrong.

Each stands for a kind of fault. So it runs under every transformation that the back end has, and
has variants in other types and shapes.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from ..oracle.formats import Array, numpy_dtype
from ..subjects import DEFAULT
from ..trials.call import Call
from ..trials.column import same_bits
from ..trials.record import NotRun
from ..trials.trial import Trial
from ._inputs import DISTRIBUTIONS, FAMILY, LENGTH, PATTERNS, call_for, changed, normal
from ._registry import check
from .errors import refuses

Calls: TypeAlias = Callable[[], Iterator[Call]]

PITFALLS: dict[str, Calls] = {}
HUGE_ROWS = 2**22 + 1  # Of 1,024 entries: 8 GiB of float16.
inf = np.inf


def pitfall(name: str, reason: str) -> Callable[[Calls], Calls]:
    def register(calls: Calls) -> Calls:
        PITFALLS[name] = calls
        check(f"pitfalls.{name}", reason)(functools.partial(_verify, calls))
        return calls

    return register


def _verify(calls: Calls, trial: Trial) -> None:
    for call in calls():
        # Where every call is compiled anyway, only gradients and constants change under jit.
        sensitive = call.cotangent is not None or "temperature" in call.arguments
        plain = call.function.endswith("_backward") or (
            trial.backend.costly_shapes and not sensitive
        )
        for way in ["eager"] if plain else trial.ways:
            trial.verify_call(replace(call, way=way))
        for variant in itertools.islice(_variants(call), 1 if trial.backend.costly_shapes else 2):
            trial.verify_call(variant)


def _variants(call: Call) -> Iterator[Call]:
    """A short vector again, among `-inf` in longer rows and columns, where other loops run."""
    x = call.arguments[call.main]
    if x.ndim != 1 or len(x) > 3 or x.dtype.name != "float32":
        return

    def spread(array: Array, filler: Any) -> Array:
        if not array.ndim:
            return np.full(len(PATTERNS), array)
        wide = np.full((len(PATTERNS), LENGTH), filler, array.dtype)
        for k, row in enumerate(wide):
            row[(3 * k + 17 * np.arange(len(array))) % LENGTH] = array
        return wide

    dead = 0 if call.function == "softmax_backward" else -inf
    arrays = {
        key: spread(array, dead if key == call.main else 1) for key, array in call.arrays.items()
    }
    grad = None if call.cotangent is None else spread(call.cotangent, 1)
    yield replace(changed(call, **arrays), cotangent=grad)
    columns = {key: array.T for key, array in arrays.items()}
    yield replace(changed(call, **columns, axis=0), cotangent=None if grad is None else grad.T)


def _single(*values: float) -> Array:
    return np.array(values, np.float32)


def _with_backward(function: str, x: Array, grad: Array) -> Iterator[Call]:
    """The gradient by autodiff, and by the explicit backward."""
    yield Call.of(function, x, axis=-1, cotangent=grad)
    yield changed(call_for(f"{function}_backward", x), grad=grad)


def _long_tail(length: int) -> Array:
    return _single(0, -17).repeat([1, length - 1])


@pitfall("log_near_zero", "log_softmax([0, -30]) starts with -9.4e-14, not 0.")
def log_near_zero() -> Iterator[Call]:
    yield Call.of("log_softmax", _single(0, -30), axis=-1)
    yield Call.of("cross_entropy", _single(0, -30)[None], np.array([0], np.int32), axis=-1)


@pitfall("logsumexp_near_zero", "logsumexp([0, -40]) is 4.2e-18, not 0.")
def logsumexp_near_zero() -> Iterator[Call]:
    yield Call.of("logsumexp", np.array([0.0, -40.0]), axis=-1)


@pitfall("saturated_gradient", "At [30, 0] the top entry's gradient is 9.4e-14, not 0.")
def saturated_gradient() -> Iterator[Call]:
    for function in DISTRIBUTIONS:
        yield from _with_backward(function, _single(30, 0), _single(1, 0))


@pitfall("large_tie", "log_softmax([1e8, 1e8]) is -log 2, which x - logsumexp(x) rounds away.")
def large_tie() -> Iterator[Call]:
    yield Call.of("log_softmax", _single(1e8, 1e8), axis=-1)


@pitfall("large_tie_gradient", "The gradient of logsumexp([3e8] * 3) is 1/3 each, not 1.")
def large_tie_gradient() -> Iterator[Call]:
    yield from _with_backward("logsumexp", _single(3e8, 3e8, 3e8), _single(1).reshape(()))


@pitfall("dead_slice_gradient", "The gradient of logsumexp([-inf, -inf]) is 0, not NaN.")
def dead_slice_gradient() -> Iterator[Call]:
    yield from _with_backward("logsumexp", _single(-inf, -inf), _single(1).reshape(()))


@pitfall(
    "entropy_gradient", "Entropy sends an infinite grad to a masked entry, where it is ignored."
)
def entropy_gradient() -> Iterator[Call]:
    x = _single(0, 1, -inf)
    yield from _with_backward("softmax", x, np.logaddexp(x[0], x[1]) - x - 1)  # -(log y + 1)


@pitfall("long_column", "A million small terms down a column sum to 1, not 1.04.")
def long_column() -> Iterator[Call]:
    yield Call.of("softmax", _long_tail(10**6).repeat(2).reshape(-1, 2), axis=0)


@pitfall("long_row", "A vocabulary's small terms sum to 1, not 1.0004.")
def long_row() -> Iterator[Call]:
    yield Call.of("softmax", _long_tail(151_936), axis=-1)


@pitfall("float16_sum", "70,000 ones overflow a float16 sum.")
def float16_sum() -> Iterator[Call]:
    for function in DISTRIBUTIONS:
        yield Call.of(function, np.zeros(70_000, np.float16), axis=-1)


@pitfall("bfloat16_sum", "4,096 bfloat16 zeros sum to 1, not 16.")
def bfloat16_sum() -> Iterator[Call]:
    try:
        yield Call.of("softmax", np.zeros(4096, numpy_dtype("bfloat16")), axis=-1)
    except ImportError as error:
        raise NotRun("bfloat16 needs ml_dtypes") from error


@pitfall("unsigned", "uint8 differences wrap round.")
def unsigned() -> Iterator[Call]:
    yield Call.of("softmax", np.array([1, 2, 3], np.uint8), axis=-1)


@pitfall("integer_extremes", "int8 differences overflow, and int64 values collapse as floats.")
def integer_extremes() -> Iterator[Call]:
    yield Call.of("softmax", np.array([-100, 100], np.int8), axis=-1)
    yield Call.of("softmax", np.array([2**60, 2**60 + 1], np.int64), axis=-1)


@pitfall("tiny_temperature", "Scaling before shifting overflows.")
def tiny_temperature() -> Iterator[Call]:
    yield Call.of("softmax", np.array([8, 7], np.float16), axis=-1, temperature=1e-4)
    yield Call.of("softmax", _single(1000.3, 999, 5), axis=-1, temperature=3e-8)


@pitfall("finite_mask", "A mask is not -1e9: a kept entry may lie below that.")
def finite_mask() -> Iterator[Call]:
    yield Call.of("softmax", _single(-2e9, 0), axis=-1, mask=np.array([True, False]))


@pitfall("two_axes", "zeros((2, 3, 5)) over axes (0, 2) is 0.1, not 0.5.")
def two_axes() -> Iterator[Call]:
    yield Call.of("softmax", np.zeros((2, 3, 5), np.float32), axis=(0, 2))


@pitfall("empty_slices", "Slices of length 0 have an empty softmax, and a logsumexp of -inf.")
def empty_slices() -> Iterator[Call]:
    for function in "softmax", "logsumexp":
        yield Call.of(function, np.zeros((2, 0), np.float32), axis=-1)


@check("pitfalls.enlarging_mask", "A mask of shape (2, 3) on an x of shape (3,) is an error.")
def enlarging_mask(trial: Trial) -> None:
    call = Call.of("softmax", _single(1, 2, 3), axis=-1, mask=np.ones((2, 3), bool))
    refuses(trial, call, ValueError)


@check("pitfalls.big_endian", "A kernel cached for a shape misreads the other byte order.")
def big_endian(trial: Trial) -> None:
    if "byte-swapped" not in trial.backend.layouts:
        raise NotRun(f"{trial.backend.name} has one byte order")
    for call in (
        Call.of("softmax", _single(1, 2, 3), axis=-1),
        *(call_for(name, normal((len(PATTERNS), LENGTH))) for name in FAMILY),
    ):
        for layout in "contiguous", "byte-swapped":
            trial.verify_call(replace(call, layout=layout))


@check("pitfalls.batch_bits", "A row has the same bits alone and in a batch, on 1 or 2 threads.")
def batch_bits(trial: Trial) -> None:
    if trial.subject.explain and not (trial.backend.mutable and trial.subject.name == DEFAULT):
        raise NotRun("it is promised only for whole rows on the fused paths")
    # Multiples of 8, as the GPU promises, and enough entries to share among threads.
    for count, length in (5003, 8), (515, 1000), (9, 70_000):
        x = normal((count, length))
        for function in DISTRIBUTIONS:
            with trial.case():
                call = Call.of(function, x, axis=-1)
                with trial.backend.threads(1):
                    batch = trial.execute(call)
                if batch.fused is False:
                    raise NotRun("no kernel was generated")
                for part in np.s_[:1], np.s_[-1:], np.s_[1:4], np.s_[:]:
                    with trial.backend.threads(2):
                        again = trial.result(function, x[part], axis=-1)
                    fault = f"the rows in {range(count)[part]} have other bits alone on 2 threads"
                    trial.require(same_bits(again, batch.result[part]), fault, call)


@check("pitfalls.gpu_shapes", "GPU kernels have failed on odd float64 rows, offsets and long rows.")
def gpu_shapes(trial: Trial) -> None:
    layout = "offset" if "offset" in trial.backend.layouts else "contiguous"
    for x in normal((5, 515), "float64"), normal((5, 1024)), normal((2, 65_544)):
        trial.verify("softmax", x, axis=-1, layout=layout)
    # More rows than a launch grid's second and third dimensions hold.
    trial.verify("softmax", normal((2**16 + 1, 17)), axis=-1)


@check("pitfalls.gpu_offsets", "Past 2^32 entries, an offset in 32 bits wraps round.")
def gpu_offsets(trial: Trial) -> None:
    backend = trial.backend
    if not backend.on_gpu:
        raise NotRun("it needs a GPU with 16 GiB free")
    scales = backend.from_numpy(normal((HUGE_ROWS, 1), "float16", 1.0))
    call = Call.of("softmax", normal((1, 1024), "float16", 1.0), axis=-1)
    with trial.case(), trial.column.prepared(call) as arguments:
        try:
            x = scales * arguments["x"]  # Made on the device, as the host may have no room.
            y = trial.column.invoke(call, {**arguments, "x": x})
        except Exception as error:
            if type(error).__name__ == "OutOfMemoryError":  # PyTorch and CuPy each have their own.
                raise NotRun("it needs a GPU with 16 GiB free") from error
            raise
        for start in 0, HUGE_ROWS // 2 - 1, HUGE_ROWS - 3:
            logits, result = (backend.to_numpy(array[start : start + 3]) for array in (x, y))
            expected = trial.expected(changed(call, x=logits))
            trial.hold(call, result, expected, f"from row {start} of {HUGE_ROWS}")
