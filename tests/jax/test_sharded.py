"""A vocabulary-parallel model: logits stay where they are, and only per-slice values travel."""

import re
from functools import partial
from math import prod
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import unisoftmax as us
from conformance import oracle

ROWS, LENGTH = 8, 4 * 1001
RNG = np.random.default_rng(0)
X = (3 * RNG.normal(size=(ROWS, LENGTH))).astype("float32")
GRAD = RNG.normal(size=X.shape).astype("float32")
LABELS = RNG.integers(LENGTH, size=ROWS).astype("int32")
MASK = RNG.random(LENGTH) < 0.9
COLLECTIVE = re.compile(
    r"= (.*?) (all-gather|all-reduce|all-to-all|collective-permute)(?:-start)?\("
)


@pytest.fixture(params=[AxisType.Auto, AxisType.Explicit], ids=lambda kind: kind.name)
def mesh(request):
    mesh = jax.make_mesh((4,), ("devices",), axis_types=(request.param,))
    with jax.set_mesh(mesh):
        yield mesh


@pytest.mark.parametrize("spec", [P("devices", None), P(None, "devices")], ids=["batch", "axis"])
@pytest.mark.parametrize("name", ["softmax", "log_softmax", "logsumexp", "cross_entropy"])
def test_values_gradients_sharding_and_collectives(name, spec, mesh):
    whole, per_row = NamedSharding(mesh, spec), NamedSharding(mesh, P(spec[0]))
    is_full, labels = "softmax" in name, (LABELS,) if name == "cross_entropy" else ()
    grad = GRAD if is_full else GRAD[:, 0]

    @jax.jit
    def step(x, grad, *labels):
        result, pullback = jax.vjp(lambda x: getattr(us, name)(x, *labels, mask=MASK), x)
        return result, *pullback(grad)

    args = jax.device_put(
        (X, grad, *labels), (whole, whole if is_full else per_row, *[per_row] * len(labels))
    )
    result, gradient = step(*args)
    getattr(oracle, name)(X, *labels, mask=MASK).check(result)
    backward = getattr(oracle, f"{name}_backward")
    (
        backward(grad, np.asarray(result)) if is_full else backward(grad, X, *labels, mask=MASK)
    ).check(gradient)
    assert gradient.sharding.is_equivalent_to(whole, 2)
    assert result.sharding.is_equivalent_to(whole if is_full else per_row, result.ndim)

    collectives = COLLECTIVE.findall(step.lower(*args).compile().as_text())
    assert {kind for _, kind in collectives} == ({"all-reduce"} if spec[1] else set())
    for shapes, _ in collectives:
        for shape in re.findall(r"\[([\d,]+)\]", shapes):
            assert prod(map(int, shape.split(","))) <= ROWS


def test_inside_shard_map_an_array_is_the_local_shard(mesh):
    spec = P(None, "devices")
    x = jax.device_put(X, NamedSharding(mesh, spec))
    local = jax.shard_map(us.softmax, in_specs=spec, out_specs=spec)
    y, pullback = jax.vjp(local, x)
    y, blocks = np.asarray(y).reshape(ROWS, 4, -1), (ROWS, 4, -1)
    oracle.softmax(X.reshape(blocks)).check(y)
    oracle.softmax_backward(X.reshape(blocks), y).check(np.asarray(*pullback(x)).reshape(blocks))


PROBABILITIES = RNG.random(X.shape).astype("float32")
NATIVE = SimpleNamespace(
    log_softmax=lambda x, temperature: jax.nn.log_softmax(x / temperature),
    cross_entropy=lambda x, p: -(p * jax.nn.log_softmax(x)).sum(-1),
)
SHARED = {
    "temperature": (
        lambda api, x, t: api.log_softmax(x, temperature=t)[:, 0],
        (X, P("devices")),
        (np.float32(0.7), P()),
    ),
    "probabilities": (
        lambda api, x, p: api.cross_entropy(x, jnp.broadcast_to(p, x.shape)),
        (X, P("devices")),
        (PROBABILITIES[0], P()),
    ),
    "x": (
        lambda api, x, t: api.log_softmax(jnp.broadcast_to(x, (len(t), LENGTH)), temperature=t)[
            :, 0
        ],
        (X[0], P()),
        (1 + PROBABILITIES[:, :1], P("devices")),
    ),
}


def gradients(function, operands):
    return jax.device_get(jax.jit(jax.grad(lambda *args: function(*args).sum(), (0, 1)))(*operands))


@pytest.mark.parametrize("is_mapped", [False, True], ids=["jit", "shard_map"])
@pytest.mark.parametrize("shared", SHARED)
def test_the_gradient_to_an_operand_that_every_device_shares(shared, is_mapped, mesh):
    function, *operands = SHARED[shared]
    (hosts, specs), ours = zip(*operands, strict=True), partial(function, us)
    ours = jax.shard_map(ours, in_specs=specs, out_specs=P("devices")) if is_mapped else ours
    found = gradients(ours, jax.device_put(hosts, tuple(NamedSharding(mesh, s) for s in specs)))
    with jax.enable_x64():
        expected = gradients(partial(function, NATIVE), [np.float64(host) for host in hosts])
    for gradient, true in zip(found, expected, strict=True):
        assert np.linalg.norm(gradient - true) <= 1e-6 * np.linalg.norm(true)
