"""What the first argument's labels mean for the other operands and for the results."""

from collections.abc import Callable
from typing import Any

from ..._functions.roles import Role
from ..._types import Array
from ..axes import Axes


class Labels:
    """For an array that has none. Operands are then taken by position, as NumPy takes them."""

    def __init__(
        self, name: str, array: Array, axis: Axes, plain: Callable[[str, Any], Array]
    ) -> None:
        self.name, self.array, self.axis, self._plain = name, array, axis, plain

    def aligned(self, name: str, role: Role, value: Any) -> Array:
        """A labelled operand, as an array that lines up with the first."""
        return self._plain(name, value)

    def full(self, result: Array) -> Any:
        return result

    def per_slice(self, result: Array, keepdims: bool) -> Any:
        return result

    def total(self, result: Array) -> Any:
        return result
