"""Every operation of the table, as a function, with values from all over its range."""

import numpy as np

import unisoftmax as us
from unisoftmax._call.public import function_of
from unisoftmax._functions.definition import define
from unisoftmax._functions.roles import Full, Values
from unisoftmax._graph.operations import OPERATIONS

_SPECIAL_USES = {
    "where": lambda xp, along, a, b: xp.where(a < 0, a, b),
    "astype": lambda xp, along, a, b: xp.astype(xp.astype(a, "float32"), "float64"),
    "gap": lambda xp, along, a, b: along.gap(xp.minimum(a, b), b),
    "spread": lambda xp, along, a, b: along.spread(xp.asarray(2)) * a,
    "logical_and": lambda xp, along, a, b: (a < 0) & (b < 0),
    "logical_or": lambda xp, along, a, b: (a < 0) | (b < 0),
    "logical_not": lambda xp, along, a, b: ~(a < 0),
}
NAMES = list(OPERATIONS)


def function_for(name):
    def formula(xp, along, a, b):
        if name in _SPECIAL_USES:
            return _SPECIAL_USES[name](xp, along, a, b)
        count = len(OPERATIONS[name].slopes) or (1 if name.startswith("is") else 2)
        return getattr(xp, name)(*(a, b)[:count])

    return function_of(define(a=Values(), b=Values(), gives=[Full()])(formula))


def whole_range(dtype):
    """Pairs: each special value with each other, and every magnitude with like and unlike ones."""
    info, rng = np.finfo(dtype), np.random.default_rng(0)
    edges = np.log([info.max, info.tiny]).astype(dtype)
    special = [0, 1, np.inf, np.nan, info.max, info.tiny, info.smallest_subnormal, 800, *edges]
    special = np.array([*special, *np.nextafter(edges, 0), np.nextafter(dtype(1), 0)], dtype)
    sizes = 2.0 ** rng.uniform(np.log2(info.smallest_subnormal), info.maxexp, 1000)
    sizes = np.concatenate([sizes, rng.uniform(0, 3, 500), rng.uniform(0, 1.1 * edges[0], 500)])
    a, b = np.meshgrid(*[np.concatenate([special, -special])] * 2)
    sizes = np.concatenate([sizes, -sizes]).astype(dtype)
    like = sizes * rng.uniform(0.5, 1, sizes.size).astype(dtype)
    return np.concatenate([a.ravel(), sizes, sizes]), np.concatenate([b.ravel(), like, sizes[::-1]])


def check_against_numpy(name, dtype, run):
    """`run` makes a call. Within 4 ulps; a subnormal result may be 0."""
    function, (a, b), info = function_for(name), whole_range(dtype), np.finfo(dtype)
    flushed = np.finfo(np.float32 if name == "astype" else dtype).tiny
    found = run(function, a, b)
    with us.portable(), np.errstate(all="ignore"):
        expected = function(a, b)
        # Where log(1 + exp(gap)) cancels the larger operand, that operand sets the error.
        size = np.maximum(abs(expected), abs(np.maximum(a, b)) if name == "logaddexp" else 0)
        ulps = 4
        if name == "pow" and dtype is np.float64:  # As if the exponent were a rounding off.
            ulps = ulps + np.nan_to_num(abs(np.log(size)), posinf=0)
        is_close = (
            abs(found - expected) <= np.where(size < np.inf, ulps * info.eps * size, 0) + flushed
        )
    wrong = ~(is_close | (found == expected) | np.isnan(found) & np.isnan(expected))
    assert not wrong.any(), (a[wrong][:5], b[wrong][:5], found[wrong][:5], expected[wrong][:5])


def fused(function, *operands):
    assert us.explain(function, *operands).fused
    return function(*operands)
