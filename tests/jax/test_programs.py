"""Our functions inside jitted programs, where XLA joins them to the steps before."""

import contextlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import unisoftmax as us


@pytest.fixture(autouse=True, params=[contextlib.nullcontext, us.portable])
def path(request):
    with request.param():
        yield


def test_a_scaled_saturated_row_keeps_its_top_entry():
    found = jax.jit(lambda x: us.log_softmax(x * 0.3))(jnp.float32([100, 0]))
    np.testing.assert_allclose(found, [-np.exp(-30), -30], rtol=1e-5)


def test_the_gradient_behind_a_scale():
    found = jax.jit(jax.grad(lambda x: us.log_softmax(x * 0.3)[1]))(jnp.float32([7, 1]))
    np.testing.assert_allclose(found, np.array([-0.3, 0.3]) / (1 + np.exp(-1.8)), rtol=1e-6)


def test_huge_logits_give_one_hot_rows():
    x = np.random.default_rng(0).normal(size=(256, 100)).astype("float32")
    found = jax.jit(lambda x: us.softmax(x * 3e13))(x)
    np.testing.assert_array_equal(found, x == x.max(1, keepdims=True))


def test_a_training_step_with_scaled_logits_matches_float64():
    rng = np.random.default_rng(0)
    tokens, labels = rng.normal(size=(8, 12, 16)), rng.integers(50, size=8)
    weights = [rng.normal(size=shape) / 3 for shape in [(16, 16), (16, 50)]]

    def loss(softmax, cross_entropy, weights, tokens):
        attention = softmax(tokens @ weights[0] @ tokens.mT * 0.25)
        logits = (attention @ tokens).mean(1) @ weights[1]
        return cross_entropy(30 * jnp.tanh(logits / 30) / 0.7, labels).mean()

    def native(x, labels):
        return -jax.nn.log_softmax(x)[np.arange(8), labels]

    step = jax.jit(jax.value_and_grad(loss, 2), static_argnums=(0, 1))
    value, gradients = step(us.softmax, us.cross_entropy, weights, tokens)
    with jax.enable_x64():
        true_value, true_gradients = step(jax.nn.softmax, native, weights, tokens)
    assert (value.dtype, true_value.dtype) == ("float32", "float64")
    np.testing.assert_allclose(value, true_value, rtol=1e-6)
    for found, true in zip(*jax.device_get((gradients, true_gradients)), strict=True):
        assert np.linalg.norm(found - true) < 2e-6 * np.linalg.norm(true)
