"""Integer logits as floats. Cast as they are, large neighbours would become equal."""

from .._graph.recorder import Along
from .._types import Array, Namespace, integer_range


def less_their_peak(xp: Namespace, along: Along, x: Array, mask: Array = None) -> list[Array]:
    """`x` less its slice's maximum, and that maximum."""
    lowest = integer_range(x.dtype).start
    x = x if mask is None else xp.where(mask, x, lowest)
    peak = along.max(x)
    as_float = xp.astype(peak, xp.work)
    if lowest == 0:
        return [-xp.astype(peak - x, xp.work), as_float]
    # Across zero, integers could overflow, and floats cannot cancel.
    across = (x < 0) & (peak >= 0)
    exact = -xp.astype(peak - xp.where(across, peak, x), xp.work)
    return [xp.where(across, xp.astype(x, xp.work) - as_float, exact), as_float]
