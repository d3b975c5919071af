"""NumPy's masked arrays: `asarray`, `where` and `concat` would silently drop their masks."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import _loading
from .._graph.task import Port, Task
from .._types import Array


def is_masked(value: Any) -> bool:
    masked_arrays = _loading.imported("numpy.ma")
    return masked_arrays is not None and isinstance(value, masked_arrays.MaskedArray)


def stacked(value: Any) -> Any:
    """A list that holds masked arrays, at any depth, as one masked array; else the value."""
    if not isinstance(value, list | tuple) or not _loading.imported("numpy.ma"):
        return value
    kinds = set(map(type, value))
    if not any(issubclass(kind, list | tuple | np.ma.MaskedArray) for kind in kinds):
        return value
    items = [stacked(item) for item in value]
    return np.ma.stack(items) if any(map(is_masked, items)) else value


def filled(value: Any, hidden_as: Any, name: str) -> Any:
    """A plain array, with what `Port.hidden_as` says in place of each hidden entry."""
    if not is_masked(value):
        return value
    data, hidden = np.asarray(value.data), np.ma.getmaskarray(value)
    if hidden_as == "itself" or not hidden.any():
        return data
    if hidden_as == "an error":
        raise TypeError(f"{name} is a masked array with hidden entries; fill them first")
    needs_floats = data.dtype.kind in "biu" and isinstance(hidden_as, float)
    copy = data.astype("float64") if needs_floats else data.copy(order="K")
    copy[hidden] = hidden_as
    return copy


def run(
    run_plain: Callable[[Task, Sequence[Array]], Sequence[Array]], task: Task, *operands: Array
) -> Sequence[Array]:
    """Results are hidden where the first operand is; a per-slice one, where its whole slice is."""
    pairs = zip(task.inputs, operands, strict=True)
    plain = [filled(value, port.hidden_as, port.name) for port, value in pairs]
    results = run_plain(task.stored_as([_type(value) for value in plain]), plain)
    if not is_masked(operands[0]):
        return results
    hidden = np.ma.getmaskarray(operands[0])
    pairs = zip(task.outputs, results, strict=True)
    return [_hiding(result, port, hidden, task.inputs[0]) for port, result in pairs]


def _hiding(result: Array, port: Port, hidden: Array, first: Port) -> Array:
    if not port.spanned <= first.spanned:
        return result
    reduced = tuple(i for i, axis in enumerate(first.axes) if axis not in port.spanned)
    return np.ma.MaskedArray(result, mask=np.array(hidden.all(reduced)).reshape(result.shape))


def _type(value: Any) -> str | None:
    return value.dtype.name if isinstance(value, np.ndarray) else None
