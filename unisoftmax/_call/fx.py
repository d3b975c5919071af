"""Under `torch.fx.symbolic_trace` an array has no shape or type, so a whole call is one node."""

from collections.abc import Sequence
from typing import Any

from .. import _loading


def tracer_of(given: Sequence[Any]) -> Any:
    """None unless an argument is a proxy, or a list of them."""
    if (fx := _loading.imported("torch.fx")) is None:
        return None
    items = (item for value in given if type(value) in (list, tuple) for item in value[:1])
    return next((v.tracer for v in (*given, *items) if isinstance(v, fx.Proxy)), None)
