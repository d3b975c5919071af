"""What `fuse` promises beside values: freshness, few kernels, little memory, and its refusals."""

import copy
import pickle
import tracemalloc
from typing import NamedTuple

import numpy as np
import pytest
from array_api_compat import array_namespace

import unisoftmax as us
from conformance import oracle
from examples import fused as examples
from unisoftmax._kernels import building

X = np.random.default_rng(0).normal(size=(600, 600)).astype("float32")
SCALE = 2.0


def test_a_changed_global_attribute_or_closure_is_seen_and_compiles_nothing(monkeypatch):
    class Layer:
        bias = X[0]

        @us.fuse
        def __call__(self, x, cap):
            return us.softmax(np.minimum(x * SCALE + self.bias, cap) - shift * x, temperature=heat)

    layer, shift, heat = Layer(), 0.5, 0.7
    assert us.explain(layer.__call__, X, 3.0).fused
    Layer.__call__.__wrapped__(layer, X, 3.0)
    kernels = len(building._built)
    for k in range(1, 5):
        monkeypatch.setitem(globals(), "SCALE", 1 + k / 7)
        layer.bias, shift, heat = X[k], k / 3, k / 1.5
        expected = Layer.__call__.__wrapped__(layer, X, k / 2)
        np.testing.assert_allclose(layer(X, k / 2), expected, rtol=1e-5)
    assert len(building._built) == kernels


def test_a_branch_on_a_number_is_followed():
    function = us.fuse(lambda x, cap: us.softmax(np.tanh(x) * cap if cap else x))
    np.testing.assert_allclose(function(X, 3.0), us.softmax(np.tanh(X) * 3), rtol=1e-5)
    np.testing.assert_array_equal(function(X, 0.0), us.softmax(X))


def test_no_limit_of_our_formulas_leaks():
    x = np.resize([800.0, -800.0, 709.0, np.nan], (600, 600))
    function = us.fuse(lambda x: (np.exp(x), np.exp(x - np.min(x, axis=-1, keepdims=True) * 0)))
    assert us.explain(function, x).fused
    np.testing.assert_allclose(function(x)[0][0, :4], [np.inf, 0, np.exp(709), np.nan], rtol=1e-15)


def test_a_half_overflows_where_it_would():
    function, x = us.fuse(lambda x: np.exp(x) / 4), np.full((600, 600), 12, "float16")
    assert us.explain(function, x).fused
    assert np.isposinf(function(x)).all()


def test_our_functions_keep_their_accuracy_and_special_values():
    x = np.resize(np.float32([[30, 0, -np.inf], [-np.inf] * 3, [np.inf, 0, 1]]), (90_000, 3))
    function = us.fuse(lambda x: (us.log_softmax(x * 1), us.entropy(x * 1)))
    assert us.explain(function, x).fused
    oracle.log_softmax(x).check(function(x)[0])
    oracle.entropy(x).check(function(x)[1])
    oracle.entropy_gradient(1.0, x).check(us.value_and_grad(lambda x: us.entropy(x * 1))(x)[1])


@pytest.mark.parametrize(
    "call",
    [
        lambda x: examples.attention_weights(x, x[0], x[1] > 0, x[:, :1]),
        lambda x: us.value_and_grad(examples.loss_with_z_loss)(x, np.arange(len(x)))[1],
        lambda x: us.value_and_grad(us.cross_entropy)(
            x, np.arange(len(x)), weight=x[0], label_smoothing=0.1, reduction="mean"
        )[1],
    ],
)
def test_memory_is_the_result_and_a_hundredth(call):
    x = np.ones((2000, 3000), "float32")
    call(x)
    tracemalloc.start()
    result = call(x)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert result.nbytes <= peak <= 1.01 * result.nbytes


def assigned(x):
    y = x * 2
    y[0] = 0
    return y


def in_a_view(x):
    y = x * 2
    view = y[None]
    y += 1
    return view * 1


def catching(x):
    try:
        scale = float(np.max(x))
    except Exception:
        scale = 1.0
    return x * scale


REFUSED = {
    "xp.cos": lambda x: array_namespace(x).cos(x) + 1,
    "matmul": lambda x: us.softmax(x @ x),
    "branch": lambda x: x + 1 if np.max(x) > 0 else x - 1,
    "indexing": lambda x: us.softmax(x[:, 1:] * 2),
    "softmax reduces along other axes than softmax": lambda x: us.softmax(us.softmax(x), 0),
    "subtract sets one axis of an array against another": lambda x: x - us.logsumexp(x),
    "isinstance": lambda x: x + isinstance(x, np.ndarray),
    "astype in int32": lambda x: x.astype("int32") + 100,
    "sqrt needs the sum over all slices": lambda x: np.sqrt(np.sum(us.entropy(x))),
    "assignment": assigned,
    "in place": in_a_view,
    "float or int": catching,
    "container": lambda x: [x + 1],
    "shares its memory": lambda x: x[None],
    "copy": lambda x: copy.deepcopy(x) + 1,
}


@pytest.mark.parametrize("reason", REFUSED)
@pytest.mark.usefixtures("fuse_at_any_size")
def test_what_is_not_fused_runs_as_written_and_is_named(reason):
    function = us.fuse(REFUSED[reason])
    path = us.explain(function, X)
    assert (path.fused, reason in path.reason) == (False, True), path
    for _ in range(2):
        np.testing.assert_array_equal(function(X), REFUSED[reason](X), strict=True)


@pytest.mark.parametrize("reason", list(REFUSED)[:6])
def test_value_and_grad_names_the_step(reason):
    with pytest.raises(TypeError, match=f"cannot trace <lambda>: .*{reason}"):
        us.value_and_grad(REFUSED[reason])(X)


def test_an_argument_that_is_changed_in_place_is_changed_once():
    @us.fuse
    def scaled(x):
        x *= 2
        return us.softmax(x)

    scaled(x := X.copy())
    np.testing.assert_array_equal(x, 2 * X)


def test_a_temporary_may_be_changed_in_place():
    @us.fuse
    def scaled(x):
        y = alias = x + 1
        y *= 2
        return us.softmax(alias)

    assert us.explain(scaled, X).fused
    np.testing.assert_allclose(scaled(X), us.softmax((X + 1) * 2), rtol=1e-6)


def test_an_array_that_the_function_keeps_is_a_real_one():
    kept = {}

    @us.fuse
    def remembering(x):
        kept["scores"] = x * 2
        return us.softmax(kept["scores"])

    remembering(X)
    np.testing.assert_array_equal(kept["scores"], X * 2, strict=True)


def test_other_members_of_a_tuple_pass_through():
    class Pair(NamedTuple):
        weights: object
        given: object
        note: object

    function = us.fuse(lambda x, *, by: Pair(us.softmax(x * by), x, "text"))
    assert us.explain(function, X, by=X[0]).fused
    result = function(X, by=X[0])
    assert (type(result), result.given is X, result.note) == (Pair, True, "text")


def test_errors_are_the_functions_own():
    function = us.fuse(lambda x, bias, heat: us.softmax(np.log(x) + bias, temperature=heat))
    function(abs(X), X[0], 2.0)
    with pytest.raises(ValueError, match="could not be broadcast"):
        function(abs(X), X[0, 1:], 2.0)
    with pytest.raises(ValueError, match="temperature must be finite and positive"):
        function(abs(X), X[0], -2.0)
    with np.errstate(invalid="raise"), pytest.raises(FloatingPointError):
        function(X, X[0], 2.0)


def test_small_masked_and_portable_calls_run_as_written():
    function = us.fuse(lambda x: us.softmax(x * 2))
    assert "too small" in us.explain(function, X[:4]).reason
    masked = np.ma.array(X, mask=X > 1)
    np.testing.assert_array_equal(function(masked).mask, masked.mask)
    with us.portable():
        assert "inside portable()" in us.explain(function, X).reason
    assert us.explain(function, X).fused


def test_fused_functions_nest_and_pickle():
    outer = us.fuse(lambda x: examples.jensen_shannon(x, -x) * 2)
    assert us.explain(outer, X).fused
    np.testing.assert_allclose(outer(X), 2 * examples.jensen_shannon.__wrapped__(X, -X), rtol=1e-5)
    assert pickle.loads(pickle.dumps(examples.e_step)) is examples.e_step


def test_each_gradient_has_its_arguments_shape_and_type():
    def function(x, bias, unused, keep):
        return np.sum(us.logsumexp(x + bias) * keep) / np.sum(keep)

    x, bias, keep = X[:5].astype("float16"), X[0].astype("float64"), np.arange(5) < 3
    _, gradients = us.value_and_grad(function, (1, 0, 2))(x, bias, X[:2], keep)
    shares = oracle.softmax(x + bias).value * keep[:, None] / 3
    expected = shares.sum(0), shares.astype("float16"), np.zeros_like(X[:2])
    for found, true in zip(gradients, expected, strict=True):
        np.testing.assert_allclose(
            found, true, rtol=1e-3 if true.itemsize == 2 else 1e-13, strict=True
        )


@pytest.mark.parametrize(
    ("argnums", "error"),
    [(1, "argument 1 is int64"), (2, "2 arguments are positional"), ("x", "argnums")],
)
def test_value_and_grad_refuses_what_has_no_gradient(argnums, error):
    with pytest.raises(TypeError, match=error):
        us.value_and_grad(us.cross_entropy, argnums)(X, np.arange(600))


def test_value_and_grad_lets_a_bad_options_own_error_through():
    with pytest.raises(ValueError, match="reduction must be one of 'none', 'sum', 'mean'"):
        us.value_and_grad(us.cross_entropy)(X, np.arange(600), reduction="avg")
