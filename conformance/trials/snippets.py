"""Code that reproduces a failure, with the input cut down and written out where it can be."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..naming import as_code
from ..oracle.formats import Array
from ..oracle.slices import Slices
from .call import PARAMETERS, Call
from .column import Column
from .record import Failure
from .trial import Trial, WrongValue

_PACKAGE = __name__.rsplit(".", 2)[0]  # Its name differs in a checkout and once installed.
_MOST_NUMBERS = 72  # In one literal.


def for_check(check: str, source: Any, backends: Sequence[str], tolerance: float) -> str:
    before, subject = as_code(source)
    arguments = f"{subject}, {list(backends)!r}, checks=[{check!r}]{_tolerance(tolerance)}"
    return (
        f"from {_PACKAGE} import run\n{before}\n"
        f"for record in run({arguments}):\n"
        "    assert not record.failed, record.detail  # The input is in record.call.arguments.\n"
    )


def for_call(column: Column, failure: Failure, tolerance: float) -> str | None:
    """A `verify` of the failed call, or None if its arrays are too large to write out."""
    if failure.call is None:
        return None
    index = failure.index if isinstance(failure, WrongValue) else ()
    call = _shrunk(column, failure.call, index, tolerance)
    values = {**call.arguments, **call.manner}
    if column.backend.name != "jax":
        values.pop("x64", None)
    arrays = {name: array for name, array in values.items() if isinstance(array, np.ndarray)}
    literals = {name: _literal(array) for name, array in arrays.items()}
    if None in literals.values() or any(isinstance(value, list) for value in values.values()):
        return None
    passed = [
        name
        if name in PARAMETERS[call.function]
        else f"{name}={name if name in arrays else repr(value)}"
        for name, value in values.items()
    ]
    before, subject = as_code(column.subject.source or column.subject)
    passed += [f"subject={subject}", f"backend={column.backend.name!r}{_tolerance(tolerance)}"]
    has_bfloat16 = any(array.dtype.name == "bfloat16" for array in arrays.values())
    return (
        "import ml_dtypes\n" * has_bfloat16
        + f"import numpy as np\nfrom {_PACKAGE} import verify\n{before}\n"
        + "".join(_wrapped(f"{name} = {literal}") for name, literal in literals.items())
        + f"verify({call.function!r}, {', '.join(passed)})\n"
    )


def _tolerance(tolerance: float) -> str:
    return "" if tolerance == 1 else f", tolerance={tolerance!r}"


def _wrapped(assignment: str) -> str:
    return textwrap.fill(assignment, 100, subsequent_indent="    ", break_on_hyphens=False) + "\n"


def _shrunk(column: Column, call: Call, index: tuple[int, ...], tolerance: float) -> Call:
    """The slice that holds the wrong entry, then halves of it, for as long as the call fails."""

    def fails(candidate: Call) -> bool:
        trial = Trial(column, tolerance=tolerance)
        trial.verify_call(candidate)
        return bool(trial.failures)

    shape = np.shape(call.arguments[call.main])
    aligned = all(array.shape == shape for array in call.arrays.values())
    if (
        not aligned
        or not shape
        or 0 in shape
        or call.cotangent is not None
        or "axis" not in call.arguments
    ):
        return call
    slices = Slices(shape, call.axis)
    if len(index) == len(shape):
        index = tuple(position for k, position in enumerate(index) if k not in slices.axes)
    row = np.ravel_multi_index(index, slices.reduced_shape) if index else 0
    whole = {name: slices.rows(array)[row] for name, array in call.arrays.items()}

    def part(entries: Array, as_columns: bool) -> Call:
        arrays = {name: array[entries] for name, array in whole.items()}
        if as_columns:
            arrays = {name: np.stack([array] * 2, axis=1) for name, array in arrays.items()}
        return replace(
            call, arguments={**call.arguments, **arrays, "axis": 0 if as_columns else -1}
        )

    kept = np.arange(slices.length)
    as_columns = not fails(part(kept, False))  # The fault may need a strided axis.
    if as_columns and not fails(part(kept, True)):
        return call
    # A backward's `y` must stay whole, and a part with nothing live may fail for another reason.
    live = (whole[call.main] != -np.inf) & whole.get("mask", True)
    while len(kept) > 3 and call.main == "x":
        halves = (half for half in np.array_split(kept, 2) if live[half].any())
        failing = next((half for half in halves if fails(part(half, as_columns))), None)
        if failing is None:
            break
        kept = failing
    return part(kept, as_columns)


def _literal(array: Array) -> str | None:
    flat = array.ravel()
    starts = np.flatnonzero(np.r_[True, flat[1:] != flat[:-1]])
    if flat.size > 8 and 2 * len(starts) < min(flat.size, _MOST_NUMBERS + 1):  # Mostly runs.
        code = f"{_vector(flat[starts])}.repeat({np.diff(starts, append=flat.size).tolist()})"
    elif flat.size <= _MOST_NUMBERS:
        code = _vector(flat)
    else:
        return None
    return code if array.ndim == 1 else f"{code}.reshape({array.shape})"


def _vector(flat: Array) -> str:
    numbers = ", ".join(map(str, flat)).replace("inf", "np.inf").replace("nan", "np.nan")
    return f"np.array([{numbers}], {flat.dtype.name!r})"
