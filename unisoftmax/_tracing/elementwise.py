"""The array API's elementwise functions, as steps of a trace."""

from collections.abc import Callable, Sequence
from functools import cache
from math import log, nan
from typing import Any, Literal, NamedTuple

from .._graph.operations import OPERATIONS
from .._graph.recorder import Along, Recorder, Symbol, Types
from .._graph.task import Formula, Port, Task
from .._shapes import aligned, common_shape
from .._types import FLOATS, HALVES, INTEGERS, Array, Namespace, integer_range
from .trace import step_of
from .values import TracedStep, TracedValue, Untraceable

_WHOLE_INTEGERS = ("int32", "int64")  # Narrower ones would have to wrap round.


class Elementwise(NamedTuple):
    formula: Callable[..., Array]  # Of `xp` and the arguments.
    arity: int = 1
    # What the arguments are converted to: the result's type, or the type that they share.
    converts: Literal["to result", "to common"] = "to result"
    serves: Sequence[str] = FLOATS  # Those types.


def _tabled(name: str, serves: Sequence[str] = FLOATS) -> Elementwise:
    arity = len(OPERATIONS[name].slopes) or 1 + (name in ("logical_and", "logical_or"))
    return Elementwise(lambda xp, *args: getattr(xp, name)(*args), arity, serves=serves)


def _comparison(formula: Callable[..., Array]) -> Elementwise:
    def compare(xp: Namespace, *args: Array) -> Array:
        return formula(*(xp.astype(a, "int32") if a.dtype == "bool" else a for a in args))

    return Elementwise(compare, 2, "to common", (*FLOATS, *INTEGERS, "bool"))


def _raised(xp: Namespace, x: Array, low: Array) -> Array:
    return xp.where((x < low) | (low != low), low, x)  # At the limit the gradient is all x's.


def _lowered(xp: Namespace, x: Array, high: Array) -> Array:
    return xp.where((x > high) | (high != high), high, x)


def _sign(xp: Namespace, x: Array) -> Array:
    zero, one = xp.asarray(0, x.dtype), xp.asarray(1, x.dtype)
    return xp.where(x > 0, one, xp.where(x < 0, -one, xp.where(x == 0, zero, nan)))


_NUMBERS, _ANY = (*FLOATS, *_WHOLE_INTEGERS), (*FLOATS, *_WHOLE_INTEGERS, "bool")
ELEMENTWISE: dict[str, Elementwise] = {
    **{
        name: _tabled(name)
        for name in ("divide", "exp", "expm1", "log", "log1p", "logaddexp", "pow", "sqrt", "tanh")
    },
    **{
        name: _tabled(name, _NUMBERS)
        for name in ("abs", "add", "maximum", "minimum", "multiply", "negative", "subtract")
    },
    **{f"logical_{name}": _tabled(f"logical_{name}", ["bool"]) for name in ("and", "or", "not")},
    **{
        name: _tabled(name)._replace(converts="to common")
        for name in ("isfinite", "isinf", "isnan")
    },
    "equal": _comparison(lambda a, b: a == b),
    "not_equal": _comparison(lambda a, b: a != b),
    "less": _comparison(lambda a, b: a < b),
    "less_equal": _comparison(lambda a, b: a <= b),
    "greater": _comparison(lambda a, b: a > b),
    "greater_equal": _comparison(lambda a, b: a >= b),
    "logical_xor": Elementwise(lambda xp, a, b: (a | b) & ~(a & b), 2, serves=["bool"]),
    "where": _tabled("where", _ANY),
    "astype": Elementwise(lambda xp, x: x, serves=_ANY),
    "positive": Elementwise(lambda xp, x: x, serves=_NUMBERS),
    "square": Elementwise(lambda xp, x: x * x, serves=_NUMBERS),
    "cube": Elementwise(lambda xp, x: x * x * x, serves=_NUMBERS),
    "reciprocal": Elementwise(lambda xp, x: 1 / x),
    "log2": Elementwise(lambda xp, x: xp.log(x) / log(2)),
    "log10": Elementwise(lambda xp, x: xp.log(x) / log(10)),
    "sign": Elementwise(_sign),
    "clip": Elementwise(lambda xp, x, a, b: _lowered(xp, _raised(xp, x, a), b), 3, serves=_NUMBERS),
    "clip below": Elementwise(_raised, 2, serves=_NUMBERS),
    "clip above": Elementwise(_lowered, 2, serves=_NUMBERS),
    "full_like": Elementwise(lambda xp, x, number: number, 2, serves=_ANY),
}


def elementwise_step(
    name: str,
    args: tuple[TracedValue, ...],
    numbers: Sequence[Any],
    result: str,
    common: str,
    wide_numbers: bool,
) -> TracedStep:
    """`result` and `common` are the library's types. `numbers` are those among the arguments."""
    entry = ELEMENTWISE[name]
    dtype = result if entry.converts == "to result" else common
    if dtype not in entry.serves or (dtype in INTEGERS and not _all_fit(args, numbers, dtype)):
        raise Untraceable(f"{name} in {dtype} is not among the steps that are fused")
    read_as = ["bool" if name == "where" and not k else dtype for k in range(len(args))]
    if wide_numbers and name in ("multiply", "divide") and dtype in HALVES:
        read_as = ["float32" if arg.is_number else dtype for arg in args]
    shape = common_shape([arg.shape for arg in args])
    inputs = tuple(
        Port(
            f"an operand of {name}",
            "full",
            arg.dtype,
            as_type,
            aligned(arg.shape, shape),
            "an error",
        )
        for arg, as_type in zip(args, read_as, strict=True)
    )
    output = Port(name, "full", result, result, tuple(range(len(shape))))
    task = Task(name, formula_of(name), inputs, (output,), len(shape), (), Types(""))
    return step_of(task, args, reduces=False)


def _all_fit(args: Sequence[TracedValue], numbers: Sequence[Any], dtype: str) -> bool:
    """Libraries differ on an integer that has to be cut down to fit."""
    has_floats = any(arg.dtype in FLOATS for arg in args)
    return not has_floats and all(int(number) in integer_range(dtype) for number in numbers)


@cache
def formula_of(name: str) -> Formula:
    def formula(xp: Recorder, along: Along, *args: Symbol) -> list[Symbol]:
        return [ELEMENTWISE[name].formula(xp, *args)]

    return formula
