"""A list of one library's arrays is stacked by that library, so that gradients survive."""

from collections.abc import Callable, Iterator, Sequence
from numbers import Number
from typing import Any

import numpy as np

from ..._backends.lookup import backend_of
from ..._backends.numpy import NUMPY
from ..._types import FLOATS, Array


def holds_arrays(items: Sequence[Any]) -> bool:
    """Whether there is anything in it, at any depth, that NumPy should not be left to convert."""
    return any(True for _ in _foreign(items))


def stacked(name: str, items: Sequence[Any], plain: Callable[[str, Any], Array]) -> Array:
    _require_same_labels(name, list(_foreign(items)))
    arrays = [plain(f"an item of {name}", item) for item in items]
    leader = next((array for array in arrays if backend_of(array) is not NUMPY), None)
    if leader is None:
        return NUMPY.adopt(arrays, name)
    backend = backend_of(leader)
    dtype = backend.type_name(leader)
    for i, array in enumerate(arrays):
        if (other := backend_of(array)) is NUMPY:  # A number, as in [score, 0.0].
            arrays[i] = backend.place(np.asarray(array), leader)
            arrays[i] = backend.evaluator.cast(arrays[i], dtype) if dtype in FLOATS else arrays[i]
        elif other is not backend:
            raise TypeError(f"{name} holds both {backend.name} and {other.name} arrays")
    if len(shapes := {str(tuple(array.shape)) for array in arrays}) > 1:
        raise TypeError(f"{name} is a ragged list: it holds the shapes {', '.join(sorted(shapes))}")
    return backend.xp.stack(arrays)


def _foreign(items: Sequence[Any]) -> Iterator[Any]:
    kinds = set(map(type, items))
    if all(issubclass(kind, Number | np.generic | np.ndarray) for kind in kinds):
        return
    for item in items:
        if type(item) in (list, tuple):
            yield from _foreign(item)
        elif hasattr(item, "shape") and not isinstance(item, np.generic | np.ndarray):
            yield item


def _require_same_labels(name: str, items: Sequence[Any]) -> None:
    """They are stacked by position."""

    def labels(item: Any) -> list[Any]:
        if hasattr(item, "iloc"):
            return [axis.to_list() for axis in item.axes]
        return [item.dims, *(item.get_index(dim).to_list() for dim in item.dims)]

    found = [labels(item) for item in items if hasattr(item, "iloc") or hasattr(item, "get_index")]
    if any(other != found[0] for other in found[1:]):
        raise ValueError(f"the items of {name} have different labels; align them first")
