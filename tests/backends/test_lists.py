"""A list of one library's arrays, and results with no dimensions."""

import numpy as np
import pytest

import unisoftmax as us
from conformance import oracle

X = np.random.default_rng(0).normal(size=(2, 3, 4))


def test_a_list_is_stacked_by_its_library(backend):
    nested = [tuple(map(backend.from_numpy, matrix)) for matrix in X]
    found = us.softmax(nested, 1, mask=[backend.from_numpy(matrix > -1) for matrix in X])
    assert backend.owns(found)
    oracle.softmax(X, 1, mask=X > -1).check(backend.to_numpy(found))


@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")
@pytest.mark.parametrize("way", ["eager", "functional", "compiled"])
def test_gradients_reach_the_items(way, backend):
    if way not in backend.ways:
        pytest.skip(f"{backend.name} has no {way} autodiff")
    rows, grad = list(map(backend.from_numpy, X[0])), backend.from_numpy(np.ones(4))
    _, gradients = backend.vjp(lambda *rows: us.logsumexp(rows, 0), rows, grad, way)
    oracle.logsumexp_backward(1.0, X[0], 0).check(np.stack(list(map(backend.to_numpy, gradients))))


def test_a_number_may_stand_among_them(backend):
    found = us.logsumexp([backend.from_numpy(np.array(2.0)), 0])
    assert backend.owns(found)
    oracle.logsumexp([2.0, 0.0]).check(backend.to_numpy(found))


def test_a_ragged_list_is_refused(backend):
    with pytest.raises(TypeError, match="x is a ragged list"):
        us.softmax([backend.from_numpy(np.ones(n)) for n in (2, 3)])


@pytest.mark.parametrize("x", [[1, 2], np.float32([1, 2]), np.ma.array([1.0, 2.0])], ids=type)
def test_numpy_gives_a_scalar(x):
    for _ in range(2):  # The second call skips the checks.
        assert isinstance(us.logsumexp(x), np.floating)
        assert isinstance(us.cross_entropy(x, 0, reduction="sum"), np.floating)
        assert round(us.logsumexp(x), 3) == pytest.approx(2.313)
    assert type(us.softmax(1000)) is np.float64
    assert us.softmax(np.array(1.0), out=(out := np.empty(()))) is out


@pytest.mark.parametrize(
    ("target", "advice"),
    [
        (np.zeros((2, 3)), "to integers"),
        (np.zeros((2, 3, 1), int), "Squeeze"),
        (np.zeros((2, 4), int), "dim=1"),
    ],
)
def test_a_target_that_nearly_fits_is_told_what_to_do(target, advice):
    with pytest.raises(ValueError, match=advice):
        us.cross_entropy(X, target)
