"""What a slice is held against in cross-entropy: a label, probabilities, or all entries alike.

Each has its `loss`, and the `slope` of a share of that along x / T. Class weights are inside both.
A share or a weight of None is 1.
"""

from math import inf

from .._graph.recorder import Along
from .._types import Array, Namespace
from .steps import DOMINANT, LOG_APART, Shifted, below, inverse, share_of, weighted
from .temperature import times


class Label:
    """It is compared with each position, so one that is out of range reads nothing."""

    def __init__(
        self, s: Shifted, x: Array, label: Array, weight: Array, temperature: Array
    ) -> None:
        xp, along = s.xp, s.along
        self._s, (self.is_known, self._hit) = s, _located(xp, along, label)
        chosen = xp.where(self.is_known, along.sum(xp.where(self._hit, x, 0.0)), s.peak)
        self._d = below(xp, along, chosen, s.peak, temperature)
        self._others = s.total(xp.where(self._hit, 0.0, s.e))
        self.total = self._others + xp.exp(self._d)
        self._weight = None if weight is None else label_weight(xp, along, label, weight)

    def loss(self) -> Array:
        xp, d = self._s.xp, self._d
        is_top = d > LOG_APART
        small = xp.log1p(self._others * xp.exp(xp.where(is_top, -d, 0.0)))
        loss = xp.where(is_top, small, _log(xp, self.total) - d)
        return share_of(xp, self._weight, loss)

    def slope(self, share: Array) -> Array:
        xp = self._s.xp
        scale = times(inverse(xp, self.total), self._weight, share)
        return xp.where(self._hit, -self._others, self._s.e) * scale  # There, p - 1 would cancel.

    def is_infinite(self, share: Array) -> Array:
        return (self._d == -inf) & (times(self._s.xp.asarray(1), self._weight, share) != 0)


class Probabilities:
    """They need not sum to 1."""

    def __init__(self, s: Shifted, t: Array, weight: Array) -> None:
        self._s, self._t = s, times(t, weight)
        self.total, self._mass = s.total(), s.along.sum(self._t)

    def loss(self) -> Array:
        return self._s.log_total() * self._mass - self._s.gaps(self._t)

    def slope(self, share: Array) -> Array:
        """p sum(t) - t. A dominant entry would cancel, so there both sums leave it out."""
        s, xp, t, total = self._s, self._s.xp, self._t, self.total
        apart = s.d > LOG_APART
        others = s.lesser(xp.where(apart, 0.0, s.e), total)
        others_t = s.beside_top(xp.where(apart, 0.0, t), s.along.own(self._mass))
        big = s.d > xp.where(total * DOMINANT < 1, LOG_APART, inf)
        slope = s.e * xp.where(big, others_t, self._mass) - t * xp.where(big, others, total)
        return slope * times(inverse(xp, total), share)


class Uniform:
    """An equal share for each entry that is not masked or -inf. `total` is that of `s.e`."""

    def __init__(self, s: Shifted, x: Array, weight: Array, total: Array) -> None:
        xp, along = s.xp, s.along
        self._s, self._total, self._is_live = s, total, x > -inf
        self._count = along.sum(xp.astype(self._is_live, x.dtype))
        # Sums are taken in shares of the whole length, which is known at once and cannot overflow.
        self._length = xp.astype(along.length, x.dtype)
        self._share = inverse(xp, self._length)
        self._rescale = self._length * inverse(xp, self._count)
        shares = xp.where(self._is_live, self._share, 0.0)
        self._weighted = None if weight is None else Probabilities(s, shares, weight)

    def loss(self) -> Array:
        if self._weighted:
            return self._weighted.loss() * self._rescale
        # Unweighted, it is never near 0, and so needs none of the care that probabilities take.
        s, xp, along = self._s, self._s.xp, self._s.along
        gaps = along.sum(xp.where(self._is_live, s.d, 0.0) * self._share)
        fall = weighted(xp, along.own(self._count) * self._share, s.drop)
        return _log(xp, self._total) - along.merged(gaps, along.own(gaps) + fall) * self._rescale

    def slope(self, share: Array) -> Array:
        if self._weighted:
            return self._weighted.slope(share * self._rescale)
        xp = self._s.xp
        t = xp.where(self._is_live, inverse(xp, self._count), 0.0)
        return (self._s.e * inverse(xp, self._total) - t) * share


def label_weight(xp: Namespace, along: Along, label: Array, weight: Array) -> Array:
    return along.sum(xp.where(_located(xp, along, label)[1], weight, 0.0))


def _located(xp: Namespace, along: Along, label: Array) -> tuple[Array, Array]:
    """Whether the label is in range, and where."""
    is_known, position = (label >= 0) & (label < along.length), along.position
    return is_known, position == xp.astype(xp.where(is_known, label, -1), position.dtype)


def _log(xp: Namespace, total: Array) -> Array:
    return xp.log(xp.where(total == 0, 1.0, total))  # A wholly masked slice has no total.
