"""Under torch.compile, a whole call is one node, which the compiler's back end traces through.

So Dynamo never reads our code: it would guard on our caches, and it loses the double backward of
an autograd.Function. Importing this module imports Dynamo, so it waits until something is compiled.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.fx.experimental.symbolic_shapes import has_static_value

from .._backends.torch.compiled import backend_in_graph, is_plain_cpu
from .._functions.definition import DEFINITIONS, Definition
from .._functions.roles import IgnoredLabel, Role
from .axes import UNSET, Axes

# A node's arguments are tensors and constants, so functions wait here under their identities.
_functions: dict[int, Any] = {}


def in_graph(
    run: Callable[..., Any],
    call: Callable[..., Any],
    definition: Definition,
    given: tuple[Any, ...],
    axis: Axes,
    dtype: Any,
    keepdims: bool,
) -> Any:
    """`run` takes a back end and then the arguments of `call`, which is for other arrays."""
    given = tuple(map(_stacked, given))
    if not isinstance(given[0], torch.Tensor):
        return torch.compiler.disable(call)(definition, given, axis, UNSET, dtype, keepdims)
    operands = [
        _traceable(role, value, given[0])
        for role, value in zip(definition.roles.values(), given, strict=False)
    ]
    out = given[len(operands) :]
    dtype = dtype if dtype is None or isinstance(dtype, torch.dtype | str) else _name(dtype)
    arguments = (definition.identity, [*operands, *out], axis, dtype, keepdims)
    result = _call_node(_kept(run), is_plain_cpu(operands), *arguments)
    return out[0] if out and out[0] is not None else result


def unary_in_graph(run: Callable[..., Any], call: Callable[..., Any], array: Any) -> Any:
    if not isinstance(array, torch.Tensor):
        return torch.compiler.disable(call)(array)
    return _unary_node(_kept(run), is_plain_cpu([array]), array)


def value_and_gradients(
    function: Callable[..., Any], places: Sequence[int], args: Sequence[Any], kwargs: Any
) -> tuple[Any, Any]:
    """By PyTorch's own reverse mode, which Dynamo can read, and which runs our backwards."""

    def of_wanted(*wanted: Any) -> Any:
        given = list(args)
        for place, value in zip(places, wanted, strict=True):
            given[place] = value
        return function(*given, **kwargs)

    value, pull_back = torch.func.vjp(of_wanted, *[args[place] for place in places])
    ones = (
        tuple(map(torch.ones_like, value)) if isinstance(value, tuple) else torch.ones_like(value)
    )
    return value, pull_back(ones)


@torch.compiler.allow_in_graph
def _call_node(run: int, takes_kernels: bool, definition: int, *arguments: Any) -> Any:
    return _functions[run](backend_in_graph(takes_kernels), DEFINITIONS[definition], *arguments)


@torch.compiler.allow_in_graph
def _unary_node(run: int, takes_kernels: bool, array: Any) -> Any:
    return _functions[run](backend_in_graph(takes_kernels), array)


@torch.compiler.assume_constant_result
def _kept(value: Any) -> int:
    _functions[id(value)] = value
    return id(value)


@torch.compiler.assume_constant_result
def _name(dtype: Any) -> str:
    return str(np.dtype(dtype).name)


def _stacked(value: Any) -> Any:
    is_listed = isinstance(value, list | tuple) and len(value) > 0
    return torch.stack(value) if is_listed and all(map(torch.is_tensor, value)) else value


def _traceable(role: Role, value: Any, first: Any) -> Any:
    if value is None or isinstance(value, torch.Tensor):
        return value
    if isinstance(role, IgnoredLabel):
        return value if isinstance(value, int | float) else int(value)
    if not isinstance(value, int | float):
        return torch.as_tensor(np.asarray(value), device=first.device)
    if has_static_value(value) or not role.accepts(value):
        return value
    # A number that changes between calls is a symbol, and stays one only through arithmetic.
    dtype = torch.float64 if first.is_cpu or first.is_cuda else torch.float32
    return torch.ones((), dtype=dtype, device=first.device) * value
