import contextlib
from math import inf

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads

import unisoftmax as us
from conformance import oracle


@pytest.fixture(
    autouse=True, params=[contextlib.nullcontext, us.portable], ids=["kernels", "formula"]
)
def path(request):
    with request.param():
        yield


MASK = np.array([True, True, False, True])
LABELS = np.array([0, -100, 3])
FUNCTIONS = {
    "softmax": lambda x, t, p: us.softmax(x, mask=MASK, temperature=t),
    "log_softmax": lambda x, t, p: us.log_softmax(x, dim=0, temperature=t[0]),
    "logsumexp": lambda x, t, p: us.logsumexp(x, mask=MASK),
    "labels": lambda x, t, p: us.cross_entropy(x, LABELS, ignore_index=-100),
    "probabilities": lambda x, t, p: us.cross_entropy(x, p),
    "smoothed mean": lambda x, t, p: us.cross_entropy(
        x,
        LABELS,
        temperature=t,
        weight=p[0],
        label_smoothing=0.2,
        ignore_index=-100,
        reduction="mean",
    ),
    "weighted logsumexp": lambda x, t, p: us.logsumexp(
        x, temperature=t, weights=p - 2, return_sign=True
    )[0],
    "entropy": lambda x, t, p: us.entropy(x, mask=MASK, temperature=t),
    "kl_divergence": lambda x, t, p: us.kl_divergence(x, 3 * p, mask=MASK, temperature=t),
    "softmax_backward": lambda x, t, p: us.softmax_backward(x, p / 4, temperature=t),
    "logsumexp_backward": lambda x, t, p: us.logsumexp_backward(t, x, keepdims=True),
    "jacobian": lambda x, t, p: us.softmax_jacobian(us.softmax(x)),
}


def operands(dtype):
    """With a tie for the maximum, and a dominant entry."""
    x = [[1, 1, 0, -2], [5, 0, 1, -1], [0.3, -0.2, 0.9, 0.1]]
    values = x, [[0.5], [1.5], [2.0]], np.random.default_rng(0).random((3, 4))
    return tuple(jnp.asarray(value, dtype) for value in values)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_both_modes_match_finite_differences_to_second_order(name):
    def function(*args):
        return FUNCTIONS[name](*map(jnp.asarray, args))

    with jax.enable_x64():
        check_grads(function, operands("float64"), order=2, eps=1e-5, rtol=1e-6, atol=0)


def test_the_hessian_of_logsumexp_is_the_jacobian_of_softmax():
    x = np.float32([2, 2, -1, 0.5])
    np.testing.assert_allclose(
        jax.hessian(us.logsumexp)(jnp.asarray(x)), us.softmax_jacobian(us.softmax(x)), rtol=2e-6
    )


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_strict_promotion(dtype):
    args = operands(dtype)

    def everything(*args):
        return sum(function(*args).sum() for function in FUNCTIONS.values())

    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        gradients = jax.grad(everything, (0, 1, 2))(*args)
        assert us.softmax(jnp.arange(3), temperature=2.0).dtype == "float32"
    assert [gradient.dtype for gradient in gradients] == [dtype] * 3


@pytest.mark.parametrize("jitted", [True, False])
@pytest.mark.parametrize("name", ["softmax", "log_softmax", "logsumexp"])
def test_debug_nans_is_quiet_on_masked_rows(name, jitted):
    x, mask = jnp.array([[1, 2], [-inf, -inf], [3, 4.0]]), np.array([[True], [True], [False]])
    options = {} if name == "logsumexp" else {"temperature": 0.5}
    with jax.debug_nans(True), jax.disable_jit(not jitted):
        y, pullback = jax.vjp(lambda x: getattr(us, name)(x, mask=mask, **options), x)
        (gradient,) = pullback(jnp.ones_like(y))
    assert not gradient[1:].any()


def test_vmap_over_rows_labels_and_temperatures():
    x, t, _ = operands("float32")
    mapped = jax.vmap(lambda x, t: us.softmax(x, temperature=t))(x, t[:, 0])
    oracle.softmax(np.asarray(x), temperature=np.asarray(t)).check(mapped)
    losses = jax.vmap(us.cross_entropy)(x, jnp.asarray(LABELS % 4))
    oracle.cross_entropy(np.asarray(x), LABELS % 4).check(losses)


def test_export_with_symbolic_shapes():
    def function(x, labels):
        return us.softmax(x), jax.grad(lambda x: us.cross_entropy(x, labels).sum())(x)

    rows, length = jax.export.symbolic_shape("rows, length")
    shapes = jax.ShapeDtypeStruct((rows, length), "float32"), jax.ShapeDtypeStruct((rows,), "int32")
    exported = jax.export.export(jax.jit(function))(*shapes)
    x, labels = (
        np.random.default_rng(0).normal(size=(3, 500)).astype("float32"),
        np.int32([1, 499, 0]),
    )
    y, gradient = exported.call(x, labels)
    oracle.softmax(x).check(y)
    oracle.cross_entropy_backward(np.ones(3), x, labels).check(gradient)


def test_float64_is_refused_while_it_is_switched_off():
    with pytest.raises(TypeError, match="float64"):
        us.softmax(jnp.ones(3), dtype="float64")


def test_host_labels_beyond_32_bits_do_not_wrap_into_range():
    losses = us.cross_entropy(
        jnp.zeros((3, 2)), np.array([2**32 + 1, 2**40, 1]), ignore_index=2**40
    )
    np.testing.assert_allclose(losses, [np.nan, 0, np.log(2)], rtol=1e-6)


def test_a_call_under_x64_is_not_mistaken_for_one_without():
    x = jnp.ones(3, "float32")
    with jax.enable_x64():
        assert us.softmax(x, dtype="float64").dtype == "float64"
    with pytest.raises(TypeError, match="float64"):
        us.softmax(x, dtype="float64")


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_long_column_keeps_the_bound_in_both_modes(dtype):
    """Each term of its sums is just under half a rounding of the first."""
    x = np.full((2**20, 2), np.log(0.49 * np.finfo(dtype).eps), dtype)
    x[:2], grad = 0, np.ones_like(x)
    grad[0] = 3
    with jax.enable_x64(dtype == "float64"):
        y, pullback = jax.vjp(lambda x: us.softmax(x, 0), jnp.asarray(x))
        expected = oracle.softmax_backward(grad, np.asarray(y), 0)
        expected.check(*pullback(jnp.asarray(grad)))
        expected.check(jax.jvp(lambda x: us.softmax(x, 0), (jnp.asarray(x),), (grad,))[1])


def test_a_device_without_fast_float64_keeps_the_bound(monkeypatch):
    x = np.full((2**18, 2), np.log(0.49 * np.finfo("float32").eps), "float32")
    x[:2] = 0
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    with us.portable():
        assert "f64" not in jax.jit(lambda x: us.log_softmax(x, 0)).lower(x).as_text()
        oracle.log_softmax(x, 0).check(us.log_softmax(jnp.asarray(x), 0))


def test_a_backward_can_be_transposed_and_a_forward_cannot():
    x, _, grad = operands("float32")
    y = us.softmax(x)
    (found,) = jax.linear_transpose(lambda g: us.softmax_backward(g, y), grad)(grad)
    oracle.softmax_backward(np.asarray(grad), np.asarray(y)).check(found)
    with pytest.raises(NotImplementedError, match="softmax is not linear"):
        jax.linear_transpose(us.softmax, x)(grad)
