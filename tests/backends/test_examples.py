"""Each example is written once, and runs on every back end."""

from types import SimpleNamespace

import numpy as np
import pytest

from examples import attention, classifier, mixture, sampling, segmentation


@pytest.fixture
def run(backend, monkeypatch):
    """Call an example with this back end's arrays, and give its results as NumPy's."""
    if backend.name == "tensorflow":  # It has no array-API namespace.
        import tensorflow as tf

        xp = SimpleNamespace(
            matrix_transpose=tf.linalg.matrix_transpose,
            log=tf.math.log,
            sum=tf.reduce_sum,
            argmax=tf.argmax,
        )
        for example in (attention, classifier, mixture, sampling):
            monkeypatch.setattr(example, "array_namespace", lambda _: xp)

    def run(function, *arrays, layout="contiguous", **options):
        results = function(
            backend.from_numpy(arrays[0], layout), *map(backend.from_numpy, arrays[1:]), **options
        )
        results = results if isinstance(results, tuple) else (results,)
        assert all(map(backend.owns, results))
        return [backend.to_numpy(result) for result in results]

    return run


def normalized(weights, axis=-1):
    return weights / weights.sum(axis, keepdims=True)


def test_attention_ignores_padding_and_has_the_right_gradient(run):
    rng, lengths = np.random.default_rng(0), [5, 2, 0]
    *inputs, grad = rng.normal(size=(4, 3, 5, 4))

    def unpadded(queries, keys, values):
        rows = zip(queries, keys, values, lengths, strict=True)
        return np.array([normalized(np.exp(q @ k[:n].T / 2)) @ v[:n] for q, k, v, n in rows])

    output, weights = run(attention.attention, *inputs, np.arange(5) < np.c_[lengths])
    np.testing.assert_allclose(output, unpadded(*inputs), rtol=1e-11)
    gradients, directions = (
        run(attention.attention_backward, grad, weights, *inputs),
        rng.normal(size=(3, 3, 5, 4)),
    )
    slope = (unpadded(*(inputs + 1e-30j * directions)) * grad).sum().imag * 1e30  # A complex step.
    assert (gradients * directions).sum() == pytest.approx(slope, rel=1e-11)


def test_sampling_follows_each_rows_temperature(run):
    draws, logits, allowed = 4000, np.float32([9, 1, 0, 2]), np.array([False, True, True, True])
    temperatures = np.repeat(np.float32([1e-30, 1, 4]), draws)
    uniform = np.random.default_rng(0).uniform(1e-6, 1 - 1e-6, (3 * draws, 4)).astype("float32")
    (tokens,) = run(
        sampling.sample, np.tile(logits, (3 * draws, 1)), temperatures, allowed, uniform
    )
    shares = [np.bincount(row, minlength=4) / draws for row in tokens.reshape(3, draws)]
    expected = [[0, 0, 0, 1], *(normalized(np.exp(logits / t) * allowed) for t in (1, 4))]
    np.testing.assert_allclose(shares, expected, rtol=0.15)


def test_the_e_step_survives_an_outlier(run):
    points, means = np.array([[0.0], [1.0], [1000.0]]), np.array([[-1.0], [1.0]])
    shares, likelihoods = run(mixture.e_step, points, means, np.ones((2, 1)), np.log([0.25, 0.75]))
    joint = np.log([0.25, 0.75]) - (points - means.T) ** 2 / 2 - np.log(2 * np.pi) / 2
    np.testing.assert_allclose(likelihoods, np.logaddexp(*joint.T), rtol=1e-14)
    np.testing.assert_allclose(shares, [*normalized(np.exp(joint[:2])), [0, 1]], rtol=1e-14)


def test_the_classifier_follows_plain_gradient_descent(run):
    rng = np.random.default_rng(0)
    labels, expected = rng.integers(3, size=60), np.zeros((3, 3))
    features = 3 * np.eye(3)[labels] + rng.normal(size=(60, 3))
    weights, loss = run(classifier.train, features, labels, expected, steps=8, rate=0.5)
    for _ in range(8):
        expected = (
            expected
            - 0.5 * features.T @ (normalized(np.exp(features @ expected)) - np.eye(3)[labels]) / 60
        )
    np.testing.assert_allclose(weights, expected, rtol=1e-11)
    assert loss < np.log(3) / 4


@pytest.mark.parametrize("form", ["NCHW", "NCHW stored channels-last", "NHWC"])
def test_the_segmentation_head(form, run, backend):
    rng = np.random.default_rng(0)
    logits, labels = rng.normal(size=(2, 5, 6, 7)), rng.integers(5, size=(2, 6, 7), dtype=np.uint8)
    probabilities = normalized(np.exp(logits), 1)
    losses = -np.log(np.take_along_axis(probabilities, labels[:, None], 1)[:, 0])
    labels[:, 0] = segmentation.UNLABELLED
    channels = -1 if form == "NHWC" else 1
    layout = (
        "channels-last" if "last" in form and "channels-last" in backend.layouts else "contiguous"
    )
    found = run(
        segmentation.head,
        np.moveaxis(logits, 1, channels),
        labels,
        layout=layout,
        channels=channels,
    )
    np.testing.assert_allclose(found[0], np.moveaxis(probabilities, 1, channels), rtol=1e-14)
    np.testing.assert_allclose(found[1], losses[:, 1:].mean(), rtol=1e-13)
