"""Inputs, the same on every run. Patterns share an array, since new shapes cost compiles."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from .. import oracle
from ..oracle.formats import Array
from ..oracle.slices import Axis, Slices
from ..trials.call import Call

FLOATS = ("float32", "float64")
LENGTH = 37
"""The usual slice: longer than a vector, and a multiple of none."""

DISTRIBUTIONS = ("softmax", "log_softmax")
FORWARDS = (*DISTRIBUTIONS, "logsumexp", "cross_entropy")
MEASURES = ("entropy", "kl_divergence")
"""Forward functions with no public backward."""
BACKWARDS = tuple(f"{name}_backward" for name in FORWARDS)
FAMILY = (*FORWARDS, *MEASURES, *BACKWARDS)
WITH_MASK = (*FORWARDS, *MEASURES, "logsumexp_backward", "cross_entropy_backward")
WITH_TEMPERATURE = (*DISTRIBUTIONS, *BACKWARDS[:2], *WITH_MASK[2:])
WITH_OUT = (*WITH_TEMPERATURE[:4], "cross_entropy_backward")


def generator(*shape: int) -> np.random.Generator:
    return np.random.default_rng([len(shape), *shape])


def normal(
    shape: Sequence[int], dtype: Any = "float32", spread: float = 3.0, seed: int = 0
) -> Array:
    return np.asarray(generator(*shape, seed).normal(0, spread, shape)).astype(dtype)


def overflowing(dtype: Any) -> float:
    """A gap whose exponential overflows this type."""
    return 900.0 if dtype == "float64" else 120.0


def _raised(row: Array, positions: Any, height: float) -> Array:
    row[positions] += height
    return row


# Each makes a row from standard normal noise `z` and an overflowing gap. There are more than a
# vector has lanes, so that as columns they fill one and leave a tail.
_PATTERNS: dict[str, Callable[[Array, float], Array]] = {
    # Padding with zeros swamps it, and losing either end changes every entry.
    "heavy ends": lambda z, tall: _raised(z - 1000, [0, -1], np.log(len(z))),
    # Every addition to a running sum rounds the same way.
    "one and a long tail": lambda z, tall: _raised(0 * z - 17, len(z) // 3, 17),
    "tall last": lambda z, tall: _raised(z, -1, tall),
    "rising": lambda z, tall: np.linspace(480, 500, len(z)),
    "ordinary": lambda z, tall: 3 * z,
    "tall first": lambda z, tall: _raised(z - 2 * tall, 0, tall),
    "flat": lambda z, tall: 0 * z + 0.25,
    "wide": lambda z, tall: tall / 4 * z,
    "nearly flat": lambda z, tall: z / 1000,
    "falling": lambda z, tall: np.linspace(0, -tall, len(z)),
    "ties": lambda z, tall: np.round(z).clip(max=1),
    "far below zero": lambda z, tall: 2 * z - 3e4,
    "far above zero": lambda z, tall: 2 * z + 5e4,
    "one low outlier": lambda z, tall: _raised(z, len(z) // 2, -100 * tall),
    "two clusters": lambda z, tall: z + tall / 2 * (z > 0),
    "sawtooth": lambda z, tall: np.arange(len(z)) % 7 - 2.5,
    "rising steeply": lambda z, tall: z + np.linspace(-9 * tall, 0, len(z)),
    "saturated": lambda z, tall: _raised(z, len(z) // 2, 30),
    "two levels": lambda z, tall: _raised(0 * z - 0.4, len(z) // 2, 0.4),
}
PATTERNS = tuple(_PATTERNS)


def rows(length: int = LENGTH, dtype: Any = "float32", patterns: Sequence[str] = PATTERNS) -> Array:
    """One row for each pattern."""
    return _rows(length, dtype, tuple(patterns)).copy()


@functools.lru_cache(maxsize=160)  # Enough for one check, which each back end then repeats.
def _rows(length: int, dtype: Any, patterns: tuple[str, ...]) -> Array:
    noise = generator(length).standard_normal((len(patterns), length))
    made = [_PATTERNS[name](z, overflowing(dtype)) for name, z in zip(patterns, noise, strict=True)]
    return np.array(made, dtype)


def few_rows(length: int, dtype: Any, turn: int) -> Array:
    """For long slices: the most telling pattern, and two others that change with `turn`."""
    others = PATTERNS[1:]
    return rows(
        length, dtype, [PATTERNS[0], *(others[(2 * turn + k) % len(others)] for k in (0, 1))]
    )


def with_holes(x: Array) -> Array:
    """`-inf` in some entries of each row, never all: at either end, in runs, and at the peak."""
    x, length = x.copy(), x.shape[-1]
    position, noise = np.arange(length), generator(length, 1).random(length)
    for k, row in enumerate(x):
        holes = [
            position < length * 3 // 4,
            position > length // 4,
            noise < 0.5,
            position == row.argmax(),
            position < length - 1,
            position > 0,
            position == 0,
        ][k % 7]
        row[holes & ~np.all(holes)] = -np.inf
    return x


def special_rows(length: int = LENGTH, dtype: Any = "float32") -> Array:
    """Each kind of special slice, between ordinary ones. It has the shape of `rows`."""
    x = normal((len(PATTERNS), length), dtype)
    x[1, : length * 3 // 4] = x[2, 1::2] = x[3] = x[8, 1:] = x[11, :-1] = -np.inf
    x[5, -1] = x[7, 0] = x[8, 0] = np.nan
    x[6, length // 2] = x[7, -1] = x[9, [0, -1]] = np.inf
    return x


def both_ways(x: Array) -> Iterator[tuple[Array, int]]:
    """The same slices as rows and as columns, with their axis."""
    yield x, -1
    yield np.ascontiguousarray(x.T), 0


def labels(x: Array, axis: Axis) -> Array:
    """In turn the largest entry, the last, the first and one at random."""
    slices = Slices(x.shape, axis)
    turn = np.arange(slices.count) % 4
    anywhere = generator(*x.shape).integers(0, slices.length, slices.count)
    largest = slices.rows(x).astype(np.float64).argmax(axis=1)
    chosen = np.choose(turn, [anywhere, slices.length - 1, 0, largest])
    chosen[-2:] = largest[-2:]  # Among the patterns, the saturated row.
    return chosen.astype(np.int32).reshape(slices.reduced_shape)


def probabilities(x: Array, axis: Axis, mask: Array | None = None) -> Array:
    """Unnormalised weights, 0 at dead entries and some others. The last two slices are one-hot."""
    slices = Slices(x.shape, axis)
    live = x.astype(np.float64) > -np.inf
    logits = slices.rows(np.where(live if mask is None else live & mask, x.astype(float), -np.inf))
    weights = generator(*x.shape, 2).uniform(-0.5, 4, logits.shape).clip(min=0) / max(
        slices.length, 1
    )
    weights[-2:] = logits[-2:] == logits[-2:].max(axis=1, keepdims=True, initial=-np.inf)
    return slices.from_rows(np.where(logits > -np.inf, weights, 0)).astype(x.dtype, order="C")


def other_logits(x: Array) -> Array:
    """Entry by entry, in turn: moved a little, moved far, and left as they are."""
    noise = normal(x.shape, np.float64, 1.0, seed=4)
    sizes = np.resize([1e-3, 2.0, 0.0, 0.1], x.shape)
    with np.errstate(all="ignore"):
        return np.asarray(x.astype(np.float64) + noise * sizes).astype(x.dtype)


def cotangent(function: str, x: Array, axis: Axis = -1, *, keepdims: bool = False) -> Array:
    """A gradient for the result of a forward function."""
    slices = Slices(x.shape, axis)
    reduced = slices.kept_shape if keepdims else slices.reduced_shape
    shape = x.shape if function in DISTRIBUTIONS else reduced
    grad = np.asarray(normal(shape, np.float64, 1.0, seed=3) + 0.5)
    if function in DISTRIBUTIONS and x.size:
        # A loss's gradient: in the last two slices it reaches the largest entry alone.
        flat, logits = slices.rows(grad).copy(), slices.rows(x).astype(np.float64)
        if slices.count > 2:
            flat[-2:] *= logits[-2:] == logits[-2:].max(axis=1, keepdims=True)
        grad = slices.from_rows(flat)
    return grad.astype(x.dtype, order="C")


@np.errstate(all="ignore")
def call_for(
    function: str, x: Array, axis: Axis = -1, *, soft: bool = False, **keywords: Any
) -> Call:
    """A call of any function on the logits `x`, with the other arrays that it needs.

    The target is labels, or probabilities if `soft` or if labels cannot name an entry.
    """
    forward = function.removesuffix("_backward")
    arrays = [x]
    if forward == "cross_entropy":
        soft = soft or not isinstance(axis, int) or not x.size or not x.ndim
        arrays.append(probabilities(x, axis, keywords.get("mask")) if soft else labels(x, axis))
    if forward == "kl_divergence":
        arrays.append(other_logits(x))
    if forward != function:
        if forward in DISTRIBUTIONS:
            arrays = [getattr(oracle, forward)(x, axis).value.astype(x.dtype, order="C")]
        arrays.insert(0, cotangent(forward, x, axis, keepdims=keywords.get("keepdims", False)))
    return Call.of(function, *arrays, axis=axis, **keywords)


def calls_for(
    functions: Sequence[str], x: Array, axis: Axis = -1, **keywords: Any
) -> Iterator[Call]:
    """A call of each function, and of cross_entropy with each kind of target."""
    for function in functions:
        yield call_for(function, x, axis, **keywords)
        if function.startswith("cross_entropy") and isinstance(axis, int):
            yield call_for(function, x, axis, soft=True, **keywords)


def changed(call: Call, **arguments: Any) -> Call:
    """`call` with these arguments added or replaced."""
    return Call(call.function, {**call.arguments, **arguments}, **call.manner)
