"""NumPy's masked arrays: `asarray` and `where` would silently drop their masks."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from ._types import Array


def stacked(value: Any) -> Any:
    """A list that holds masked arrays, at any depth, as one masked array; else the value."""
    if not isinstance(value, list | tuple) or "numpy.ma" not in sys.modules:
        return value
    kinds = set(map(type, value))
    if not any(issubclass(kind, list | tuple | np.ma.MaskedArray) for kind in kinds):
        return value
    items = [stacked(item) for item in value]
    return np.ma.stack(items) if any(map(_is_masked, items)) else value


def hidden(value: Any) -> Array:
    """Which entries a masked array hides; None for anything else."""
    return np.ma.getmaskarray(value) if _is_masked(value) else None


def filled(value: Any, fill: float) -> Any:
    value = stacked(value)
    return value.filled(fill) if _is_masked(value) else value


def whole(value: Any, name: str) -> Any:
    value = stacked(value)
    if _is_masked(value) and np.ma.is_masked(value):
        raise TypeError(f"{name} is a masked array with hidden entries; fill them first")
    return value


def restorer(hides: Array, out: Any, axes: tuple[int, ...]) -> Callable[[Array], Array] | None:
    """What makes the caller's kind of array from a plain result, if anything must."""
    if hides is None and (type(out) is np.ndarray or not isinstance(out, np.ndarray)):
        return None

    def restore(result: Array) -> Array:
        if out is not None:
            if _is_masked(out):
                out.mask = False if hides is None else hides
            return out
        is_full = result.shape == hides.shape
        mask = hides.copy() if is_full else hides.all(axis=axes).reshape(result.shape)
        return np.ma.MaskedArray(result, mask=mask)

    return restore


def _is_masked(value: Any) -> bool:
    # Only a subclass is worth importing numpy.ma for.
    is_subclass = isinstance(value, np.ndarray) and type(value) is not np.ndarray
    return is_subclass and isinstance(value, np.ma.MaskedArray)
