"""mask, temperature, dtype and out."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..backends import Strided
from ..backends.layouts import PLACEMENTS, Placement
from ..oracle.formats import Array
from ..trials.call import Call
from ..trials.column import same_bits
from ..trials.record import NotRun
from ..trials.trial import Trial
from ._inputs import (
    DISTRIBUTIONS,
    FAMILY,
    LENGTH,
    PATTERNS,
    WITH_MASK,
    WITH_OUT,
    WITH_TEMPERATURE,
    call_for,
    calls_for,
    changed,
    generator,
    normal,
    rows,
    with_holes,
)
from ._registry import check


def hidden_junk() -> tuple[Array, Array]:
    """Logits with the worst values behind their mask, and one slice that is all masked."""
    mask = with_holes(rows()) > -np.inf
    mask[4] = False
    junk = np.resize(np.array([np.nan, np.inf, 3e38, -np.inf, 0], np.float32), mask.shape)
    return np.where(mask, rows(), junk), mask


def row_temperatures() -> Array:
    return np.geomspace(0.05, 20, len(PATTERNS), dtype=np.float32)[:, None]


@check("mask.values", "False is -inf, whatever x holds there.")
def mask_values(trial: Trial) -> None:
    x, mask = hidden_junk()
    calls = [*calls_for(WITH_MASK, x, mask=mask), Call.of("softmax", x.T, axis=0, mask=mask.T)]
    for call in trial.sample(calls, 3):
        trial.verify_call(call)
    trial.verify(
        "softmax", normal((3, 70_001)), axis=-1, mask=with_holes(normal((3, 70_001))) > -np.inf
    )


@check("mask.broadcast", "A mask broadcasts along any axes, the softmax's own too.")
def mask_broadcast(trial: Trial) -> None:
    x = normal((3, 2, 19, 19))
    shapes = [(3, 1, 1, 19), (19, 19), (19, 1), (), (19,), (3, 1, 19, 19), (2, 1, 1)]
    for shape in trial.sample(shapes, 3):
        mask = np.asarray(generator(*shape).random(shape) < 0.6)
        for axis in trial.sample((-1, 2), 1):
            trial.verify("softmax", x, axis=axis, mask=mask)


@check("mask.masked_array", "A NumPy masked array's own mask counts, and its result is one too.")
def masked_array(trial: Trial) -> None:
    if trial.backend.name != "numpy":
        raise NotRun("masked arrays are NumPy's")
    x, mask = hidden_junk()
    second = generator(LENGTH).random(LENGTH) < 0.8
    for function in *DISTRIBUTIONS, "logsumexp":
        for extra in {}, {"mask": second}:
            call = Call.of(function, x, axis=-1, **extra)
            with trial.case(), trial.column.prepared(call) as arguments:
                result = trial.column.invoke(call, {**arguments, "x": np.ma.array(x, mask=~mask)})
                trial.require(np.ma.isMaskedArray(result), "a masked array gave a plain one")
                expected = trial.expected(changed(call, mask=mask & extra.get("mask", True)))
                # Only a dead entry may be hidden, so fill those with what a dead entry is.
                trial.hold(call, result.filled(0 if function == "softmax" else -np.inf), expected)


@check("temperature.number", "x / T is shifted before it is scaled, and no T is clamped.")
def temperature_number(trial: Trial) -> None:
    for call in calls_for(WITH_TEMPERATURE, rows(), temperature=0.7):
        trial.verify_call(call)
    for temperature in trial.sample([1e-40, 1e-6, 1e40, 3, 1e-30, 1e30], 3):
        for function in DISTRIBUTIONS:
            for scale in 1.0, 1e-30, 1e30:
                x = with_holes(rows()) * np.float32(scale)
                trial.verify(function, x, axis=-1, temperature=temperature)
    for temperature, scale in (0.7, 1), (1e-305, 1e-300), (1e305, 1e300):
        trial.verify("softmax", rows(LENGTH, "float64") * scale, axis=-1, temperature=temperature)
    trial.verify("softmax", normal((3, 70_001)), axis=-1, temperature=0.7)


@check("temperature.array", "Each slice may have its own T, and a bad one spoils only that slice.")
def temperature_array(trial: Trial) -> None:
    odd = row_temperatures()
    odd[1:12:2, 0] = 0, -1, np.nan, np.inf, 1e-35, 1e35
    for function in trial.sample(WITH_TEMPERATURE, 2):
        trial.verify_call(call_for(function, rows(), temperature=row_temperatures()))
        # No y is subnormal here: those may be flushed, and a tiny T would magnify the loss.
        trial.verify_call(call_for(function, normal(rows().shape), temperature=odd))
    x, mask = hidden_junk()
    trial.verify("log_softmax", x, axis=-1, mask=mask, temperature=row_temperatures())
    trial.verify("softmax", rows().T, axis=0, temperature=row_temperatures()[:, 0])
    trial.verify("softmax", rows(), axis=-1, temperature=np.array(0.3, np.float32))


@check("options.from_host", "A list or NumPy mask, temperature or target is placed beside x.")
def from_host(trial: Trial) -> None:
    trial.needs_contract("options from another library")
    x, mask = hidden_junk()
    calls = {
        "mask": Call.of("softmax", x, axis=-1, mask=mask),
        "temperature": Call.of("softmax", rows(), axis=-1, temperature=row_temperatures()),
        "target": call_for("cross_entropy", rows()),
    }
    layout = "other-device" if "other-device" in trial.backend.layouts else "contiguous"
    for name, call in calls.items():
        trial.verify_call(replace(call, on_host=(name,), layout=layout))
        trial.verify_call(changed(call, **{name: call.arguments[name].tolist()}))


@check("dtype.result", "The result has the type asked for, and the work is done in the wider.")
def result_type(trial: Trial) -> None:
    for function in trial.sample(FAMILY, 2):
        trial.verify_call(call_for(function, normal(rows().shape), dtype="float64"))
    pairs = [("float64", "float32"), ("float32", "float16"), ("float16", "float32")]
    for given, asked in trial.sample(pairs, 2):
        for function in trial.sample(DISTRIBUTIONS, 1):
            trial.verify(function, rows(LENGTH, given), axis=-1, dtype=asked)
    trial.verify("softmax", np.round(rows()).astype(np.int32), axis=-1, dtype="float32")


@check("out.strided", "out is filled and returned, and the gaps in it are untouched.")
def out_strided(trial: Trial) -> None:
    for call in _calls_with_out(trial):
        shape = call.arguments[call.main].shape
        layouts = [name for name in PLACEMENTS if name in trial.backend.layouts]
        for layout in layouts if call.function == "softmax" else ["contiguous", "stepped"]:
            if layout != "broadcast":
                _verify_out(trial, call, PLACEMENTS[layout](shape), {})


@check("out.overlap", "out may be an input, or overlap one.")
def out_overlap(trial: Trial) -> None:
    for call in _calls_with_out(trial):
        shape = call.arguments[call.main].shape
        dense = PLACEMENTS["contiguous"](shape)
        roomy = replace(dense, size=dense.size + LENGTH + 1)
        for name in (name for name, array in call.arrays.items() if array.shape == shape):
            _verify_out(trial, call, dense, {name: dense})
        for offset in 1, LENGTH + 1:
            _verify_out(trial, call, replace(roomy, offset=offset), {call.main: roomy})
            _verify_out(trial, call, roomy, {call.main: replace(roomy, offset=offset)})
        _verify_out(trial, call, PLACEMENTS["transposed"](shape), {call.main: dense})


def _calls_with_out(trial: Trial) -> Iterator[Call]:
    if not trial.backend.mutable:
        raise NotRun(f"{trial.backend.name} has no out=")
    yield from calls_for(WITH_OUT, rows())
    yield call_for("softmax", normal((3, 70_001)))


def _verify_out(trial: Trial, call: Call, place: Placement, sharing: dict[str, Placement]) -> None:
    """Write to `place` in a buffer that also holds the `sharing` arguments."""
    backend = trial.backend
    assert isinstance(backend, Strided)
    before = np.full(place.size, 7, np.float32)
    for name, placement in sharing.items():
        placement.view(before)[...] = call.arguments[name]
    with trial.case(), trial.column.prepared(changed(call, out=place)) as arguments:
        buffer = backend.upload(before.copy())
        views: dict[str, Any] = {name: backend.view(buffer, at) for name, at in sharing.items()}
        out = backend.view(buffer, place)
        returned = trial.column.invoke(call, {**arguments, **views, "out": out})
        trial.require(returned is out, "the result is not out")
        after = backend.to_numpy(buffer)
        trial.hold(call, place.view(after), trial.expected(call))
        place.view(before)[...] = place.view(after)
        trial.require(same_bits(before, after), "memory outside out was written")
