"""The wide oracle against mpmath, and its judgement of results."""

import math

import numpy as np
import pytest

from conformance import oracle
from conformance.checks.pitfalls import PITFALLS
from conformance.oracle import exact

inf, nan = np.inf, np.nan
FLOATS = ["float16", "float32", "float64"]


def slices(dtype):
    rng = np.random.default_rng(0)
    for length in (1, 2, 3, 7, 33):
        for spread, offset in [(1e-3, 0), (0.3, -1), (3, 0), (30, 100), (150, -1000)]:
            yield (rng.normal(offset, spread, length)).astype(dtype), rng


def assert_negligible(expected, values):
    """The oracle's own error is under a fiftieth of the bound that it enforces."""
    truth = exact.with_values(expected, values)
    error = (expected.value - truth.value) + (expected.residual - truth.residual)
    assert (np.abs(error) <= expected.bound / 50).all()


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("temperature", [1.0, 0.7, 1e-3, 300.0])
def test_distributions_and_their_backwards_match_mpmath(dtype, temperature):
    for x, rng in slices(dtype):
        grad = rng.normal(size=x.shape).astype(dtype)
        for name, dead in (("softmax", 0), ("log_softmax", -inf)):
            expected = getattr(oracle, name)(x, temperature=temperature)
            assert_negligible(expected, getattr(exact, name)(x, temperature))
            with np.errstate(over="ignore"):
                y = expected.value.astype(dtype)
            arrays = grad[y != dead], y[y != dead]
            assert_negligible(
                getattr(oracle, f"{name}_backward")(*arrays, temperature=temperature),
                getattr(exact, f"{name}_backward")(*arrays, temperature),
            )


@pytest.mark.parametrize("dtype", FLOATS)
def test_reductions_and_their_backwards_match_mpmath(dtype):
    for x, rng in slices(dtype):
        grad = np.array(-1.5, dtype)
        assert_negligible(oracle.logsumexp(x), exact.logsumexp(x))
        assert_negligible(oracle.logsumexp_backward(grad, x), exact.logsumexp_backward(grad, x))
        soft = rng.random(len(x)).astype(dtype)
        labels = [(label, np.eye(len(x))[label]) for label in (x.argmax(), x.argmin())]
        for target, weights in [(soft, soft), *labels]:
            assert_negligible(oracle.cross_entropy(x, target), exact.cross_entropy(x, weights))
            assert_negligible(
                oracle.cross_entropy_backward(grad, x, target),
                exact.cross_entropy_backward(grad, x, weights),
            )


@pytest.mark.parametrize("dtype", FLOATS)
def test_jacobian_matches_mpmath(dtype):
    for x, _ in slices(dtype):
        y = oracle.softmax(x[:7]).value.astype(dtype)
        assert_negligible(oracle.softmax_jacobian(y), exact.softmax_jacobian(y))


def test_a_long_column_matches_mpmath():
    x = np.random.default_rng(1).normal(0, 2, (3001, 2))
    expected = oracle.logsumexp(x, 0)
    assert_negligible(expected, [*exact.logsumexp(x[:, 0]), *exact.logsumexp(x[:, 1])])


@pytest.mark.parametrize(
    "x",
    [np.array([2**60, 2**60 + 1]), np.array([2**64 - 3, 2**64 - 1], "uint64"), np.int8([-99, 99])],
)
def test_integers_are_subtracted_exactly(x):
    assert_negligible(oracle.softmax(x), exact.softmax(x))


def test_parameter_gradients_match_finite_differences():
    rng = np.random.default_rng(2)
    x, grad, step = rng.normal(size=(3, 5)), rng.normal(size=(3, 5)), 1e-6
    temperature = np.array([[0.5], [1.0], [2.0]])
    y = oracle.softmax(x, temperature=temperature).value
    dx = oracle.softmax_backward(grad, y, temperature=temperature)
    above, below = (oracle.softmax(x, temperature=temperature + h).value for h in (step, -step))
    np.testing.assert_allclose(
        oracle.temperature_gradient(dx, x, temperature=temperature).value,
        ((above - below) * grad).sum(1, keepdims=True) / (2 * step),
        rtol=1e-6,
    )
    np.testing.assert_allclose(
        oracle.target_gradient(grad[:, 0], x).value[:, 2],
        grad[:, 0] * oracle.cross_entropy(x, np.full(3, 2)).value,
        rtol=1e-14,
    )


@pytest.mark.parametrize("axis", [0, 1, -1, (0, 2), (2, 1), None])
def test_axes_mean_what_they_do_in_numpy(axis):
    x = np.random.default_rng(3).normal(size=(3, 4, 5))
    totals = np.exp(x).sum(axis, keepdims=True)
    np.testing.assert_allclose(oracle.softmax(x, axis).value, np.exp(x) / totals, rtol=1e-14)
    np.testing.assert_allclose(
        oracle.logsumexp(x, axis, keepdims=True).value, np.log(totals), rtol=1e-14
    )


@pytest.mark.parametrize("dtype", FLOATS)
def test_special_values(dtype):
    x = np.array([[0, -inf], [-inf, -inf], [nan, 0], [inf, 0], [inf, nan]], dtype)
    spoiled = [[nan, nan]] * 3
    np.testing.assert_array_equal(oracle.softmax(x).value, [[1, 0], [0, 0], *spoiled])
    np.testing.assert_array_equal(oracle.log_softmax(x).value, [[0, -inf], [-inf, -inf], *spoiled])
    np.testing.assert_array_equal(oracle.logsumexp(x).value, [0, -inf, nan, inf, nan])
    np.testing.assert_array_equal(oracle.logsumexp(x[:, :0]).value, [-inf] * 5)
    losses = oracle.cross_entropy(x, [1, 7, 7, 1, 2], ignore_index=7)
    np.testing.assert_array_equal(losses.value, [inf, 0, 0, nan, nan])


def test_the_bounds_are_the_documented_ones():
    x, u = np.float32([3, 1, 0]), 2.0**-23
    d = 3.0 - x.astype(float)
    y = np.exp(-d) / np.exp(-d).sum()
    mean = (y * d)[1:].sum() / y[1:].sum()
    for expected, bound in [
        (oracle.softmax(x), (8 + 2 * d + 2 * mean) * u * y),
        (oracle.log_softmax(x), (8 + 2 * mean) * u * -np.log(y)),
        (oracle.logsumexp(x), (2 * 3 + (8 + 2 * mean) * -np.log(y[0])) * u),
    ]:
        np.testing.assert_allclose(expected.bound, bound, rtol=1e-12)


@pytest.mark.parametrize(
    ("x", "y", "fault"),
    [
        ([0, 0], [0.5, 0.5 + 9 * 2.0**-24], "entry (1,) is"),
        ([0, -inf], [1, 1e-44], "entry (1,) is"),
        ([0, nan], [1, nan], "entry (0,) is 1.0, not nan"),
        ([0, 0], [0.5, nan], "entry (1,) is nan"),
        ([0, -80], [1 + 40 * 2.0**-23, math.exp(-80)], "sums to 1 +"),
        ([0, 0], [[0.5, 0.5]], "the shape is (1, 2)"),
    ],
)
def test_wrong_results_are_named(x, y, fault):
    with pytest.raises(AssertionError) as caught:
        oracle.softmax(np.float32(x)).check(np.float32(y))
    assert fault in str(caught.value)


def test_what_the_contract_leaves_open_is_accepted():
    for masked in (0, nan):
        assert not oracle.softmax(np.float32([nan, -inf])).judge(np.float32([nan, masked])).fault
    beyond = oracle.log_softmax(np.float16([60000, -60000]))
    assert not beyond.judge(np.float16([0, -inf])).fault
    assert beyond.judge(np.float16([0, -65504])).fault


@pytest.mark.parametrize(
    ("name", "right"),
    [
        ("log_near_zero", 9.3576e-14),
        ("logsumexp_near_zero", 4.248e-18),
        ("saturated_gradient", [9.3576e-14, -9.3576e-14]),
        ("large_tie", -math.log(2)),
        ("large_tie_gradient", 1 / 3),
        ("dead_slice_gradient", 0),
        ("entropy_gradient", [0.1966, -0.1966, 0]),
        ("float16_sum", -11.156),
        ("unsigned", [0.09, 0.2447, 0.6652]),
        ("integer_extremes", [0.2689, 0.7311]),
        ("tiny_temperature", [1, 0, 0]),
        ("finite_mask", [1, 0]),
        ("two_axes", 0.1),
        ("empty_slices", -inf),
    ],
)
def test_the_pitfalls_have_their_known_values(name, right):
    *_, call = PITFALLS[name]()
    expected = call.applier(getattr(oracle, call.function))(call.arguments)
    np.testing.assert_allclose(expected.value, right, rtol=5e-4)


def test_a_masked_array_brings_its_own_mask():
    x = np.ma.array([0, 0, 5], mask=[0, 0, 1])
    assert oracle.logsumexp(x).value == pytest.approx(math.log(2), rel=1e-15)


@pytest.mark.parametrize("dtype", FLOATS)
def test_the_measures_and_their_gradients_match_mpmath(dtype):
    for x, rng in slices(dtype):
        assert_negligible(oracle.entropy(x, temperature=0.7), exact.entropy(x, 0.7))
        assert_negligible(oracle.entropy_gradient(1.0, x), exact.entropy_gradient(x))
        for apart in 0, 1e-7, 1e-3, 0.5, 20:
            other = (x + rng.normal(0, apart, x.shape)).astype(dtype)
            expected = oracle.kl_divergence(x, other, temperature=0.7)
            assert_negligible(expected, exact.kl_divergence(x, other, 0.7))
            true = exact.kl_divergence_gradients(x, other)
            for name, expected in oracle.kl_divergence_gradients(1.0, x, other).items():
                assert_negligible(expected, true[name])


def test_a_weight_brings_back_a_term_that_underflows_float64():
    x, weights = np.array([0.0, -800, -900]), np.array([1e-200, 1e150, 1e200])
    assert_negligible(oracle.logsumexp(x, weights=weights), exact.weighted_logsumexp(x, weights))


@pytest.mark.parametrize("dtype", FLOATS)
def test_weighted_sums_and_losses_match_mpmath(dtype):
    for x, rng in slices(dtype):
        weights, label = rng.uniform(-1, 3, x.shape).astype(dtype), x.argmax()
        expected = oracle.logsumexp(x, weights=weights, return_sign=True)
        assert_negligible(expected, exact.weighted_logsumexp(x, weights))
        weight = np.round(abs(weights) * 8) + 1  # So that the dense target is exact.
        dense = weight * (0.5 * np.eye(len(x))[label] * len(x) + 0.5)
        options = {"weight": weight * len(x), "label_smoothing": 0.5}
        assert_negligible(oracle.cross_entropy(x, label, **options), exact.cross_entropy(x, dense))
        assert_negligible(
            oracle.cross_entropy_backward(1.0, x, label, **options),
            exact.cross_entropy_backward(1.0, x, dense),
        )


def test_the_bound_of_the_divergence_is_within_a_thousandth_for_close_logits():
    rng = np.random.default_rng(0)
    for length in 10, 1000, 32000:
        x = rng.normal(0, 3, (20, length)).astype("float32")
        expected = oracle.kl_divergence(x, x + rng.normal(0, 1e-3, x.shape).astype("float32"))
        assert (expected.bound < 1e-3 * expected.value).all()
