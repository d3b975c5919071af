"""Values and derivatives: eagerly, in a graph of unknown sizes, and compiled by XLA."""

import numpy as np
import pytest
import tensorflow as tf

import unisoftmax
from conformance import oracle

RNG = np.random.default_rng(0)
X = 3 * RNG.standard_normal((7, 5), "float32")
X[0], X[1, 2], X[2, 1], X[3, 3], X[4, 4] = -np.inf, -np.inf, 40, np.nan, np.inf
MASK = np.array([True, True, True, True, False]) | (np.arange(7) > 1)[:, None]
GRAD = RNG.standard_normal(X.shape, "float32")
SOFT = np.where(MASK & (-np.inf < X), RNG.random(X.shape, "float32"), 0)
LABELS = np.array([0, 1, 1, 0, 2, -100, 5], "int32")
TEMPERATURE = RNG.random((7, 1), "float32") + 0.5


@pytest.fixture(params=["eager", "graph", "xla"])
def run(request):
    """Calls a function on NumPy arrays. A graph knows only which of their sizes are 1."""

    def run(function, *arrays):
        if request.param != "eager":
            specs = [
                tf.TensorSpec([n if n == 1 else None for n in a.shape], a.dtype) for a in arrays
            ]
            function = tf.function(function, specs, jit_compile=request.param == "xla")
        return tf.nest.map_structure(np.asarray, function(*map(tf.constant, arrays)))

    return run


def pulled_back(function, learned=1):
    def both(grad, *arrays):
        with tf.GradientTape() as tape:
            tape.watch(arrays[:learned])
            result = function(*arrays)
        return result, *tape.gradient(result, arrays[:learned], output_gradients=grad)

    return both


def pushed_forward(function):
    def derivative(x, tangent):
        with tf.autodiff.ForwardAccumulator(x, tangent) as accumulator:
            result = function(x)
        return result, accumulator.jvp(result)

    return derivative


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
def test_distributions_with_a_learned_temperature(run, name):
    def function(x, temperature, mask):
        return getattr(unisoftmax, name)(x, mask=mask, temperature=temperature)

    grad = np.where(MASK & (-np.inf < X), GRAD, np.inf)
    y, to_x, to_temperature = run(pulled_back(function, 2), grad, X, TEMPERATURE, MASK)
    getattr(oracle, name)(X, mask=MASK, temperature=TEMPERATURE).check(y)
    expected = getattr(oracle, f"{name}_backward")(grad, y, temperature=TEMPERATURE)
    expected.check(to_x)
    oracle.temperature_gradient(expected, X, mask=MASK, temperature=TEMPERATURE).check(
        to_temperature
    )


def test_logsumexp(run):
    value, to_x = run(pulled_back(unisoftmax.logsumexp), GRAD[:, 0], X)
    oracle.logsumexp(X).check(value)
    oracle.logsumexp_backward(GRAD[:, 0], X).check(to_x)


def test_labels(run):
    def function(x, labels):
        return unisoftmax.cross_entropy(x, labels, 0, ignore_index=-100)

    loss, to_x = run(pulled_back(function), GRAD[:, 0], X.T, LABELS)
    oracle.cross_entropy(X.T, LABELS, 0, ignore_index=-100).check(loss)
    oracle.cross_entropy_backward(GRAD[:, 0], X.T, LABELS, 0, ignore_index=-100).check(to_x)


def test_learned_probabilities(run):
    loss, to_x, to_target = run(pulled_back(unisoftmax.cross_entropy, 2), GRAD[:, 0], X, SOFT)
    oracle.cross_entropy(X, SOFT).check(loss)
    oracle.cross_entropy_backward(GRAD[:, 0], X, SOFT).check(to_x)
    oracle.target_gradient(GRAD[:, 0], X).check(to_target)


def test_integers_the_jacobian_and_an_explicit_backward(run):
    def function(x, grad):
        y = unisoftmax.softmax(x)
        return y, unisoftmax.softmax_jacobian(y), unisoftmax.softmax_backward(grad, y)

    x = 2**60 + RNG.integers(0, 9, X.shape)
    y, jacobian, to_x = run(function, x, GRAD)
    oracle.softmax(x - 2**60, dtype="float32").check(y)
    oracle.softmax_jacobian(y).check(jacobian)
    oracle.softmax_backward(GRAD, y).check(to_x)


def test_forward_mode(run):
    y, tangent = run(pushed_forward(unisoftmax.softmax), X, GRAD)
    oracle.softmax_backward(GRAD, y).check(tangent)


@pytest.mark.parametrize(
    ("run", "dtype"),
    [("eager", "float32"), ("eager", "float64"), ("graph", "float64"), ("xla", "float32")],
    indirect=["run"],
)
def test_a_long_column_in_both_directions(run, dtype):
    x = np.full((200_000, 2), -13, dtype)
    x[0], grad = 0, np.full_like(x, 0.1)
    grad[0] = 0.3

    def softmax(x):
        return unisoftmax.softmax(x, 0)

    y, to_x = run(pulled_back(softmax), grad, x)
    oracle.softmax(x, 0).check(y)
    oracle.softmax_backward(grad, y, 0).check(to_x)
    y, tangent = run(pushed_forward(softmax), x, grad)
    oracle.softmax_backward(grad, y, 0).check(tangent)
    _, tangent = run(pushed_forward(lambda x: unisoftmax.logsumexp(x, 0)), x, np.ones_like(x))
    np.testing.assert_allclose(tangent, 1, rtol=32 * np.finfo(dtype).eps)


def test_one_temperature_gathers_accurately_from_many_slices(run):
    x, grad = np.tile(np.float32([[0, 1], [1, 0]])[:, None], (1, 200_000, 1))
    temperature = np.array(0.7, "float32")

    def function(x, temperature):
        return unisoftmax.softmax(x, temperature=temperature)

    y, _, found = run(pulled_back(function, 2), grad, x, temperature)
    to_x = oracle.softmax_backward(grad, y, temperature=temperature)
    oracle.temperature_gradient(to_x, x, temperature=temperature).check(found)


def scalars(api):
    """Functions of x, with a temperature and probabilities that depend on x too."""
    weights = tf.constant(GRAD[5].astype("float64"))
    return {
        "softmax": lambda x: tf.reduce_sum(weights * api["softmax"](x, 1 + x[0] ** 2)),
        "log_softmax": lambda x: tf.reduce_sum(weights * api["log_softmax"](x, 1 + x[0] ** 2)),
        "logsumexp": api["logsumexp"],
        "labels": lambda x: api["labels"](x, 2),
        "probabilities": lambda x: api["probabilities"](x, x * x),
    }


ORDERS = ["reverse-reverse", "forward-reverse", "reverse-forward"]
OURS = scalars(
    {
        "softmax": lambda x, t: unisoftmax.softmax(x, temperature=t),
        "log_softmax": lambda x, t: unisoftmax.log_softmax(x, temperature=t),
        "logsumexp": unisoftmax.logsumexp,
        "labels": unisoftmax.cross_entropy,
        "probabilities": unisoftmax.cross_entropy,
    }
)
NATIVE = scalars(
    {
        "softmax": lambda x, t: tf.nn.softmax(x / t),
        "log_softmax": lambda x, t: tf.nn.log_softmax(x / t),
        "logsumexp": tf.reduce_logsumexp,
        "labels": lambda x, label: -tf.nn.log_softmax(x)[label],
        "probabilities": lambda x, t: -tf.reduce_sum(t * tf.nn.log_softmax(x)),
    }
)


def gradient_of(function):
    return lambda x: pulled_back(function)(None, x)[1]


@pytest.mark.parametrize(
    ("run", "name", "order"),
    [
        *(("eager", name, order) for name in OURS for order in ORDERS),
        *(("graph", "softmax", order) for order in ORDERS),
        ("graph", "labels", "reverse-forward"),
        ("xla", "probabilities", "reverse-reverse"),
    ],
    indirect=["run"],
)
def test_hessian_vector_products_match_tensorflows(run, name, order):
    def product(function, order):
        if order == "reverse-reverse":
            return lambda x, v: pulled_back(gradient_of(function))(v, x)[1]
        if order == "forward-reverse":
            return lambda x, v: pushed_forward(gradient_of(function))(x, v)[1]
        return lambda x, v: gradient_of(lambda x: pushed_forward(function)(x, v)[1])(x)

    x, v = np.array([0.5, 3, -1, 0.25, -0.5]), GRAD[6].astype("float64")
    expected = product(NATIVE[name], "reverse-reverse")(tf.constant(x), tf.constant(v))
    np.testing.assert_allclose(run(product(OURS[name], order), x, v), expected, rtol=1e-11)


def test_a_mask_that_would_enlarge_x_is_refused_once_the_sizes_are_known(run):
    def function(x, mask):
        return unisoftmax.softmax(x, mask=mask)

    with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match="mask"):
        run(function, X[:1], MASK)


@pytest.mark.parametrize("length", [2049, 70_000, 3_000_000])
def test_float32_terms_too_small_to_move_a_running_sum(run, length):
    x = np.full((length, 2), -17, "float32")
    x[0] = 0
    for name in ("softmax", "logsumexp"):
        found = run(lambda x, name=name: getattr(unisoftmax, name)(x, 0), x)
        getattr(oracle, name)(x, 0).check(found)
