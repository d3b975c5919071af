"""Our calls to the real CuPy package, over host memory. This is no GPU run."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings

import unisoftmax as us
from conformance import oracle
from tests.programs import RandomProgram, assert_same, outcome
from tests.random_calls import Call, recipes
from tests.triton_interpreter.cupy_on_host import capturing, cupy

X = np.random.default_rng(0).normal(size=(2, 40_000)).astype("float32")
SHORT = X[:, :50].copy()


@pytest.fixture(autouse=True)
def default_stream(mock_driver):
    mock_driver.stream = 0


@pytest.fixture
def stream(mock_driver, default_stream):
    with cupy.cuda.Stream() as stream:
        mock_driver.stream = stream.ptr
        yield stream


def uploaded(host):
    """With the same strides. CuPy would make such a copy with a kernel of its own."""
    low, high = np.lib.array_utils.byte_bounds(host)
    memory = cupy.cuda.alloc(high - low)
    ctypes.memmove(memory.ptr, low, high - low)
    return cupy.ndarray(host.shape, host.dtype, memory + (host.ctypes.data - low), host.strides)


def downloaded(array):
    memory = array.data.mem
    buffer = ctypes.string_at(memory.ptr, memory.size)
    return np.ndarray(array.shape, array.dtype, buffer, array.data.ptr - memory.ptr, array.strides)


def test_random_calls(mock_driver):
    def moved(value):
        return uploaded(value) if isinstance(value, np.ndarray) else value

    @settings(max_examples=60)
    @given(recipes.filter(lambda recipe: "misaligned" not in recipe.styles))
    def check(recipe):
        call = Call(recipe, 0, 5000)
        function, args = getattr(us, recipe.function), [moved(arg) for arg in call.args]
        options = {name: moved(value) for name, value in call.options.items()}
        path = us.explain(function, *args, **options)
        assert (path.backend, path.fused) == ("CuPy", True)
        if "on a copy" not in path.reason:  # CuPy's own kernel would make it.
            result = function(*args, **options)
            assert type(result) is cupy.ndarray
            call.expected.check(downloaded(result))

    check()
    assert len(mock_driver.launches) > 40


def test_a_result_lies_as_its_input():
    host = np.asfortranarray(SHORT)
    y = us.softmax(uploaded(host), 0)
    assert y.strides == host.strides
    oracle.softmax(host, 0).check(downloaded(y))


def test_in_place():
    x = cupy.asarray(X)
    assert us.log_softmax(x, out=x) is x
    oracle.log_softmax(X).check(x.get())


def test_a_loss_with_its_gradient_and_labels_from_a_list():
    loss, gradient = us.value_and_grad(us.cross_entropy)(cupy.asarray(SHORT), [3, 49])
    oracle.cross_entropy(SHORT, np.array([3, 49])).check(loss.get())
    oracle.cross_entropy_backward(1.0, SHORT, np.array([3, 49])).check(gradient.get())


def test_a_host_array_is_not_moved_silently():
    with pytest.raises(TypeError, match="CuPy"):
        us.kl_divergence(SHORT, cupy.asarray(SHORT))


def test_each_call_runs_on_the_stream_that_is_current(mock_driver):
    x = cupy.asarray(X)
    for stream in cupy.cuda.Stream(), cupy.cuda.Stream.null, cupy.cuda.Stream(non_blocking=True):
        with stream:
            mock_driver.stream = stream.ptr  # It refuses work on any other.
            oracle.softmax(X).check(us.softmax(x).get())
    assert len(mock_driver.launches) == 3


def test_another_thread_has_its_own_stream_and_device(stream, mock_driver):
    with cupy.cuda.Device(1):
        x = cupy.asarray(SHORT)
    mock_driver.stream = 0
    with ThreadPoolExecutor(1) as pool:
        y = pool.submit(us.softmax, x).result()
    assert (y.device.id, mock_driver.ordinals) == (1, [1])
    oracle.softmax(SHORT).check(y.get())


def test_the_same_call_on_two_devices(mock_driver):
    for ordinal in 0, 1, 0:
        with cupy.cuda.Device(ordinal):
            x = cupy.asarray(X)
        y = us.softmax(x)
        assert (y.device.id, cupy.cuda.Device().id) == (ordinal, 0)
        oracle.softmax(X).check(y.get())
    assert mock_driver.ordinals == [0, 1, 0]


def test_operands_on_two_devices_are_refused(mock_driver):
    x = cupy.asarray(SHORT)
    with cupy.cuda.Device(1):
        other = cupy.asarray(SHORT)
    with pytest.raises(ValueError, match="device"):
        us.kl_divergence(x, other)
    with pytest.raises(ValueError, match="device"):
        us.softmax(x, out=other)
    assert not mock_driver.launches


def test_a_temperature_is_read_on_its_own_device(mock_driver):
    temperature = np.array([[0.5], [1e-300]])
    with cupy.cuda.Device(1):
        operands = cupy.asarray(SHORT), cupy.asarray(temperature)
    y = us.softmax(operands[0], temperature=operands[1])
    assert (y.device.id, cupy.cuda.Device().id, mock_driver.ordinals) == (1, 0, [1])
    oracle.softmax(SHORT, temperature=temperature).check(y.get())


def test_results_and_scratch_memory_come_from_the_pool_and_return_to_it():
    x, pool = cupy.asarray(X), cupy.cuda.MemoryPool()
    with cupy.cuda.using_allocator(pool.malloc):
        y = us.softmax(x)
        assert X.nbytes == pool.used_bytes() < (taken := pool.total_bytes()) < 1.01 * X.nbytes
        del y
        us.softmax(x)
    assert (pool.used_bytes(), pool.total_bytes()) == (0, taken)


def test_a_full_pool_is_the_callers_error():
    x, pool = cupy.asarray(X), cupy.cuda.MemoryPool()
    pool.set_limit(X.nbytes)  # Room for the result, and none for scratch memory.
    with cupy.cuda.using_allocator(pool.malloc), pytest.raises(MemoryError):
        us.softmax(x)
    oracle.softmax(X).check(us.softmax(x).get())


@pytest.mark.parametrize("has_out", [True, False])
def test_a_captured_call_keeps_its_memory(has_out, stream, mock_driver):
    x, out = cupy.asarray(X), cupy.empty(X.shape, X.dtype) if has_out else None
    us.softmax(x, out=out)
    capturing.add(stream.ptr)
    mock_driver.work.clear()
    y = us.softmax(x, out=out)
    capturing.clear()
    later = [cupy.asarray(np.full(100, 7, "float32")) for _ in range(4)]
    x.set(-X)
    for step in list(mock_driver.work):
        step()
    assert all((array.get() == 7).all() for array in later)
    oracle.softmax(-X).check(y.get())


def test_a_fused_function_takes_one_launch(mock_driver):
    @us.fuse
    def capped(x, bias):
        return us.softmax(30 * cupy.tanh((x + bias) / 30))

    y = capped(cupy.asarray(SHORT), cupy.asarray(SHORT[0]))
    exact = 30 * np.tanh((SHORT.astype(float) + SHORT[0]) / 30)
    np.testing.assert_allclose(y.get(), oracle.softmax(exact).value, rtol=1e-5)
    assert len(mock_driver.launches) == 1


@np.errstate(all="ignore")
def test_random_fused_programs_give_what_numpy_does():
    compared = 0
    for seed in range(40):
        program = RandomProgram(seed, ("float32", "float64"))
        with us.portable():
            expected = outcome(program.function, program.arguments)
        fused = us.fuse(program.function)
        arguments = [uploaded(a) if isinstance(a, np.ndarray) else a for a in program.arguments]
        is_fused = outcome(lambda *a: us.explain(*a).fused, [fused, *arguments]) == (True,)
        if not isinstance(expected[0], type) and is_fused:
            for found, true in zip(outcome(fused, arguments), expected, strict=True):
                assert_same(downloaded(found), true, program.coarsest)
            compared += 1
    assert compared > 20


@pytest.mark.parametrize("name", ["sum", "mean", "max", "min"])
def test_cupys_own_functions_are_fused(name, mock_driver):
    def function(xp, x):
        clipped = xp.where(x > 0, xp.clip(x, 0, 1), xp.divide(xp.abs(x), 3))
        return getattr(xp, name)(clipped, axis=1, keepdims=True) * x

    found = us.fuse(function)(cupy, cupy.asarray(SHORT))
    np.testing.assert_allclose(found.get(), function(np, SHORT.astype(float)), rtol=1e-6)
    assert len(mock_driver.launches) == 1


def test_a_users_own_kernel_is_not_mistaken_for_its_namesake():
    kernel = cupy.ElementwiseKernel("T x", "T y", "y = -x", "exp")
    assert not us.explain(us.fuse(lambda x: kernel(x)), cupy.asarray(SHORT)).fused
