"""The vocabulary that the layers share."""

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

Array: TypeAlias = Any  # The array API has no static type.
Namespace: TypeAlias = Any
Formula: TypeAlias = Callable[..., Any]  # f(xp, along, **operands) -> an array, or a tuple of them.

# Types go by name between the layers, since no library's dtype objects suit the others.
FLOATS = ("float16", "bfloat16", "float32", "float64")
INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
ITEMSIZE = dict(
    zip((*FLOATS, *INTEGERS, "bool"), (2, 2, 4, 8, 1, 2, 4, 8, 1, 2, 4, 8, 1), strict=True)
)


class Along(Protocol):
    """What a formula may ask about its slice. Reductions keep their axes, at length 1."""

    def max(self, values: Array, /) -> Array:
        """NaN if any value is, -inf if there are none. Derivatives do not pass through it."""

    def sum(self, values: Array, /) -> Array:
        """Accurate to a few roundings at any length."""

    @property
    def position(self) -> Array:
        """Each entry's index in its slice."""

    @property
    def length(self) -> Array:
        """The number of entries in a slice."""
