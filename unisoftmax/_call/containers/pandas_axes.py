"""A pandas Series or DataFrame. Labels are never moved to fit: they match, or it is an error."""

from typing import Any

from ..._functions import roles
from ..._types import Array
from ..axes import Axes, numbered, resolved
from .columns import from_pandas
from .labels import Labels

_NAMES = ("index", "columns")


class PandasAxes(Labels):
    def __init__(self, name: str, table: Any, axis: Axes) -> None:
        if not hasattr(table, "iloc"):  # An Index, or an extension array.
            raise TypeError(f"{name} is a pandas {type(table).__name__}; make a Series of it")
        self.name, self.array, self._table = name, from_pandas(name, table), table
        self.axis = numbered(axis, _NAMES[: table.ndim])
        self._along = resolved(self.axis, table.ndim)
        self._kept = [i for i in range(table.ndim) if i not in self._along]

    def aligned(self, name: str, role: roles.Role, value: Any) -> Array:
        if not hasattr(value, "iloc"):
            raise TypeError(f"{name} is a {type(value).__name__}, but {self.name} is a pandas one")
        array, table = from_pandas(name, value), self._table
        if value.ndim == table.ndim and not isinstance(role, roles.ClassWeights):
            is_broadcast = [
                size == 1 != own for size, own in zip(value.shape, table.shape, strict=True)
            ]
            for i in (i for i in range(table.ndim) if not is_broadcast[i]):
                self._matched(name, value.axes[i], [i])
            return array
        if value.ndim > table.ndim:
            raise ValueError(f"{name} is a DataFrame, but {self.name} is a Series")
        if isinstance(role, roles.ClassWeights):
            self._matched(name, value.index, list(self._along))
            return array
        # As in pandas's arithmetic, a Series that fits both axes goes with the columns.
        axis = self._matched(name, value.index, self._kept if role.kind == "slice" else [1, 0])
        lacks_slice = isinstance(role, roles.LabelsOrProbabilities | roles.SliceGradient)
        return array[:, None] if axis == 0 and not lacks_slice else array

    def full(self, result: Array) -> Any:
        return self._labelled(result, self._table.axes)

    def per_slice(self, result: Array, keepdims: bool) -> Any:
        axes = self._table.axes
        if keepdims:
            return self._labelled(
                result, [a if i in self._kept else None for i, a in enumerate(axes)]
            )
        return self._labelled(result, [axes[i] for i in self._kept]) if self._kept else result

    def _labelled(self, array: Array, axes: list[Any]) -> Any:
        table = self._table
        make = table._constructor if array.ndim == table.ndim else table._constructor_sliced
        options = {"name": table.name} if table.ndim == 1 else {}
        return make(array, **dict(zip(_NAMES, axes, strict=False)), **options, copy=False)

    def _matched(self, name: str, labels: Any, candidates: list[int]) -> int:
        """The first of those axes that has these labels, in this order."""
        for i in candidates:
            if labels.equals(self._table.axes[i]):
                return i
        wanted = " or the ".join(_NAMES[i] for i in candidates) or "result"
        raise ValueError(
            f"the labels of {name} differ from the {wanted} of {self.name}; reindex it, or pass "
            f"{name}.to_numpy() to go by position"
        )
