"""Code that reproduces a failure, with the input cut down and written out where it can be."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..oracle.formats import Array
from ..oracle.slices import Slices
from .call import PARAMETERS, Call
from .column import Column
from .record import Failure
from .trial import Trial, WrongValue

_PACKAGE = __name__.rsplit(".", 2)[0]  # Its name differs in a checkout and once installed.
_MOST_NUMBERS = 72  # In one literal.


def for_check(check: str, subject: str, backends: Sequence[str]) -> str:
    return (
        f"from {_PACKAGE} import run\n\n"
        f"for record in run({subject!r}, {list(backends)!r}, checks=[{check!r}]):\n"
        "    assert not record.failed, record.detail  # The input is in record.call.arguments.\n"
    )


def for_call(column: Column, failure: Failure) -> str | None:
    """A `verify` of the failed call, or None if its arrays are too large to write out."""
    if failure.call is None:
        return None
    call = _shrunk(column, failure.call, failure.index if isinstance(failure, WrongValue) else ())
    values = {**call.arguments, **call.manner}
    if column.backend.name != "jax":
        values.pop("x64", None)
    arrays = {name: array for name, array in values.items() if isinstance(array, np.ndarray)}
    literals = {name: _literal(array) for name, array in arrays.items()}
    if None in literals.values():
        return None
    passed = [
        name
        if name in PARAMETERS[call.function]
        else f"{name}={name if name in arrays else repr(value)}"
        for name, value in values.items()
    ]
    passed += [f"subject={column.subject.name!r}", f"backend={column.backend.name!r}"]
    has_bfloat16 = any(array.dtype.name == "bfloat16" for array in arrays.values())
    return (
        "import ml_dtypes\n" * has_bfloat16
        + f"import numpy as np\nfrom {_PACKAGE} import verify\n\n"
        + "".join(f"{name} = {literal}\n" for name, literal in literals.items())
        + f"verify({call.function!r}, {', '.join(passed)})\n"
    )


def _shrunk(column: Column, call: Call, index: tuple[int, ...]) -> Call:
    """The slice that holds the wrong entry, then halves of it, for as long as the call fails."""

    def fails(candidate: Call) -> bool:
        trial = Trial(column)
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
    if flat.size <= _MOST_NUMBERS:
        code = _vector(flat)
    else:
        starts = np.flatnonzero(np.r_[True, flat[1:] != flat[:-1]])
        if len(starts) > _MOST_NUMBERS // 2:
            return None
        code = f"{_vector(flat[starts])}.repeat({np.diff(starts, append=flat.size).tolist()})"
    return code if array.ndim == 1 else f"{code}.reshape({array.shape})"


def _vector(flat: Array) -> str:
    numbers = ", ".join(map(str, flat)).replace("inf", "np.inf").replace("nan", "np.nan")
    return f"np.array([{numbers}], {flat.dtype.name!r})"
