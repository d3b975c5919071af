"""softmax and its logarithm around a runtime's own operator, with our special values."""

from .._graph.recorder import Along
from .._types import Array, Namespace
from .definition import Text
from .steps import masked, shifted


def around(operator: str, if_masked: float) -> Text:
    """`if_masked` is the result for a slice that is all -inf, where the operator gives NaN."""

    def exported(
        xp: Namespace, along: Along, x: Array, mask: Array = None, temperature: Array = None
    ) -> Array:
        x, factor = masked(xp, x, mask), None if temperature is None else temperature.main
        if temperature is not None and temperature.early is not None:  # It may be extreme.
            x, factor = shifted(xp, along, x, temperature).d, None
        return along.native(operator, x, factor, if_masked)

    return exported
