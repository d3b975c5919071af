"""The Jacobian of softmax. It has an axis more than `y`, so it takes two steps."""

from .._graph.recorder import Along
from .._types import Array, Namespace
from .definition import define
from .roles import Full, Values
from .steps import APART, DOMINANT


@define(y=Values(), gives=[Full(), Full()])
def diagonal(xp: Namespace, along: Along, y: Array) -> tuple[Array, Array]:
    """Each entry times the sum of the others, and each entry's position."""
    total = along.sum(y)
    beside_big = along.sum(xp.where(y > APART * total, 0.0, y))
    others = xp.where(y > DOMINANT * total, beside_big, total - y)
    return y * others, along.position


def matrix(
    xp: Namespace, along: Along, y_j: Array, y_i: Array, diagonal_i: Array, i: Array
) -> list[Array]:
    """Each slice is one row of the Jacobian."""
    return [xp.where(xp.astype(along.position, xp.work) == i, diagonal_i, -y_i * y_j)]
