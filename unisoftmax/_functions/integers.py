"""Integer logits as floats. Cast as they are, large neighbours would become equal."""

from .._graph.recorder import Along
from .._types import Array, Namespace, integer_range


def less_their_peak(xp: Namespace, along: Along, x: Array, *keeps: Array) -> list[Array]:
    """`x` less the peak, and that peak: the slice's maximum where none of `keeps` is false or 0."""
    kept = x
    for keep in keeps:
        kept = xp.where(xp.astype(keep, "bool"), kept, integer_range(x.dtype).start)
    peak = along.max(kept)
    high, low = xp.where(x > peak, x, peak), xp.where(x > peak, peak, x)
    # Across zero, integers could overflow, and floats cannot cancel.
    across = (low < 0) & (high >= 0)
    exact = xp.astype(high - xp.where(across, high, low), xp.work)
    distance = xp.where(across, xp.astype(high, xp.work) - xp.astype(low, xp.work), exact)
    return [xp.where(x > peak, distance, -distance), xp.astype(peak, xp.work)]
