"""Faults that were found outside the harness, each with its right value."""

import mpmath
import numpy as np
import pytest

import unisoftmax as us
from conformance import oracle


@pytest.mark.parametrize("temperature", [1e-30, 1e-3, 1e3])
@pytest.mark.parametrize("size", [1e-4, 1e8])
def test_a_backward_does_not_underflow_before_its_temperature_acts(temperature, size, backend):
    tail = np.geomspace(2e-38, 1e-30, 50, dtype=np.float32)
    y = np.stack([np.ones_like(tail), tail], 1)
    grad = np.tile(np.float32([0, size]), (50, 1))
    found = us.softmax_backward(*map(backend.from_numpy, (grad, y)), temperature=temperature)
    oracle.softmax_backward(grad, y, temperature=temperature).check(backend.to_numpy(found))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("length", [30, 1000, 4000])
@pytest.mark.parametrize("axis", [0, 1])
def test_terms_just_under_half_a_rounding_are_not_lost_beside_a_tie(axis, length, dtype, backend):
    x = np.full((length, 16), np.log(0.49 * np.finfo(dtype).eps), dtype)
    x[0], x[1] = -0.01, 0
    x = np.ascontiguousarray(np.moveaxis(x, 0, axis))
    found = us.log_softmax(backend.from_numpy(x), axis)
    oracle.log_softmax(x, axis).check(backend.to_numpy(found))


@pytest.mark.parametrize("as_array", [False, True])
@pytest.mark.parametrize("size", [1e35, 1e-35])
def test_a_temperature_as_extreme_as_the_logits(size, as_array, backend):
    temperature = backend.from_numpy(np.float32(size)) if as_array else size
    found = us.softmax(backend.from_numpy(np.float32([0, size])), temperature=temperature)
    np.testing.assert_allclose(backend.to_numpy(found), 1 / (1 + np.exp([1, -1])), rtol=1e-6)


@pytest.mark.parametrize("kind", ["number", "list", "array"])
@pytest.mark.parametrize(
    ("dtype", "temperature", "x"),
    [
        ("float32", 3e38, [-3e38, 3e38]),
        ("float32", 1e39, [-3e38, 3e38]),
        ("float32", 1e300, [-3e38, 3e38]),
        ("float32", 2e-38, [1e-37, 1.05e-37]),
        ("float32", 1e-39, [1e-37, 1.05e-37]),
        ("float32", 1e-45, [0.5, 0.5 + 2**-24]),
        ("float32", 1e-60, [0, 1e-30]),
        ("float32", 1e-300, [3e38, 2.9e38]),
        ("float64", 1.7e308, [-1.7e308, 1.7e308]),
        ("float64", 3e-308, [1e-307, 1.1e-307]),
    ],
)
def test_no_temperature_is_clamped(dtype, temperature, x, kind, backend):
    x, given = np.array(x, dtype), temperature
    if kind != "number":
        given = [temperature] if kind == "list" else backend.from_numpy(np.array([temperature]))
    with mpmath.workprec(300):
        gap = (mpmath.mpf(float(x[0])) - mpmath.mpf(float(x[1]))) / temperature
        logs = [-mpmath.log1p(mpmath.exp(sign * gap)) for sign in (-1, 1)]
    with np.errstate(over="ignore"):
        expected = np.array(logs, float).astype(dtype)
    found = backend.to_numpy(us.log_softmax(backend.from_numpy(x), temperature=given))
    np.testing.assert_allclose(found, expected, rtol=20 * np.finfo(dtype).eps)


def test_a_label_out_of_range_is_not_ignored_in_a_means_divisor(backend):
    x, labels = np.zeros((2, 2), np.float32), np.int32([0, 7])
    found = us.cross_entropy_backward(1.0, *map(backend.from_numpy, (x, labels)), reduction="mean")
    np.testing.assert_allclose(backend.to_numpy(found)[0], [-0.25, 0.25], rtol=1e-6)
    oracle.cross_entropy_backward(1.0, x, labels, reduction="mean").check(backend.to_numpy(found))


def test_weights_bring_back_a_whole_tile_that_lies_too_low_for_exp(backend):
    x = np.repeat(np.float32([0, -130]), [1, 400_000])
    weights = np.where(x == 0, np.float32(1e-30), np.float32(1e30))
    exact = np.log(np.exp(x.astype(float)) @ weights)
    found = us.logsumexp(backend.from_numpy(x), weights=backend.from_numpy(weights))
    np.testing.assert_allclose(backend.to_numpy(found), exact, rtol=1e-6)
