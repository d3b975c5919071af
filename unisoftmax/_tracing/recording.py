"""Record a call of an array-API function on stand-ins.

Each recorder takes the library's own function first. When a step is new, that is tried on models of
the arguments, with one entry each. So types, and errors, are the library's.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from math import prod
from typing import Any, ClassVar

import numpy as np

from .._types import Array
from .elementwise import ELEMENTWISE, elementwise_step
from .reshaping import REDUCING, indexed_dims, reduction_step, view_step
from .trace import Trace
from .values import TracedStep, TracedValue, Untraceable

Function = Callable[..., Any]


class Recorded:
    """A value in a trace. `StandIn` gives it an array's interface."""

    __slots__ = ("is_shared", "trace", "value")
    library: ClassVar[Any]  # A `Tracing`. Each library has a subclass of its own.

    def __init__(self, trace: Trace, value: TracedValue, is_shared: bool = False) -> None:
        self.trace, self.value = trace, value
        self.is_shared = is_shared  # Whether another array would have the same memory.


def is_recorded(value: Any) -> bool:
    return issubclass(type(value), Recorded)


def values_of(first: Recorded, args: Sequence[Any]) -> tuple[TracedValue, ...]:
    kind, trace = type(first), first.trace
    return tuple(
        [a.value if type(a) is kind and a.trace is trace else _met(trace, a) for a in args]
    )


def _met(trace: Trace, given: Any) -> TracedValue:
    if is_recorded(given):
        trace.refuse("an array comes from the tracing of another call")
    return trace.operand(given)


def _elementwise(name: str, function: Function, /, *args: Any, **options: Any) -> Recorded:
    first = args[0] if is_recorded(args[0]) else next(filter(is_recorded, args))
    if options or len(args) > ELEMENTWISE[name].arity:
        first.trace.refuse(f"{name} is not fused with these arguments")
    return recorded(first, name, function, args)


def recorded(
    first: Recorded, name: str, function: Function, args: Sequence[Any], *fixed: Any
) -> Recorded:
    """An elementwise step. `function` takes the arguments, and then any that are `fixed` in it."""
    values, trace = values_of(first, args), first.trace
    key = name, function, values, fixed
    return type(first)(trace, trace.step(key, _new_elementwise, first, args, key)[0])


def _new_elementwise(first: Recorded, args: Sequence[Any], key: Any) -> TracedStep:
    name, function, values, fixed = key
    library, models = first.library, _models(first, args, values)
    np.broadcast_shapes(*([1 if type(n) is not int else n for n in v.shape] for v in values))
    result = library.type_of(name, function, *models, *fixed)
    is_common = ELEMENTWISE[name].converts == "to common"
    common = library.type_of(name, _added, *models) if is_common else result
    numbers = [arg for arg, value in zip(args, values, strict=True) if value.is_number]
    return elementwise_step(name, values, numbers, result, common, library.has_wide_numbers)


def _added(*models: Array) -> Array:
    return reduce(operator.add, models)


def _models(first: Recorded, args: Sequence[Any], values: Sequence[TracedValue]) -> list[Any]:
    pairs = zip(args, values, strict=True)
    return [a if v.is_number else first.library.model(v, first.trace.first) for a, v in pairs]


def _pow(function: Function, base: Any, exponent: Any, /) -> Recorded:
    if type(exponent) is int and exponent in (2, 3):  # Far quicker as products.
        return recorded(base, "square" if exponent == 2 else "cube", function, [base], exponent)
    return _elementwise("pow", function, base, exponent)


def _clip(function: Function, x: Any, /, min: Any = None, max: Any = None) -> Recorded:
    if min is None:
        return _elementwise("clip above", _without_min(function), x, max)
    if max is None:
        return recorded(next(filter(is_recorded, (x, min))), "clip below", function, [x, min], None)
    return _elementwise("clip", function, x, min, max)


@cache
def _without_min(clip: Function) -> Function:
    return lambda x, high: clip(x, None, high)


def _astype(function: Function, x: Recorded, dtype: Any, /, *, copy: bool = True) -> Recorded:
    result = recorded(x, "astype", function, [x], dtype)
    return x if result.value.dtype == x.value.dtype and not copy else result


def _asarray(function: Function, x: Recorded, /, *, dtype: Any = None, device: Any = None) -> Any:
    if device is not None and device != x.trace.first.device:
        x.trace.refuse("asarray moves an array to another device")
    return x if dtype is None else _astype(x.library.xp.astype, x, dtype, copy=False)


def _full_like(function: Function, x: Recorded, /, fill_value: Any, *, dtype: Any = None) -> Any:
    x = x if dtype is None else _astype(x.library.xp.astype, x, dtype)
    return recorded(x, "full_like", x.library.xp.full_like, [x, fill_value])


def _reduction(
    name: str, function: Function, x: Recorded, /, *args: Any, **options: Any
) -> Recorded:
    if len(args) == 4 and args[2] is None:  # As cupy.sum calls the method, with no `out`.
        return _reduction(name, function, x, args[0], dtype=args[1], keepdims=args[3])
    axis = args[0] if args else options.get("axis", options.get("dim"))
    given = axis if type(axis) is tuple else (axis,)
    is_plain = axis is None or (given and all(type(i) is int for i in given))
    unknown = {*options} - {"axis", "dim", "keepdims", "keepdim", "dtype"}
    if not is_plain or len(args) > 1 or unknown:
        x.trace.refuse(f"{name} is not fused with these arguments")
    if options.get("dtype") is not None:
        x = _astype(x.library.xp.astype, x, options["dtype"])
    rank = len(x.value.shape)
    axes = tuple(range(rank) if axis is None or not rank else sorted(i % rank for i in given))
    sizes = [x.value.shape[i] for i in axes]
    if name == "mean" and not all(type(size) is int for size in sizes):
        x.trace.refuse("mean is over a size that is not known yet")
    values = values_of(x, [x, float(prod(sizes))] if name == "mean" else [x])

    def make() -> TracedStep:
        model = x.library.model(x.value, x.trace.first)
        result = x.library.type_of(name, partial(function, **options), model, *args)
        keepdims = bool(options.get("keepdims", options.get("keepdim")))
        return reduction_step(name, values, axes, keepdims, result)

    key = name, function, values, args, *options.items()
    return type(x)(x.trace, x.trace.step(key, make)[0])


def _view(x: Recorded, dims: tuple[int | None, ...]) -> Recorded:
    x.is_shared = True
    return type(x)(x.trace, x.trace.step((x.value, dims), view_step, x.value, dims)[0], True)


def indexed(x: Recorded, index: Any) -> Recorded:
    if (dims := indexed_dims(x.value.shape, index)) is None:
        x.trace.refuse("indexing is fused only where it adds or drops axes of length 1")
    return _view(x, dims)


def _expand_dims(function: Function, x: Recorded, /, axis: int = 0) -> Recorded:
    dims: list[int | None] = list(range(len(x.value.shape)))
    dims.insert(range(len(dims) + 1)[axis], None)
    return _view(x, tuple(dims))


def _squeeze(function: Function, x: Recorded, /, axis: int | tuple[int, ...]) -> Recorded:
    every = range(len(x.value.shape))
    dropped = [every[i] for i in (axis if isinstance(axis, tuple) else [axis])]
    if any(x.value.shape[i] != 1 for i in dropped):
        raise Untraceable("squeeze of an axis that is not of length 1")
    return _view(x, tuple(i for i in every if i not in dropped))


def permute_dims(function: Function | None, x: Recorded, /, axes: Sequence[int]) -> Recorded:
    if sorted(axes) != list(range(len(x.value.shape))):
        x.trace.refuse("permute_dims is not fused with these arguments")
    return _view(x, tuple(axes))


def matrix_transpose(function: Function | None, x: Recorded, /) -> Recorded:
    *batch, rows, columns = range(len(x.value.shape))
    return _view(x, (*batch, columns, rows))


RECORDERS: dict[str, Callable[..., Any]] = {
    **{name: partial(_elementwise, name) for name in ELEMENTWISE},
    **{name: partial(_reduction, name) for name in REDUCING},
    "pow": _pow,
    "clip": _clip,
    "astype": _astype,
    "asarray": _asarray,
    "full_like": _full_like,
    "zeros_like": partial(_full_like, fill_value=0),
    "ones_like": partial(_full_like, fill_value=1),
    "expand_dims": _expand_dims,
    "squeeze": _squeeze,
    "permute_dims": permute_dims,
    "matrix_transpose": matrix_transpose,
}
