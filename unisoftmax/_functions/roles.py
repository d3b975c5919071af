"""What a function's operands and results are. `_call/operands.py` holds arguments to them."""

from typing import ClassVar

from .._graph.nodes import Kind


class Role:
    kind: ClassVar[Kind] = "full"  # As the formula sees it.
    default: ClassVar[float | None] = None  # Stands for an operand that is left out.


class Logits(Role):
    """Real numbers of which only the differences within a slice count.

    Large integers arrive less their slice's maximum, which keeps those differences exact. A formula
    with a parameter `offset` is then given the maximum.
    """


class Values(Role):
    """Real numbers. All such operands and the logits broadcast against each other."""

    def __init__(self, hidden_as: float = 0.0) -> None:
        self.hidden_as = hidden_as  # What stands for an entry that a masked array hides.


class Gradient(Role):
    """The gradient to a full result, in its shape."""


class SliceGradient(Role):
    """The gradient to a per-slice result: in its shape, or one number."""

    kind = "slice"


class Mask(Role):
    """Booleans that broadcast to the logits. True keeps."""


class Temperature(Role):
    """Finite and positive, one for each slice at most. The formula is given a `Divisor`."""

    kind, default = "slice", 1.0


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
