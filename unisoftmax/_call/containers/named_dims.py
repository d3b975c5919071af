"""An xarray DataArray. Operands line up by the names of their dimensions."""

import sys
from typing import Any

from ..._functions import roles
from ..._types import Array
from ..axes import Axes, numbered, resolved
from .labels import Labels

_BROADCAST = (roles.Mask, roles.Weights, roles.Temperature)  # The rest have a shape of their own.


class NamedDims(Labels):
    def __init__(self, name: str, array: Any, axis: Axes) -> None:
        self._xr = sys.modules["xarray"]
        if not isinstance(array, self._xr.DataArray):
            raise TypeError(f"{name} is an xarray {type(array).__name__}; pass one DataArray")
        self.name, self.array, self._labelled = name, array.data, array
        self.axis = numbered(axis, array.dims)
        self._along = [array.dims[i] for i in resolved(self.axis, array.ndim)]
        self._kept = [dim for dim in array.dims if dim not in self._along]

    def aligned(self, name: str, role: roles.Role, value: Any) -> Array:
        first = self._labelled
        if not isinstance(value, self._xr.DataArray):
            raise TypeError(f"{name} is a {type(value).__name__}, but {self.name} is a DataArray")
        if isinstance(role, roles.Temperature):  # What `keepdims` left of the slice has no labels.
            value = value.squeeze(
                [dim for dim in self._along if value.sizes.get(dim) == 1], drop=True
            )
        dims = self._dims_for(role, value)
        if extra := [dim for dim in value.dims if dim not in dims]:
            raise ValueError(f"{name} has the dimension {extra[0]!r}, but may have only {dims}")
        try:
            self._xr.align(first, value, join="exact", copy=False)
        except ValueError as error:
            raise ValueError(
                f"the labels of {name} differ from those of {self.name}: {error}"
            ) from None
        sizes = dims if isinstance(role, _BROADCAST) else {dim: first.sizes[dim] for dim in dims}
        return value.variable.set_dims(sizes).data

    def full(self, result: Array) -> Any:
        return self._without([], result, self._labelled.dims)

    def per_slice(self, result: Array, keepdims: bool) -> Any:
        return self._without(self._along, result, self._labelled.dims if keepdims else self._kept)

    def total(self, result: Array) -> Any:
        return self._without(self._labelled.dims, result, ())

    def _dims_for(self, role: roles.Role, value: Any) -> list[Any]:
        if isinstance(role, roles.ClassWeights):
            return self._along
        if isinstance(role, roles.Fraction | roles.SliceGradient) and not value.ndim:
            return []
        is_labels = isinstance(role, roles.LabelsOrProbabilities) and {*self._along}.isdisjoint(
            value.dims
        )
        is_per_slice = is_labels or isinstance(role, roles.SliceGradient)
        return self._kept if is_per_slice else list(self._labelled.dims)

    def _without(self, dropped: Any, array: Array, dims: Any) -> Any:
        """Attributes and encodings, such as units and packing, do not describe the result."""
        coords = self._labelled.coords.to_dataset().drop_dims(dropped, errors="ignore").coords
        return self._xr.DataArray(array, coords, dims, self._labelled.name)
