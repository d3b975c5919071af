"""What `axis` and `dim` mean."""

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

Axes: TypeAlias = int | str | tuple[int | str, ...] | None  # Only labelled arrays have names.


class AxisError(ValueError, IndexError):
    """NumPy's users catch the one, and PyTorch's the other."""


class _Default:
    """Tells an argument that was left out from the same value given."""

    def __init__(self, shown: str) -> None:
        self._shown = shown

    def __repr__(self) -> str:
        return self._shown


LAST: Any = _Default("-1")
UNSET: Any = _Default("<same as axis>")


def chosen(axis: Any, dim: Any) -> Axes:
    """Whichever of the two was given, as plain integers and names."""
    if dim is not UNSET:
        if axis is not LAST:
            raise TypeError("pass axis or dim, not both: they are two names for one argument")
        if dim is None:
            raise TypeError(
                "dim=None is ambiguous: PyTorch, TensorFlow and SciPy each read it differently. "
                "Pass dim=-1 for the last axis, or axis=None for all elements"
            )
        axis = dim
    if axis is LAST:
        return -1
    if axis is None or type(axis) is int:
        return axis
    return (
        tuple(map(_integer_or_name, axis))
        if isinstance(axis, tuple | list)
        else _integer_or_name(axis)
    )


def resolved(axis: Axes, ndim: int) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(ndim))
    given, rank = _listed(axis), max(ndim, 1)
    for one in given:
        if isinstance(one, str):
            raise TypeError(
                f"axis must be an integer, a tuple of integers or None, not str {one!r}: only "
                "xarray's and pandas's arrays have names for their axes"
            )
        if not -rank <= one < rank:
            raise AxisError(
                f"axis {one} is out of range for a {ndim}-d array: "
                f"expected a value in [{-rank}, {rank - 1}]"
            )
    axes = sorted({one % rank for one in given})
    if len(axes) < len(given):
        raise ValueError(f"axis {axis} has a repeated axis, for a {ndim}-d array")
    return tuple(axes) if ndim else ()


def numbered(axis: Axes, names: Sequence[Any]) -> Axes:
    """With each name's place among `names` in its stead."""
    if unknown := [one for one in _listed(axis) if isinstance(one, str) and one not in names]:
        raise AxisError(f"there is no axis {unknown[0]!r}: the array has {tuple(names)}")
    places = [names.index(one) if isinstance(one, str) else one for one in _listed(axis)]
    return tuple(places) if isinstance(axis, tuple) else places[0]


def _listed(axis: Axes) -> tuple[Any, ...]:
    return axis if isinstance(axis, tuple) else (axis,)


def _integer_or_name(axis: Any) -> int | str:
    if isinstance(axis, str):
        return axis
    # A boolean tensor has __index__ too.
    is_boolean = isinstance(axis, bool) or "bool" in str(getattr(axis, "dtype", ""))
    if is_boolean or not hasattr(axis, "__index__"):
        raise TypeError(
            f"axis must be an integer, a tuple of integers or None, "
            f"not {type(axis).__name__} {axis!r}"
        )
    return operator.index(axis)
