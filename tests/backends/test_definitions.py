"""A function defined outside the package is right on every back end and route."""

import contextlib

import numpy as np
import pytest

import unisoftmax as us
from tests import operations
from tests.definitions import CASES, Example, entropy, polar, share
from unisoftmax._call.public import function_of
from unisoftmax._functions.definition import define
from unisoftmax._functions.roles import Full, PerSlice, Values

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")
WAYS = ["eager", "functional", "compiled", "optimized"]


@pytest.fixture(params=[contextlib.nullcontext, us.portable], ids=["default", "portable"])
def path(request):
    with request.param():
        yield


def require(backend, way):
    if way not in backend.ways:
        pytest.skip(f"{backend.name} has no {way} autodiff")


@pytest.mark.usefixtures("path")
@pytest.mark.parametrize(("shape", "axis"), [((3, 50), 1), ((50, 20), 0), ((4, 3, 5), (0, 2))])
@pytest.mark.parametrize("name", CASES)
def test_values(name, shape, axis, backend):
    example = Example(name, shape, axis)
    example.check(map(backend.to_numpy, example(*map(backend.from_numpy, example.operands))))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", CASES)
def test_gradients(name, way, backend):
    require(backend, way)
    example = Example(name, (3, 50), 1)
    operands, grads = (tuple(map(backend.from_numpy, a)) for a in (example.operands, example.grads))
    results, gradients = backend.vjp(example, operands, grads, way)
    example.check(map(backend.to_numpy, results))
    example.check_gradients(list(map(backend.to_numpy, gradients)))


@pytest.mark.parametrize("name", CASES)
def test_forward_mode(name, backend):
    require(backend, "forward")
    example = Example(name, (3, 50), 1)
    *others, last = map(backend.from_numpy, example.operands)
    direction = np.asarray(np.cos(example.operands[-1]))
    _, found = backend.jvp(lambda a: example(*others, a), last, backend.from_numpy(direction))
    for slope, true in zip(found, example.derivatives(len(others), direction), strict=True):
        assert np.abs(backend.to_numpy(slope) - true).max() <= 1e-11 * np.abs(true).max()


@pytest.mark.parametrize("way", WAYS[:2])
def test_a_result_that_is_not_used_sends_back_nothing(way, backend):
    require(backend, way)
    x, grad = backend.from_numpy(np.array([3.0, 4.0])), backend.from_numpy(np.array(1.0))
    _, (found,) = backend.vjp(lambda x: polar(x)[0], [x], grad, way)
    np.testing.assert_allclose(backend.to_numpy(found), [3 / 25, 4 / 25], rtol=1e-14)


def test_a_sum_with_no_merge_rule_is_right_on_a_split_slice(backend):
    x = np.array([0.0, 1, 2, 10, 11, 12])
    p = np.exp(x) / np.exp(x).sum()
    found = backend.to_numpy(entropy(backend.from_numpy(x)))
    np.testing.assert_allclose(found, -(p * np.log(p)).sum(), rtol=1e-14)


@pytest.mark.parametrize("way", WAYS)
def test_every_route_uses_the_backward_written_by_hand(way, backend):
    require(backend, way)
    x, grad = backend.from_numpy(np.float32([0, -30])), backend.from_numpy(np.float32(1))
    _, (found,) = backend.vjp(entropy, [x], grad, way)
    np.testing.assert_allclose(backend.to_numpy(found), np.array([-30, 30]) * np.exp(-30), 1e-5)


@pytest.mark.usefixtures("path")
@pytest.mark.parametrize("keepdims", [False, True])
def test_each_of_two_outputs_has_its_own_shape(keepdims, backend):
    logs, directions = polar(backend.from_numpy(np.full((1, 6), 2.0)), keepdims=keepdims)
    expected = np.full((1, 1) if keepdims else 1, np.log(24) / 2), np.full((1, 6), 6**-0.5)
    for found, true in zip((logs, directions), expected, strict=True):
        np.testing.assert_allclose(backend.to_numpy(found), true, rtol=1e-14, strict=True)


@pytest.mark.usefixtures("path")
def test_a_sum_counts_a_broadcast_operand_at_every_entry(backend):
    x, weight = backend.from_numpy(np.full((1, 6), np.inf)), backend.from_numpy(np.array([[2.0]]))
    np.testing.assert_array_equal(backend.to_numpy(share(x, weight)), np.full((1, 6), 1 / 12))


@pytest.mark.usefixtures("path")
def test_operands_broadcast_against_each_other(backend):
    x, weight = np.linspace(-1, 1, 4)[:, None], np.linspace(1, 2, 20)
    found = backend.to_numpy(share(backend.from_numpy(x), backend.from_numpy(weight)))
    np.testing.assert_allclose(found, np.tanh(x * weight) / weight.sum(), rtol=1e-14)


@pytest.mark.usefixtures("path")
@pytest.mark.parametrize("length", [3, 40])
def test_results_that_are_an_operand_a_constant_or_each_other(length, backend):
    @function_of
    @define(x=Values(), gives=[Full(), Full(), Full(), PerSlice(), Full()])
    def odd(xp, along, x):
        return x, x + 1, x + 1, xp.asarray(7), along.max(x)

    x = np.arange(2.0 * length).reshape(2, length)
    results = odd(given := backend.from_numpy(x))
    expected = x, x + 1, x + 1, np.full(2, 7.0), np.broadcast_to(x[:, -1:], x.shape)
    for found, true in zip(results, expected, strict=True):
        np.testing.assert_array_equal(backend.to_numpy(found), true, strict=True)
    if backend.mutable:
        results[0][...] = results[1][...] = results[4][0, 0] = -1
        np.testing.assert_array_equal(backend.to_numpy(given), x)
        np.testing.assert_array_equal(backend.to_numpy(results[2]), x + 1)
        assert (backend.to_numpy(results[4]) == -1).sum() == 1


@pytest.mark.parametrize("name", operations.NAMES)
def test_each_operation_on_the_librarys_own(name, backend):
    a, b = operations.whole_range(np.float32)
    tiny = np.finfo(np.float32).tiny  # Some libraries read a subnormal number as 0.
    is_normal = ~((abs(a) < tiny) & (a != 0) | (abs(b) < tiny) & (b != 0))

    def run(function, *operands):
        with us.portable():
            found = backend.to_numpy(function(*map(backend.from_numpy, operands)))
            return np.where(is_normal, found, function(*operands))

    operations.check_against_numpy(name, np.float32, run)
