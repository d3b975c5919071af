"""Functions that the package has never seen, each with its true value in plain NumPy."""

from math import inf

import numpy as np

from unisoftmax._call.public import function_of
from unisoftmax._functions.definition import define
from unisoftmax._functions.roles import Full, Logits, Mask, PerSlice, Temperature, Values
from unisoftmax._functions.steps import masked, shifted, weighted


@function_of
@define(x=Values(), gives=[PerSlice()])
def kurtosis(xp, along, x):
    """Three rounds, each of which needs the last."""
    count = xp.astype(along.length, x.dtype)
    centred = x - along.sum(x) / count
    z = centred / xp.sqrt(along.sum(centred * centred) / count)
    return along.sum((z * z) * (z * z)) / count


@function_of
@define(x=Values(), gives=[PerSlice(), Full()])
def polar(xp, along, x):
    """Two outputs, one per slice and one full."""
    largest = along.max(abs(x))
    norm = largest * xp.sqrt(along.sum((x / largest) * (x / largest)))
    return xp.log(norm), x / norm


@function_of
@define(x=Values(), weight=Values(), gives=[Full()])
def share(xp, along, x, weight):
    """The weight may be broadcast along any axes."""
    return xp.tanh(x * weight) / along.sum(weight)


@define(x=Logits(), mask=Mask(), temperature=Temperature(), gives=[PerSlice()])
def _entropy(xp, along, x, mask=None, temperature=None):
    """Its last sum has no merge rule."""
    s = shifted(xp, along, masked(xp, x, mask), temperature)
    return s.log_total() - along.sum(weighted(xp, s.e, s.d)) / s.total()


@_entropy.gradient_to("x")
def _entropy_backward(xp, along, x, y, grad, mask=None, temperature=None):
    s = shifted(xp, along, masked(xp, x, mask), temperature)
    slope = s.e / s.total() * xp.where(s.d == -inf, 0.0, s.log_total() - s.d - y)
    return slope * (grad if temperature is None else grad / temperature)


entropy = function_of(_entropy)


def true_kurtosis(x, axis):
    centred = x - x.mean(axis, keepdims=True)
    return ((centred**4).mean(axis) / (centred**2).mean(axis) ** 2,)


def true_polar(x, axis):
    norm = np.sqrt((x * x).sum(axis, keepdims=True))
    return np.log(norm).squeeze(axis), x / norm


def true_share(x, weight, axis):
    x, weight = np.broadcast_arrays(x, weight)
    return (np.tanh(x * weight) / weight.sum(axis, keepdims=True),)


def true_entropy(x, temperature, axis):
    p = np.exp(x / temperature) / np.exp(x / temperature).sum(axis, keepdims=True)
    return (-(p * np.log(p)).sum(axis),)


def _tempered(x, temperature, axis):
    return entropy(x, temperature=temperature, axis=axis)


# For each: ours, its true value, and the shapes of its other operands for a shape and an axis.
CASES = {
    "three rounds": (kurtosis, true_kurtosis, lambda shape, axis: []),
    "two outputs": (polar, true_polar, lambda shape, axis: []),
    "a weight a slice": (share, true_share, lambda shape, axis: [_kept(shape, axis)]),
    "a weight an entry": (share, true_share, lambda shape, axis: [shape[1:]]),
    "one weight": (share, true_share, lambda shape, axis: [()]),
    "a backward by hand": (_tempered, true_entropy, lambda shape, axis: [()]),
}


class Example:
    """One case on float64 operands."""

    def __init__(self, name, shape, axis):
        self._ours, self._true, others = CASES[name]
        self._axis, self._rng = axis, np.random.default_rng(0)
        x = self._rng.gamma(2, size=shape) - 1
        self.operands = [x, *(np.asarray(self._rng.uniform(1, 2, s)) for s in others(shape, axis))]
        self.values = self._true(*self.operands, axis)
        self.grads = tuple(np.asarray(self._rng.uniform(1, 2, v.shape)) for v in self.values)

    def __call__(self, *operands):
        results = self._ours(*operands, axis=self._axis)
        return results if isinstance(results, tuple) else (results,)

    def check(self, results):
        for found, true in zip(results, self.values, strict=True):
            assert (found.shape, found.dtype) == (true.shape, true.dtype)
            assert np.abs(found - true).max() <= 1e-12 * np.abs(true).max()

    def derivatives(self, k, direction):
        """Of each result, along a direction of operand `k`, by a complex step."""
        moved = [a + 1e-40j * direction if i == k else a for i, a in enumerate(self.operands)]
        return [value.imag * 1e40 for value in self._true(*moved, self._axis)]

    def check_gradients(self, gradients):
        for k, (found, operand) in enumerate(zip(gradients, self.operands, strict=True)):
            assert (found.shape, found.dtype) == (operand.shape, operand.dtype)
            for direction in self._rng.normal(size=(3, *operand.shape)):
                pairs = zip(self.grads, self.derivatives(k, direction), strict=True)
                terms = np.concatenate([np.ravel(grad * slope) for grad, slope in pairs])
                assert abs((found * direction).sum() - terms.sum()) <= 1e-11 * abs(terms).sum()


def _kept(shape, axis):
    return tuple(1 if i in np.atleast_1d(axis) else size for i, size in enumerate(shape))
