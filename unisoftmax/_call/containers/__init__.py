"""Arrays as people hold them: labelled, in columns, or in a list. All are unwrapped here.

A call comes here only if it has no signature, so plain arrays pay nothing for it.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

from ..._functions.definition import Definition
from ..._functions.roles import Role, SliceGradient, Temperature
from ..axes import Axes
from . import columns, lists
from .labels import Labels
from .named_dims import NamedDims
from .pandas_axes import PandasAxes

_LIBRARIES = ("pandas", "xarray", "polars", "pyarrow")


def library_of(value: Any) -> str | None:
    """Of a container, or None."""
    return _library_of(type(value))  # type: ignore[arg-type]


@cache
def _library_of(kind: type) -> str | None:
    modules = (base.__module__.partition(".")[0] for base in kind.__mro__)
    return next((name for name in modules if name in _LIBRARIES), None)


def is_wrapped(value: Any) -> bool:
    return lists.holds_arrays(value) if type(value) in (list, tuple) else bool(library_of(value))


class Unwrapped:
    """A call's arguments as plain arrays, in `given`, and its `axis` as numbers."""

    def __init__(
        self, definition: Definition, given: Sequence[Any], axis: Axes, keepdims: bool
    ) -> None:
        self._keepdims = keepdims
        (first, role), *others = definition.roles.items()
        self._gives = (
            [] if definition.is_total and definition.gives[0].kind == "slice" else definition.gives
        )
        self._labels = _labels_of(first, given[0], axis)
        self.axis = self._labels.axis
        self.given = [self._labels.array]
        for (name, role), value in zip(others, given[1:], strict=False):
            self.given.append(self._operand(name, role, value))
        self.given += given[len(self.given) :]

    def rewrapped(self, results: Any) -> Any:
        """The call's result, or tuple of them, in the container of its first argument."""
        if not self._gives:
            return self._labels.total(results)
        wrapped = [
            self.like_first(result)
            if role.kind == "full"
            else self._labels.per_slice(result, self._keepdims)
            for role, result in zip(
                self._gives, results if type(results) is tuple else [results], strict=True
            )
        ]
        return tuple(wrapped) if type(results) is tuple else wrapped[0]

    def like_first(self, array: Any) -> Any:
        return self._labels.full(array)

    def _operand(self, name: str, role: Role, value: Any) -> Any:
        if library_of(value) in ("pandas", "xarray"):
            if self._keepdims and isinstance(role, SliceGradient) and value.ndim:
                role = Temperature()  # It is laid out as one: with the slice's axes at length 1.
            return self._labels.aligned(name, role, value)
        return plain(name, value)


def plain(name: str, value: Any) -> Any:
    """Without its labels, if it has any."""
    if type(value) in (list, tuple):
        return lists.stacked(name, value, plain) if lists.holds_arrays(value) else value
    if (library := library_of(value)) in ("pandas", "xarray"):
        return _labels_of(name, value, None).array
    return columns.from_arrow(name, value) if library else value


def _labels_of(name: str, value: Any, axis: Axes) -> Labels:
    if (library := library_of(value)) == "pandas":
        return PandasAxes(name, value, axis)
    if library == "xarray":
        return NamedDims(name, value, axis)
    return Labels(name, plain(name, value), axis, plain)
