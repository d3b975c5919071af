"""The generated exp, expm1, log1p and half-precision conversions, on their own."""

import ml_dtypes
import mpmath
import numpy as np
import pytest

import unisoftmax as us
from tests.fresh import forget_calls
from unisoftmax._call.public import function_of
from unisoftmax._functions.definition import define
from unisoftmax._functions.roles import Full, Values
from unisoftmax._kernels.cpu import target


def elementwise(name, values, result):
    @function_of
    @define(x=Values(), gives=[Full()])
    def function(xp, along, x):
        return getattr(xp, name)(x) if name else xp.where(x < 0, x, x)

    assert us.explain(function, values, dtype=result).fused
    return function(values, dtype=result)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("name", "sign", "largest"),
    [("exp", -1, 87), ("expm1", -1, 87), ("log1p", 1, 1e30), ("exp", 1, 88), ("log", 1, 1e30)],
)
def test_within_one_rounding(name, sign, largest, dtype):
    sizes = np.concatenate([np.geomspace(1e-30, largest, 1500), np.linspace(0.001, 3, 1500)])
    values = (sign * sizes).astype(dtype)
    found = elementwise(name, values, dtype)
    with mpmath.workprec(200):
        errors = [
            float(y / getattr(mpmath, name)(x) - 1)
            for x, y in zip(values.tolist(), found.tolist(), strict=True)
        ]
    assert np.abs(errors).max() <= np.finfo(dtype).eps


@pytest.mark.parametrize("build", target.runnable_builds())
@pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])
def test_every_half_is_read_exactly_and_written_to_nearest_even(half, build, monkeypatch):
    monkeypatch.setattr(target, "host", lambda: target.BUILDS[build])
    forget_calls()
    every = np.arange(2**16, dtype=np.uint16).view(half)
    with np.errstate(all="ignore"):
        exact = every.astype(np.float32)
        np.testing.assert_array_equal(elementwise(None, every, "float32"), exact)
        ties = exact[:-1] / 2 + exact[1:] / 2
        singles = np.concatenate(
            [exact, ties, np.nextafter(ties, 0), ties * 1.0000002, np.float32([65520, 1e38])]
        )
        found = elementwise(None, singles, np.dtype(half).name)
        np.testing.assert_array_equal(
            found.astype(np.float32), singles.astype(half).astype(np.float32)
        )
    forget_calls()


@pytest.mark.parametrize("build", target.runnable_builds())
def test_the_exponential_of_a_gap_is_within_its_own_bound(build, monkeypatch):
    @function_of
    @define(x=Values(), gives=[Full()])
    def function(xp, along, x):
        return xp.exp(along.gap(x, 0.0))

    monkeypatch.setattr(target, "host", lambda: target.BUILDS[build])
    forget_calls()
    x = -np.concatenate([np.linspace(0, 87, 10**6), np.geomspace(1e-30, 2, 10**6)], dtype="float32")
    found, edges = function(x), function(np.float32([0, -200, -3e38, -np.inf, np.nan]))
    forget_calls()
    true, info = np.exp(x.astype("float64")), np.finfo("float32")
    assert (abs(found - true) <= (1.5 + abs(x) / 8) * info.eps * true + info.tiny).all()
    np.testing.assert_array_equal(edges, [1, 0, 0, 0, np.nan])
