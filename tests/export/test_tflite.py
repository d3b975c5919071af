"""Every forward function converts to TFLite's built-in operators, and runs there."""

from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

import unisoftmax as us
from conformance import oracle
from conformance.checks._inputs import normal

CALLS = {
    "softmax": lambda f, x, labels: f.softmax(x, mask=x > -2, temperature=0.7),
    "log_softmax": lambda f, x, labels: f.log_softmax(x, 0),
    "logsumexp": lambda f, x, labels: f.logsumexp(x),
    "entropy": lambda f, x, labels: f.entropy(x),
    "kl_divergence": lambda f, x, labels: f.kl_divergence(x, -x),
    "cross_entropy": lambda f, x, labels: f.cross_entropy(
        x, labels, label_smoothing=0.1, reduction="mean"
    ),
}


@pytest.mark.filterwarnings("ignore")  # The converter warns of itself.
@pytest.mark.parametrize("name", CALLS)
def test_conversion(name):
    x, labels = normal((4, 3000)), np.arange(4, dtype="int32")
    x[0, 5:9] = -np.inf if name != "kl_divergence" else 0
    x[1] -= 100  # Wholly masked, for softmax.
    module = tf.Module()
    module.call = tf.function(lambda x, labels: CALLS[name](us, x, labels), autograph=False)
    traced = module.call.get_concrete_function(tf.TensorSpec(x.shape), tf.TensorSpec([4], tf.int32))
    model = tf.lite.TFLiteConverter.from_concrete_functions([traced], module).convert()
    (found,) = Interpreter(model_content=model).get_signature_runner()(x=x, labels=labels).values()
    expected = CALLS[name](oracle, x, labels)
    # The runtime's logarithm is a rounding of 1 off, however small its result.
    replace(expected, bound=expected.bound + (name == "log_softmax") * 2.0**-22).check(found)
