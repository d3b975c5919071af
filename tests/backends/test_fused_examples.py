"""The manual's fused functions, on every back end, against plain NumPy in float64."""

import inspect
from importlib.metadata import version

import numpy as np
import pytest
from packaging.version import Version

import unisoftmax as us
from examples import fused
from tests.programs import several

# PyTorch 2.11 cannot trace its `array_namespace`, with or without our functions.
OLD_COMPAT = Version(version("array-api-compat")) < Version("1.16")
RNG = np.random.default_rng(0)
ROWS, COLUMNS = 30, 41
X, OTHER = RNG.normal(0, 3, (2, ROWS, COLUMNS))
KEEP, LABELS = RNG.random((ROWS, COLUMNS)) < 0.7, RNG.integers(COLUMNS, size=ROWS)
A_ROW, A_COLUMN = RNG.normal(size=ROWS), RNG.normal(size=COLUMNS)


def normalized(weights):
    return weights / weights.sum(-1, keepdims=True)


def attention_weights(scores, bias, keep, sink):
    weights = np.exp(30 * np.tanh((scores + bias) / 30)) * keep
    return weights / (weights.sum(-1, keepdims=True) + np.exp(sink))


def loss_with_z_loss(x, labels):
    total = np.log(np.exp(x).sum(-1))
    return np.mean(total - x[np.arange(ROWS), labels] + 1e-4 * total**2)


def token_statistics(x, tokens, temperature):
    p = normalized(np.exp(x / temperature))
    return np.log(p[np.arange(ROWS), tokens]), -(p * np.log(p)).sum(-1)


def jensen_shannon(x, other):
    p, q = normalized(np.exp(x)), normalized(np.exp(other))
    return (p * np.log(2 * p / (p + q)) + q * np.log(2 * q / (p + q))).sum(-1) / 2


def e_step(points, means, variances, log_weights):
    densities = np.exp(-((points[:, None] - means) ** 2) / (2 * variances))
    joint = np.exp(log_weights) * densities / np.sqrt(2 * np.pi * variances)
    return normalized(joint), np.log(joint.sum(-1))


def sinkhorn_step(cost, potential, log_marginal, blur, axis):
    kernel = np.exp((np.expand_dims(potential, 1 - axis) - cost) / blur)
    return blur * (log_marginal - np.log(kernel.sum(axis)))


CASES = [
    (attention_weights, (X, A_COLUMN, KEEP, A_ROW[:, None])),
    (loss_with_z_loss, (X, LABELS)),
    (token_statistics, (X, LABELS, 0.7)),
    (jensen_shannon, (X, OTHER)),
    (e_step, (A_ROW, A_COLUMN, 1 + abs(X[0]), X[1])),
    (sinkhorn_step, (X, A_COLUMN, A_ROW, 0.5, 1)),
    (sinkhorn_step, (X, A_ROW, A_COLUMN, 0.5, 0)),
]
each_case = pytest.mark.parametrize(("true", "given"), CASES, ids=[f.__name__ for f, _ in CASES])


def converted(backend, given):
    return [backend.from_numpy(a) if isinstance(a, np.ndarray) else a for a in given]


def check(backend, found, expected):
    for one, true in zip(several(found), several(expected), strict=True):
        np.testing.assert_allclose(backend.to_numpy(one), true, rtol=1e-11, strict=True)


def check_gradient(gradient, true, given):
    direction = np.cos(given[0])
    moved = several(true(given[0] + 1e-30j * direction, *given[1:]))  # A complex step.
    slopes = np.concatenate([np.ravel(value.imag) * 1e30 for value in moved])
    assert abs((gradient * direction).sum() - slopes.sum()) < 1e-11 * abs(slopes).sum()


@pytest.fixture
def example(true, backend, monkeypatch, fuse_at_any_size):
    if backend.name == "tensorflow":  # It has no array-API namespace, though its stand-ins do.
        import tensorflow as tf

        def namespace(x):
            return getattr(x, "__array_namespace__", lambda: tf.experimental.numpy)()

        monkeypatch.setattr(fused, "array_namespace", namespace)
    return getattr(fused, true.__name__)


@each_case
def test_values(true, given, example, backend):
    arguments = converted(backend, given)
    check(backend, example(*arguments), true(*given))
    assert us.explain(example, *arguments).fused == backend.mutable


@each_case
def test_value_and_grad(true, given, example, backend):
    value, gradient = us.value_and_grad(example)(*converted(backend, given))
    check(backend, value, true(*given))
    check_gradient(backend.to_numpy(gradient), true, given)


@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch", "ignore:Dynamo detected")
@pytest.mark.parametrize("way", ["eager", "functional", "compiled"])
@each_case
def test_the_frameworks_own_gradient(true, given, example, way, backend, monkeypatch):
    if way not in backend.ways:
        pytest.skip(f"{backend.name} has no {way} autodiff")
    if (backend.name, way) == ("torch", "compiled") and OLD_COMPAT:
        from array_api_compat import torch as xp

        monkeypatch.setattr(fused, "array_namespace", lambda x: xp)
    first, *rest = converted(backend, given)
    ones = tuple(backend.from_numpy(np.ones_like(value)) for value in several(true(*given)))
    values, (gradient,) = backend.vjp(lambda x: several(example(x, *rest)), [first], ones, way)
    check(backend, values, true(*given))
    check_gradient(backend.to_numpy(gradient), true, given)


def test_each_example_is_tested():
    written = {
        name
        for name, value in vars(fused).items()
        if inspect.isfunction(value) and hasattr(value, "path")
    }
    assert written == {true.__name__ for true, _ in CASES}
