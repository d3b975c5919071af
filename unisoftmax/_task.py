"""A checked call without its arrays, and the way that a back end has chosen to run it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ._types import Array, Formula


class Task(NamedTuple):
    """Operands follow `names`. The first has the full shape, and the others broadcast to it."""

    formula: Formula
    names: tuple[
        str | None, ...
    ]  # The formula's parameters, and last maybe "out". None is skipped.
    axes: tuple[int, ...]  # Ascending, from zero.
    work: str
    result: str
    keepdims: bool = True  # Whether a per-slice result has the axes.
    squeezed: tuple[str, ...] = ()  # Per-slice operands that come without the axes.

    def named(self, operands: Sequence[Array]) -> dict[str, Array]:
        return {name: value for name, value in zip(self.names, operands, strict=True) if name}


class Runner(NamedTuple):
    run: Callable[..., Any]  # Takes the operands of any call with the same signature.
    fused: bool
    reason: str
