"""What a Dask worker does with chunks. All that it is sent can be pickled."""

from collections.abc import Sequence
from contextlib import nullcontext
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from dask.core import flatten

from ..._graph.task import Derived, Port
from ..._switch import switch_off
from ..._types import Array
from .. import masked_arrays
from ..base import Runner
from ..lookup import backend_of
from ..numpy import NUMPY

Values: TypeAlias = dict[int, Array]  # By their places in the list of values.


class Pairing(NamedTuple):
    """Two dimensions of unknown size, whose chunks can only be seen to match once computed."""

    place: int
    dimension: int
    owner: int
    owners_dimension: int


class ChunkCall(NamedTuple):
    """One phase of a call, as it was when its graph was built.

    A step is given `carried` values if an earlier round has left some, then a chunk for each of
    `places`, and then, if the formula asks where it is, a span for each axis of the slice.
    """

    step: Derived
    ports: tuple[Port, ...]  # Of the whole call's operands.
    places: tuple[int, ...]
    numbers: Values
    pairings: tuple[Pairing, ...]
    is_portable: bool

    def runner(self, values: Values) -> tuple[Runner, list[Array]]:
        operands = self.step.pick(values)
        backend = backend_of(operands[0])
        types = [backend.type_name(v) if hasattr(v, "dtype") else None for v in operands]
        with switch_off() if self.is_portable else nullcontext():
            return backend.runner(self.step.task.stored_as(types), operands), operands

    def run(self, values: Values) -> Sequence[Array]:
        runner, operands = self.runner(values)
        with switch_off() if self.is_portable else nullcontext():
            return list(runner.run(*operands))

    def values(self, arguments: Sequence[Any]) -> Values:
        arguments = [next(flatten([argument])) for argument in arguments]
        carried = arguments.pop(0) if isinstance(arguments[0], dict) else {}
        chunks = dict(zip(self.places, arguments, strict=False))
        self._check_sizes(chunks)
        values = carried | self.numbers | self._in_one_library(chunks)
        if spans := arguments[len(self.places) :]:
            start, length = int(spans[0][0]), prod(int(span[2]) for span in spans)
            values |= {len(self.ports): start, len(self.ports) + 1: length}
        return values

    def _check_sizes(self, chunks: Values) -> None:
        for place, dimension, owner, owners_dimension in self.pairings:
            if place not in chunks or owner not in chunks:
                continue
            shape, owners_shape = chunks[place].shape, chunks[owner].shape
            if shape[dimension] != owners_shape[owners_dimension]:
                raise ValueError(
                    f"a chunk of {self.ports[place].name} has shape {shape}, but that of "
                    f"{self.ports[owner].name} has shape {owners_shape}; "
                    "call compute_chunk_sizes() on arrays of unknown size"
                )

    def _in_one_library(self, chunks: Values) -> Values:
        first, ready = next(iter(chunks.values()), None), {}
        for place, chunk in chunks.items():
            backend, source, port = backend_of(first), backend_of(chunk), self.ports[place]
            if source not in (backend, NUMPY):
                raise TypeError(f"{port.name} has {source.name} chunks, beside {backend.name}'s")
            ready[place] = source.adopt(chunk, port.name)
            if source is not backend:
                host = masked_arrays.filled(ready[place], port.hidden_as, port.name)
                ready[place] = backend.place(host, first)
        return ready


def result(call: ChunkCall, *arguments: Any) -> Array:
    return call.run(call.values(arguments))[0]


def summarize(call: ChunkCall, places: range, *arguments: Any) -> Values:
    """All that is left of a chunk once it is reduced: its summaries, and its per-slice operands."""
    values = call.values(arguments)
    full = [place for place, port in enumerate(call.ports) if port.kind == "full"]
    left = {place: value for place, value in values.items() if place not in full}
    return left | dict(zip(places, call.run(values), strict=True))


def merge(call: ChunkCall, places: range, summaries: list[Values]) -> Values:
    axis = call.step.task.axes[0]
    joined = {place: _joined([each[place] for each in summaries], axis) for place in places}
    return summaries[0] | dict(zip(places, call.run(summaries[0] | joined), strict=True))


def _joined(parts: list[Array], axis: int) -> Array:
    if any(map(masked_arrays.is_masked, parts)):
        return np.ma.concatenate(parts, axis)  # type: ignore[no-untyped-call, unused-ignore]
    return backend_of(parts[0]).xp.concat(parts, axis=axis)
