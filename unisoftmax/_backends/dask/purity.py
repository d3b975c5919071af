"""Whether an array can be computed a second time at little cost, and to the same values.

It is judged by the functions that its tasks call. A layer's name proves nothing, since
`map_blocks` takes it from the user's function. Whatever is not recognized counts as impure.
"""

import operator
from typing import Any

import dask.array as da
import numpy as np
from dask.blockwise import Blockwise

from ..._types import Array

_READS = (da.core.getter, da.core.getter_inline, da.core.getter_nofancy)
_OPERATORS = "add sub mul truediv floordiv mod pow neg abs invert and_ or_ xor lt le gt ge eq ne"
_CHEAP_STEPS = (
    da.chunk.astype,
    np.transpose,
    *(getattr(operator, name) for name in _OPERATORS.split()),
    # Only NumPy's own: `frompyfunc` and Numba make ufuncs of any code.
    *(function for function in vars(np).values() if isinstance(function, np.ufunc)),
)


def is_repeatable_read(array: Array) -> bool:
    """Whether it comes from storage, through nothing but casts, transposes and arithmetic."""
    graph = array.dask
    reads = {name for name, layer in graph.layers.items() if _calls(layer, _READS)}
    stores = {store for name in reads for store in graph.dependencies[name]}
    steps = set(graph.layers) - reads - stores
    return (
        bool(reads)
        and all(_is_data(graph.layers[name]) for name in stores)
        and all(_calls(graph.layers[name], _CHEAP_STEPS) for name in steps)
    )


def _calls(layer: Any, functions: tuple[Any, ...]) -> bool:
    if type(layer) is not Blockwise:
        return False
    task = getattr(layer, "task", None)  # Not a public attribute.
    function = getattr(task, "func", None)
    is_nested = any(hasattr(argument, "func") for argument in getattr(task, "args", ()))
    return not is_nested and any(function is known for known in functions)


def _is_data(layer: Any) -> bool:
    """A stored array itself, and no task that makes one."""
    return all(hasattr(value, "shape") for value in layer.values())
