"""The weighted logsumexp, entropy and the divergence against SciPy, in float64."""

import itertools

import numpy as np
import pytest
from scipy import special, stats

import unisoftmax as us

X, OTHER, WEIGHTS = np.random.default_rng(0).normal(size=(3, 4, 30, 5))


@pytest.mark.parametrize("axis", [0, 1, -1, (0, 2), None])
@pytest.mark.parametrize("weights", [None, 2.5, abs(WEIGHTS), WEIGHTS[0], WEIGHTS * (OTHER > 0)])
def test_logsumexp(weights, axis):
    for keepdims, sign, temperature in itertools.product([False, True], [False, True], [1, 0.3]):
        options = {"axis": axis, "keepdims": keepdims, "return_sign": sign}
        found = us.logsumexp(X, weights=weights, temperature=temperature, **options)
        with np.errstate(all="ignore"):
            expected = special.logsumexp(X / temperature, b=weights, **options)
        np.testing.assert_allclose(found, expected, rtol=1e-11, strict=True)


@pytest.mark.parametrize("axis", [0, 1])
def test_entropy_and_the_divergence(axis):
    p, q = special.softmax(X / 2, axis), special.softmax(OTHER / 2, axis)
    np.testing.assert_allclose(
        us.entropy(X, axis, temperature=2), stats.entropy(p, axis=axis), 1e-13
    )
    found = us.kl_divergence(X, OTHER, axis, temperature=2)
    np.testing.assert_allclose(found, stats.entropy(p, q, axis=axis), 1e-12)
