"""A user's whole implementation, as a module or an object, with its options from its signatures."""

import subprocess
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest

from conformance import run
from tests.fresh import ROOT
from tests.harness import softmaxes


class Theirs:
    """As an author might write it: in float32, with `dim`, and with a mean by default."""

    def softmax(self, x, mask=None, dim=-1, temperature=1.0):
        return np.exp(
            Theirs.log_softmax(
                self, x if mask is None else np.where(mask, x, -np.inf), dim, temperature
            )
        )

    def log_softmax(self, x, dim, temperature=1.0):
        shifted = (x - x.max(dim, keepdims=True)) / temperature
        return shifted - np.log(np.exp(shifted).sum(dim, keepdims=True))

    def softmax_backward(self, dy, y, along):
        return y * (dy - (dy * y).sum(along, keepdims=True))

    def cross_entropy(self, logits, labels, weight=None, reduction="mean"):
        weight = np.ones(len(labels), "f") if weight is None else weight[labels]
        losses = -weight * Theirs.log_softmax(self, logits, -1)[np.arange(len(labels)), labels]
        return {"none": losses, "sum": losses.sum(), "mean": losses.sum() / weight.sum()}[reduction]


class InvertedMask(Theirs):
    def softmax(self, x, dim, mask=None):
        return super().softmax(x, None if mask is None else ~mask, dim)


class MultipliesByTemperature(Theirs):
    def softmax(self, x, dim, temperature=1.0):
        return super().softmax(x, None, dim, 1 / temperature)


class LogarithmToBaseTwo(Theirs):
    def log_softmax(self, x, dim):
        return np.log2(super().softmax(x, None, dim))


class BackwardAlongTheLastAxis(Theirs):
    def softmax_backward(self, dy, y, axis):
        return super().softmax_backward(dy, y, -1)


class MeanForgetsTheWeights(Theirs):
    def cross_entropy(self, logits, labels, weight=None, reduction="mean"):
        losses = super().cross_entropy(logits, labels, weight, "none")
        return {"none": losses, "sum": losses.sum(), "mean": losses.mean()}[reduction]


def ordinary(subject):
    return run(subject, ["numpy"], "core", checks=["ordinary.*"])


def test_a_sound_implementation_passes_with_what_it_offers():
    functions, options = ordinary(Theirs())
    assert (functions.status, functions.cases, options.status, options.cases) == (
        "passed",
        7,
        "passed",
        8,
    )
    assert "cross_entropy with an axis other than the last" in functions.detail
    assert "log_softmax with mask" in options.detail


@pytest.mark.parametrize(
    ("subject", "words"),
    [
        (InvertedMask, "softmax(x=float32[19, 19], axis=-1, mask="),
        (MultipliesByTemperature, "temperature=2.5"),
        (LogarithmToBaseTwo, "log_softmax("),
        (BackwardAlongTheLastAxis, "softmax_backward("),
        (MeanForgetsTheWeights, "reduction='mean', weight="),
    ],
)
def test_a_planted_fault_is_caught(subject, words):
    (record,) = (record for record in ordinary(subject()) if record.failed)
    assert words in record.detail
    assert record.smallest_tolerance > 1000


def test_a_lone_function_offers_its_options_too():
    _, options = ordinary(InvertedMask().softmax)
    assert "mask" in options.detail
    assert options.failed


def test_a_function_named_as_another_of_ours_is_judged_as_that():
    functions, _ = ordinary("scipy.special:log_softmax")
    assert (functions.status, {m.function for m in functions.measurements}) == (
        "passed",
        {"log_softmax"},
    )


def test_a_module_by_its_name_or_itself():
    import scipy.special

    for subject in "scipy.special", scipy.special:
        functions, _ = ordinary(subject)
        assert {m.function for m in functions.measurements} == {
            "softmax",
            "log_softmax",
            "logsumexp",
        }


def test_a_mask_that_is_required_is_supplied():
    records = ordinary(lambda x, axis, mask: Theirs().softmax(x, mask, axis))
    assert [record.status for record in records] == ["passed", "passed"]


def local_function(scale):
    def softmax(x, axis):
        return softmaxes.simple(x * scale, axis)

    return softmax


@pytest.mark.parametrize("check", ["axes.positive", "invariance.sum"])
@pytest.mark.parametrize(
    "make",
    [
        lambda: lambda x, axis: np.exp(x),
        lambda: SimpleNamespace(softmax=lambda x, dim: 2 * local_function(2)(x, dim)),
    ],
    ids=["lambda", "object"],
)
def test_the_snippet_of_a_subject_with_no_name_runs_in_a_new_process(make, check):
    (record,) = run(make(), ["numpy"], checks=[check], tolerance=3)
    done = subprocess.run(
        [sys.executable, "-c", record.snippet], cwd=ROOT, capture_output=True, text=True
    )
    assert done.stderr.splitlines()[-1].split(":")[0].endswith(("WrongValue", "AssertionError"))
    assert "tolerance=3.0" in record.snippet


def test_a_subject_that_cannot_be_copied_gets_no_snippet():
    lock = threading.Lock()
    (record,) = run(lambda x, axis: lock and x, ["numpy"], checks=["axes.positive"])
    assert (record.failed, record.snippet) == (True, None)
