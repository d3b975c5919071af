"""The steps of a trace as one formula."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from .._graph.recorder import Along, Recorder, Symbol
from .._graph.task import Formula
from .._types import HALVES, Array


class Read(NamedTuple):
    place: int  # In the list of values: the inputs, and then each step's results.
    dtype: str  # That the step takes it in.


class Line(NamedTuple):
    formula: Formula
    reads: tuple[Read, ...]
    dtypes: tuple[str, ...]  # Of its results.
    is_total: bool


_HELD_AS = {
    **dict.fromkeys(HALVES, "float32"),
    **dict.fromkeys(("int8", "int16", "uint8", "uint16"), "int32"),
    "uint32": "int64",
}


def held_as(dtype: str) -> str:
    """The type that kernels hold such values in."""
    return _HELD_AS.get(dtype, dtype)


@cache
def composed(stored: tuple[str, ...], lines: tuple[Line, ...], outputs: tuple[int, ...]) -> Formula:
    """It depends on no shape and no number, so it is recorded and compiled once for them all."""

    def formula(xp: Recorder, along: Along, *inputs: Symbol) -> Sequence[Symbol]:
        values, dtypes, unrounded = list(inputs), list(stored), list(inputs)

        def read(place: int, dtype: str) -> Symbol:
            return values[place] if dtypes[place] == dtype else _converted(xp, values[place], dtype)

        for line in lines:
            args = [read(*each) for each in line.reads]
            results = line.formula(xp, _Totalling(along) if line.is_total else along, *args)
            for result, dtype in zip(results, line.dtypes, strict=True):
                values.append(_converted(xp, result, dtype))
                dtypes.append(dtype)
                unrounded.append(xp.astype(result, held_as(dtype)))  # Storing it will round it.
        return [unrounded[place] for place in outputs]

    return formula


def _converted(xp: Recorder, value: Symbol, dtype: str) -> Symbol:
    """A half is rounded at each step, as the library rounds it, so it overflows where it would."""
    value = xp.astype(value, held_as(dtype))
    return xp.astype(xp.astype(value, dtype), value.dtype) if dtype in HALVES else value


class _Totalling:
    """For a sum over all entries. It gives what each slice adds to that."""

    def __init__(self, along: Along) -> None:
        self._along = along

    def sum(self, values: Array) -> Array:
        return self._along.sum(values) if values.varies else values
