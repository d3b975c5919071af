"""Columns of pandas, polars and Arrow, as one NumPy array. A missing value is NaN."""

import sys
from typing import Any

import numpy as np

from ..._types import Array

_REAL = ("floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty")


def from_pandas(name: str, table: Any) -> Array:
    kinds = [table.dtype] if table.ndim == 1 else list(table.dtypes)
    if all(isinstance(kind, np.dtype) and kind.kind in "fiub" for kind in kinds):
        return table.to_numpy(np.result_type(*set(kinds)) if kinds else float)
    if table.ndim == 1:
        return _pandas_column(name if table.name is None else f"{name} ({table.name!r})", table)
    return _joined([_pandas_column(f"column {k!r} of {name}", c) for k, c in table.items()])


def from_arrow(name: str, table: Any) -> Array:
    """From polars too."""
    if not hasattr(table, "__array__"):
        raise TypeError(
            f"{name} is a {type(table).__name__}, which holds no values; compute it first"
        )
    if not hasattr(table, "columns"):
        return _arrow_column(name, table)
    keys = getattr(table, "column_names", None) or table.columns
    return _joined([_arrow_column(f"column {k!r} of {name}", table[k]) for k in keys])


def _pandas_column(what: str, column: Any) -> Array:
    kind = getattr(column.dtype, "numpy_dtype", column.dtype)
    if kind == np.dtype(object) and sys.modules["pandas"].api.types.infer_dtype(column) in _REAL:
        kind = np.dtype(bool if column.map(type).eq(bool).all() else float)
    if not isinstance(kind, np.dtype) or kind.kind not in "fiub":
        raise TypeError(f"{what} holds {column.dtype}, not real numbers; drop or convert it")
    if not column.hasnans:
        return column.to_numpy(kind)
    return column.to_numpy(kind if kind.kind == "f" else float, na_value=np.nan)


def _arrow_column(what: str, column: Any) -> Array:
    array = np.asarray(column)
    if array.dtype.kind in "fiub":
        return array
    if array.dtype == object and set(map(type, array)) <= {bool, type(None)}:
        return array.astype(float)
    kind = getattr(column, "dtype", None) or getattr(column, "type", type(column).__name__)
    raise TypeError(f"{what} holds {kind}, not real numbers; drop or convert it")


def _joined(columns: list[Array]) -> Array:
    return np.stack(columns).swapaxes(0, 1)
