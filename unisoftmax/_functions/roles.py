"""What a function's operands and results are. `_call/operands.py` holds arguments to them."""

from math import inf
from typing import ClassVar

from .._graph.nodes import Kind


class Role:
    kind: ClassVar[Kind] = "full"  # As the formula sees it.
    default: ClassVar[float | None] = None  # Stands for an operand that is left out.

    def accepts(self, number: float) -> bool:
        return True


class Logits(Role):
    """Real numbers of which only the differences within a slice count.

    Large integers arrive less their slice's maximum, which keeps those differences exact. A formula
    with a parameter `offset` is then given the maximum.
    """


class OtherLogits(Logits):
    """A second distribution, in the shape of the first."""


class Values(Role):
    """Real numbers. All such operands and the logits broadcast against each other."""

    def __init__(self, hidden_as: float = 0.0) -> None:
        self.hidden_as = hidden_as  # What stands for an entry that a masked array hides.


class Weights(Role):
    """Real numbers that broadcast to the logits. A zero removes its entry."""


class ClassWeights(Role):
    """A vector with a real number for each position in the slice."""


class Gradient(Role):
    """The gradient to a full result, in its shape."""


class SliceGradient(Role):
    """The gradient to a per-slice result or its total: in its shape, or one number."""

    kind = "slice"


class Mask(Role):
    """Booleans that broadcast to the logits. True keeps."""


class Temperature(Role):
    """Finite and positive, one for each slice at most. The formula is given a `Divisor`."""

    kind, default = "slice", 1.0

    def accepts(self, number: float) -> bool:
        return 0 < number < inf


class Fraction(Role):
    """One number from 0 to 1. A plain 0 counts as left out."""

    kind, default = "slice", 0.0

    def accepts(self, number: float) -> bool:
        return 0 <= number <= 1


class LabelsOrProbabilities(Role):
    """An integer for each slice, or a float for each entry. The formula can ask for its type."""

    kind = "slice"


class IgnoredLabel(Role):
    """One integer, to compare with the labels."""

    kind = "number"


class Full:
    """A result with a value for each entry."""

    kind: ClassVar[Kind] = "full"


class PerSlice:
    """A result with a value for each slice."""

    kind: ClassVar[Kind] = "slice"
