"""The harness on TensorFlow, with Keras as the subject and as the reference."""

import functools

import numpy as np
import pytest

from conformance import backends, run, subjects, verify


def test_tensors_and_variables_make_the_round_trip_in_every_type():
    backend = backends.load("tensorflow")
    for dtype in (*backend.float_types, "int64", "bool"):
        for layout in backend.layouts:
            x = np.eye(3).astype(dtype)
            tensor = backend.from_numpy(x, layout)
            assert backend.owns(tensor)
            np.testing.assert_array_equal(backend.to_numpy(tensor), x, strict=True)


def test_keras_gets_axes_right_and_a_very_negative_kept_entry_wrong():
    names = ["axes.negative", "pitfalls.finite_mask"]
    assert [r.status for r in run("keras", ["tensorflow"], checks=names)] == ["passed", "failed"]


@pytest.mark.parametrize("way", backends.load("tensorflow").ways)
def test_each_way_of_taking_gradients_is_judged(way):
    options = {"cotangent": np.float32([1, 0]), "subject": "keras", "backend": "tensorflow"}
    verify("softmax", np.float32([0.5, 0]), way=way, **options)
    with pytest.raises(AssertionError, match="gradient to x"):
        verify("softmax", np.float32([30, 0]), way=way, **options)


@pytest.mark.parametrize(("default_axis", "status"), [(-1, "passed"), (0, "failed")])
def test_only_the_last_axis_matches_the_keras_layer(default_axis, status):
    softmax = functools.partial(subjects.load("keras").functions["softmax"], axis=default_axis)
    subject = subjects.Subject("a default axis", {"softmax": softmax})
    (record,) = run(subject, ["tensorflow"], checks=["agreement.keras_layer"])
    assert record.status == status
