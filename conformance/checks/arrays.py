"""The arrays themselves: library, device, type, layout and ownership.

Every call in every check is also tested for its result's library, device, type and shape, and for
unchanged inputs.
"""

from __future__ import annotations

import numpy as np

from ..backends import Strided
from ..oracle.formats import numpy_dtype
from ..trials.call import Call
from ..trials.column import same_bits
from ..trials.record import NotRun
from ..trials.trial import Trial
from ._inputs import (
    DISTRIBUTIONS,
    FAMILY,
    FLOATS,
    FORWARDS,
    LENGTH,
    call_for,
    calls_for,
    generator,
    normal,
    rows,
    special_rows,
    with_holes,
)
from ._registry import check
from .options import hidden_junk

# What not every softmax owes its users.
_UNUSUAL = ("byte-swapped", "unaligned", "empty-chunks", "other-device", "variable")


@check("arrays.result", "The result has the library, device, type and shape of x.", "core")
def result(trial: Trial) -> None:
    for dtype in FLOATS:
        with trial.case():
            y = trial.execute(call := Call.of("softmax", x := rows(LENGTH, dtype), axis=-1)).result
            fault = f"the result is {y.dtype}{list(y.shape)}"
            trial.require((y.dtype, y.shape) == (x.dtype, x.shape), fault, call)


@check("arrays.inputs_unchanged", "Working in place destroys the caller's logits.", "core")
def inputs_unchanged(trial: Trial) -> None:
    for dtype in FLOATS:
        with trial.case():
            trial.result("softmax", with_holes(rows(LENGTH, dtype)), axis=-1)


@check("arrays.fresh_results", "A result shares no memory or state with another call.", "core")
def fresh_results(trial: Trial) -> None:
    backend, first, second = trial.backend, rows(), rows()[::-1].copy()
    call, next_call = (Call.of("softmax", x, axis=-1, x64=True) for x in (first, second))
    with trial.case(), trial.column.prepared(call) as arguments:
        kept = trial.column.invoke(call, arguments)
        if backend.mutable:
            arguments["x"][...] = backend.from_numpy(second)  # The same array, with new values.
        else:
            arguments["x"] = backend.from_numpy(second)
        later = trial.column.invoke(call, arguments)
        trial.hold(call, backend.to_numpy(kept), trial.expected(call), "after another call")
        trial.hold(call, backend.to_numpy(later), trial.expected(next_call), "on new values")


def _verify_layouts(trial: Trial, layouts: list[str], dtype: str) -> None:
    if not layouts:
        raise NotRun(f"{trial.backend.name} has no such layouts")
    for layout in layouts:
        for x, axes in [
            (normal((18, 19, 20)), (0, 1, 2)),
            (normal((19, 19), dtype), (0, -1)),
            (normal((LENGTH,)), (0,)),
        ]:
            values = np.broadcast_to(x[0], x.shape) if layout == "broadcast" else x
            for axis in trial.sample(axes, 1):
                trial.verify("softmax", values, axis=axis, layout=layout)


@check("arrays.layouts", "Transposed, sliced and broadcast views hold the same slices.", "core")
def layouts(trial: Trial) -> None:
    _verify_layouts(
        trial, [name for name in trial.backend.layouts if name not in _UNUSUAL], "float32"
    )


@check("arrays.unusual_layouts", "Any byte order, alignment, chunking or device is served.")
def unusual_layouts(trial: Trial) -> None:
    _verify_layouts(trial, [name for name in trial.backend.layouts if name in _UNUSUAL], "float64")


@check("arrays.mixed_layouts", "The arrays of one call need not share a layout.")
def mixed_layouts(trial: Trial) -> None:
    usable = [name for name in trial.backend.layouts if name not in ("broadcast", "other-device")]
    x, mask = hidden_junk()
    calls = [*calls_for(FAMILY, rows()), *calls_for(DISTRIBUTIONS, x, mask=mask)]
    for turn, call in enumerate(calls):
        layout = {name: usable[(turn + 2 * k) % len(usable)] for k, name in enumerate(call.arrays)}
        trial.verify_call(Call(call.function, call.arguments, layout))
    if "broadcast" in trial.backend.layouts:  # As the gradient of a sum arrives.
        y = call_for("softmax_backward", rows()).arguments["y"]
        grad = np.broadcast_to(normal((LENGTH,)), y.shape)
        trial.verify("softmax_backward", grad, y, axis=-1, layout={"grad": "broadcast"})


@check("arrays.memory_order", "A transposed or channels-last x gives a result in that order.")
def memory_order(trial: Trial) -> None:
    backend = trial.backend
    if not isinstance(backend, Strided):
        raise NotRun(f"{backend.name} has no memory order")
    for layout in "contiguous", "transposed", "channels-last":
        for function in "softmax", "log_softmax", "softmax_backward", "logsumexp_backward":
            for axis in 1, 2:
                call = call_for(function, normal((18, 19, 20)), axis, layout=layout)
                with trial.case(), trial.column.prepared(call) as arguments:
                    given = backend.strides(arguments[call.main])
                    made = backend.strides(trial.column.invoke(call, arguments))
                    trial.require(made == given, f"the strides are {made}, not {given}")


@check("arrays.repeatable", "The same call gives the same bits.")
def repeatable(trial: Trial) -> None:
    for call in *calls_for(FAMILY, rows()), call_for("softmax", normal((3, 70_001))):
        with trial.case():
            first, second = (trial.execute(call).result for _ in range(2))
            trial.require(same_bits(first, second), "two calls gave different bits", call)


def _halves(trial: Trial, name: str) -> None:
    if name not in trial.backend.float_types:
        raise NotRun(
            f"{name} needs ml_dtypes" if trial.backend.name != "strict" else f"strict has no {name}"
        )
    dtype = numpy_dtype(name)
    for function in trial.sample(FAMILY if name == "float16" else FAMILY[::-1], 2):
        for x in rows(), special_rows():
            trial.verify_call(call_for(function, x.astype(dtype)))
    trial.verify("softmax", rows(5003).T.astype(dtype), axis=0)
    trial.verify(
        "softmax_jacobian", call_for("softmax_backward", rows().astype(dtype)).arguments["y"]
    )


@check("types.float16", "Halves are computed in float32 and rounded once.")
def float16(trial: Trial) -> None:
    _halves(trial, "float16")


@check("types.bfloat16", "A sum kept in bfloat16 stops growing at 256.")
def bfloat16(trial: Trial) -> None:
    _halves(trial, "bfloat16")


@check("types.integers", "Integers and bools give the default float, from exact differences.")
def integers(trial: Trial) -> None:
    for dtype in trial.sample(["int64", "int8", "uint8", "int32", "int16"], 2):
        info, steps = np.iinfo(dtype), generator(LENGTH).integers(0, 9, LENGTH, dtype=dtype)
        extremes = np.where(steps > 4, info.max - steps, info.min + steps)
        x = np.stack([steps, info.max - steps, info.min + steps, extremes])
        for function in trial.sample(FORWARDS[:3], 2):
            trial.verify(function, x, axis=-1)
    trial.verify("cross_entropy", x, np.array([0, 1, 2, 3], np.int32), axis=-1)
    trial.verify("softmax", x, axis=-1, mask=x < x.max(axis=1, keepdims=True))
    trial.verify("softmax", x % 2 == 0, axis=-1)


@check("types.python", "Lists, tuples and numbers become NumPy arrays.")
def python(trial: Trial) -> None:
    if trial.backend.name != "numpy":
        raise NotRun("lists become NumPy arrays")
    for x in rows().tolist(), tuple(range(LENGTH)), 2.5:
        with (
            trial.case(),
            trial.column.prepared(call := Call.of("softmax", x, axis=-1)) as arguments,
        ):
            y = trial.column.invoke(call, arguments)
            trial.require(trial.backend.owns(y), f"the result is a {type(y).__name__}")
            trial.hold(call, y, trial.expected(call))
