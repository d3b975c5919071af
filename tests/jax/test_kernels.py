"""Our kernels inside XLA's programs on the CPU."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

import unisoftmax as us
from conformance import oracle
from tests.definitions import Example
from tests.fresh import run_python

X = 3 * np.random.default_rng(0).standard_normal((64, 1000), "float32")
LABELS = np.arange(64, dtype="int32")


def kernels_in(function, *arguments):
    return jax.jit(function).lower(*arguments).as_text().count("custom_call @unisoftmax")


@pytest.mark.parametrize(
    ("function", "count"),
    [
        (lambda x: us.softmax(x, temperature=0.5), 1),
        (lambda x: us.log_softmax(x.astype("bfloat16"), 0), 1),
        (jax.vmap(us.logsumexp), 1),
        (jax.grad(lambda x: us.softmax(x)[0, 0]), 2),
        (jax.value_and_grad(lambda x: us.cross_entropy(x, LABELS, ignore_index=3).sum()), 2),
        (lambda x: jax.jvp(us.softmax, (x,), (x,)), 2),
        (lambda x: jax.lax.map(us.softmax, x.reshape(2, 32, -1)), 1),
    ],
)
def test_kernels_run_unless_they_are_switched_off(function, count):
    assert kernels_in(function, X) == count
    fused = jax.jit(function)(X)
    with us.portable():
        assert kernels_in(function, X) == 0
        portable = jax.jit(function)(X)
    for ours, formula in zip(*map(jax.tree.leaves, (fused, portable)), strict=True):
        tolerance = 64 * float(jnp.finfo(ours.dtype).eps) * abs(formula).max()
        assert abs(ours - formula).max() <= tolerance


def test_a_kernel_gives_the_bits_that_numpy_gets():
    np.testing.assert_array_equal(us.softmax(jnp.asarray(X)), us.softmax(X))


@pytest.mark.parametrize(("shape", "axis"), [((8, 9, 9), 1), ((3, 5), 0), ((3, 5), 1), ((7,), 0)])
def test_fewer_short_slices_than_a_vector_has_lanes(shape, axis):
    x = X.ravel()[: np.prod(shape)].reshape(shape)
    for name in ("softmax", "logsumexp"):
        getattr(oracle, name)(x, axis).check(getattr(us, name)(jnp.asarray(x), axis))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, k: us.softmax(x, temperature=0.5 + k)[0, 0],
        lambda x, k: us.cross_entropy(x, LABELS, ignore_index=k).sum(),
    ],
)
def test_a_batched_branch_makes_arrays_of_numbers(function):
    def branch(x):
        return jax.lax.cond(x[0, 0] > 0, lambda: function(x, 1), lambda: function(x, 2))

    batch = np.stack([X, -X])
    batched = jax.vmap(jax.grad(branch))
    assert kernels_in(batched, batch)
    for x, found in zip(batch, jax.jit(batched)(batch), strict=True):
        expected = jax.grad(function)(x, 1 if x[0, 0] > 0 else 2)
        np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_a_kernel_with_two_outputs():
    example = Example("two outputs", (64, 1000), 1)
    with jax.enable_x64():
        assert kernels_in(example, *example.operands) == 1
        example.check(map(np.asarray, jax.jit(example)(*example.operands)))


@pytest.mark.parametrize(
    ("shape", "axis", "devices", "scope"),
    [
        ((64, 1000), 1, 1, contextlib.nullcontext),
        ((64, 1000), 1, 4, contextlib.nullcontext),
        ((64, 1000), 1, 1, us.portable),
        ((8, 8, 1000), (0, 2), 1, contextlib.nullcontext),
        ((4, 3), 1, 1, contextlib.nullcontext),
        ((0, 3), 1, 1, contextlib.nullcontext),
    ],
)
def test_explain_tells_the_truth(shape, axis, devices, scope):
    mesh = jax.make_mesh((devices,), ("rows",), devices=jax.devices()[:devices])
    x = jnp.zeros(shape, device=NamedSharding(mesh, P("rows")) if devices > 1 else None)
    with scope():
        assert us.explain(us.softmax, x, axis).fused == kernels_in(lambda x: us.softmax(x, axis), x)


def test_each_shard_of_shard_map_runs_a_kernel():
    mesh = jax.make_mesh((4,), ("rows",))
    x = jax.device_put(X, NamedSharding(mesh, P("rows")))
    mapped = jax.shard_map(us.softmax, mesh=mesh, in_specs=P("rows"), out_specs=P("rows"))
    assert kernels_in(mapped, x) == 1
    oracle.softmax(X).check(jax.jit(mapped)(x))


def test_an_export_holds_no_kernel():
    assert "custom_call" not in jax.export.export(jax.jit(us.softmax))(X).mlir_module()


def test_many_programs_at_once():
    def work(k):
        x = jax.device_put(X + k, jax.devices()[k % 4])
        return [np.asarray(y) for y in [us.log_softmax(x) for _ in range(200)]]

    with ThreadPoolExecutor(8) as pool:
        for k, (first, *others) in enumerate(pool.map(work, range(8))):
            oracle.log_softmax(X + k).check(first)
            assert all(np.array_equal(first, other) for other in others)


def test_a_program_from_another_process_finds_its_kernel_or_says_so(tmp_path):
    start = f"""
        import pathlib, pickle, jax, unisoftmax as us
        from jax.experimental.serialize_executable import deserialize_and_load, serialize
        x, file = jax.numpy.zeros((64, 1000)), pathlib.Path({str(tmp_path / "program")!r})
    """
    run_python(
        start
        + "    file.write_bytes(pickle.dumps(serialize(jax.jit(us.softmax).lower(x).compile())))"
    )
    load = """
        us.logsumexp(x)
        program = deserialize_and_load(*pickle.loads(file.read_bytes()))
        try:
            program(x).block_until_ready()
        except jax.errors.JaxRuntimeError as error:
            print("has not built in this process" in str(error))
        jax.jit(us.softmax).lower(x)
        print(round(float(program(x).sum())))
    """
    assert run_python(start + load).split() == ["True", "64"]
