"""What goes in and comes out, and a Keras model that trains."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import unisoftmax
from conformance import oracle

X = np.random.default_rng(0).standard_normal((4, 3), "float32")


def test_the_tape_watches_variables_unasked():
    x, temperature = tf.Variable(X), tf.Variable(0.5)
    with tf.GradientTape() as tape:
        y = unisoftmax.softmax(x, temperature=temperature)
        chosen = tf.gather(y, [0, 2])  # Its gradient is IndexedSlices.
    to_x, to_temperature = tape.gradient(chosen, [x, temperature], tf.constant(X[[0, 2]]))
    assert isinstance(y, tf.Tensor)
    expected = oracle.softmax_backward(X * np.float32([[1], [0], [1], [0]]), y, temperature=0.5)
    expected.check(to_x)
    oracle.temperature_gradient(expected, X, temperature=np.float32(0.5)).check(to_temperature)


def test_forward_mode_from_outside_a_function():
    x, softmax = tf.constant(X), tf.function(unisoftmax.softmax)
    with tf.autodiff.ForwardAccumulator(x, x * x) as accumulator:
        y = softmax(x)
    oracle.softmax_backward(X * X, y).check(accumulator.jvp(y))


def test_a_graph_keeps_the_sizes_that_it_knows():
    def shapes(x, temperature):
        y = unisoftmax.softmax(x, temperature=temperature)
        return y, unisoftmax.logsumexp(x, 0), unisoftmax.softmax_jacobian(y)

    specs = tf.TensorSpec([None, 3]), tf.TensorSpec([None, 1])
    results = tf.function(shapes).get_concrete_function(*specs).structured_outputs
    assert [result.shape.as_list() for result in results] == [[None, 3], [3], [None, 3, 3]]


def test_a_saved_model_keeps_the_accurate_gradient(tmp_path):
    module = tf.Module()
    module.top = tf.function(lambda x: unisoftmax.softmax(x)[0], [tf.TensorSpec([None])])
    tf.saved_model.save(module, str(tmp_path))
    x = tf.constant([30.0, 0.0])
    with tf.GradientTape() as tape:
        tape.watch(x)
        top = tf.saved_model.load(str(tmp_path)).top(x)
    oracle.softmax_backward([1, 0], unisoftmax.softmax(x)).check(tape.gradient(top, x))


@pytest.mark.parametrize(
    "value",
    [
        tf.ragged.constant([[1.0], [1.0, 2.0]]),
        tf.sparse.eye(2),
        tf.IndexedSlices(tf.ones((1, 2)), tf.constant([0]), tf.constant([2, 2])),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_is_not_dense_is_refused_by_name(value):
    with pytest.raises(TypeError, match=f"x is a {type(value).__name__}"):
        unisoftmax.softmax(value)
    with pytest.raises(TypeError, match=f"target is a {type(value).__name__}"):
        unisoftmax.cross_entropy(tf.ones((2, 2)), value)


def test_an_unknown_rank_is_refused():
    with pytest.raises(TypeError, match="unknown rank"):
        tf.function(unisoftmax.softmax).get_concrete_function(tf.TensorSpec(None))


class Tempered(keras.layers.Layer):
    def __init__(self, softmax):
        super().__init__()
        self.softmax, self.temperature = softmax, self.add_weight((), "ones")

    def call(self, x):
        return self.softmax(x, self.temperature)


def trained_weights(softmax, loss, jit_compile):
    dense = keras.layers.Dense(3, kernel_initializer=keras.initializers.GlorotNormal(seed=0))
    model = keras.Sequential([keras.Input((3,)), dense, Tempered(softmax)])
    model.compile(keras.optimizers.SGD(0.5), loss, jit_compile=jit_compile)
    model.fit(X, X.argmax(1), batch_size=3, epochs=3, shuffle=False, verbose=0)
    return np.concatenate([tf.reshape(weight, [-1]) for weight in model.weights])


@pytest.mark.parametrize("jit_compile", [False, True])
def test_keras_learns_what_it_learns_with_its_own_functions(jit_compile):
    ours = trained_weights(
        lambda x, t: unisoftmax.log_softmax(x, temperature=t),
        lambda labels, x: unisoftmax.cross_entropy(x, tf.cast(labels, "int32")),
        jit_compile,
    )
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    theirs = trained_weights(lambda x, t: tf.nn.log_softmax(x / t), loss, False)
    np.testing.assert_allclose(ours, theirs, rtol=1e-4)


@pytest.mark.parametrize("mode", [lambda f: f, tf.function], ids=["eager", "graph"])
@pytest.mark.parametrize(
    ("loss", "target"),
    [
        (keras.losses.SparseCategoricalCrossentropy(), [1]),
        (keras.losses.CategoricalCrossentropy(), [[0.0, 1, 0]]),
    ],
)
@pytest.mark.parametrize(
    ("x", "options", "slope"),
    [
        ([25, 0, -np.inf], {}, 1),
        ([50, 0, 99], {"mask": [True, True, False], "temperature": 2}, 0.5),
    ],
)
def test_the_losses_of_keras_do_not_clip_our_probabilities(x, options, slope, loss, target, mode):
    layer = keras.layers.Activation(lambda x: unisoftmax.softmax(x, **options))

    def step(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            value = loss(tf.constant(target), layer(x))
        return value, tape.gradient(value, x)

    value, gradient = mode(step)(tf.constant([x], "float32"))
    np.testing.assert_allclose(value, 25, rtol=1e-6)
    np.testing.assert_allclose(gradient, [[slope, -slope, 0]], rtol=1e-6)
