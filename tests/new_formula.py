"""Formulas that the package has never seen, to prove that no compiler knows what softmax is."""

import numpy as np

from unisoftmax._backends import NUMPY
from unisoftmax._task import Task


def weighted_share(xp, along, x, weight, floor):
    """Independent reductions, so tiles merge with no rule."""
    return (x * weight - floor) / along.sum(weight) + along.max(x)


def softmin_entropy(xp, along, x):
    """Three rounds of reductions, and one result a slice."""
    d = -x - along.max(-x)
    y = xp.exp(d) / along.sum(xp.exp(d))
    return xp.log1p(along.sum(xp.exp(d)) - 1) - along.sum(y * d)


def run_fused(formula, axis, **operands):
    task = Task(formula, tuple(operands), (axis,), "float64", "float64")
    runner = NUMPY.runner(task, tuple(operands.values()))
    assert runner.fused, runner.reason
    return runner.run(*operands.values())


def check_independent(shape, axis):
    x, weight = np.random.default_rng(0).uniform(1, 2, (2, *shape))
    expected = (x * weight - 0.25) / weight.sum(axis, keepdims=True) + x.max(axis, keepdims=True)
    result = run_fused(weighted_share, axis, x=x, weight=weight, floor=0.25)
    np.testing.assert_allclose(result, expected, rtol=1e-13)


def check_dependent(shape, axis):
    x = np.random.default_rng(0).normal(size=shape)
    y = np.exp(-x) / np.exp(-x).sum(axis, keepdims=True)
    expected = -(y * np.log(y)).sum(axis, keepdims=True)
    np.testing.assert_allclose(run_fused(softmin_entropy, axis, x=x), expected, rtol=1e-11)
