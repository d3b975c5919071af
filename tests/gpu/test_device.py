"""What only a real GPU can show. Each test runs for CuPy and for PyTorch."""

import importlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings

import unisoftmax as us
from conformance import oracle
from tests.random_calls import Call, recipes

TILINGS = [
    ((999, 10), 1),
    ((64, 515), 1),
    ((8, 4097), 1),
    ((40, 70_001), 1),
    ((2, 2**23), 1),
    ((2, 21, 300), 1),
    ((3000, 100), 0),
]


@pytest.fixture
def library(backend):
    if backend.name not in ("cupy", "torch-cuda"):
        pytest.skip(f"{backend.name} is not a GPU back end")
    return importlib.import_module("cupy" if backend.name == "cupy" else "torch")


def logits(shape):
    return 3 * np.random.default_rng(0).standard_normal(shape, np.float32)


def on_stream(library, stream):
    return stream if library.__name__ == "cupy" else library.cuda.stream(stream)


def new_stream(library):
    return library.cuda.Stream(**({"non_blocking": True} if library.__name__ == "cupy" else {}))


def test_random_calls(backend, library, request):
    if backend.name == "cupy":  # So that compute-sanitizer sees each array's own bounds.
        library.cuda.set_allocator(None)
        request.addfinalizer(
            lambda: library.cuda.set_allocator(library.get_default_memory_pool().malloc)
        )

    @settings(max_examples=request.config.getoption("cases") or 60)
    @given(recipes)
    def check(recipe):
        call = Call(recipe, 0, 90_000)
        layouts = [name for name in backend.layouts if name != "broadcast"]

        def moved(value):
            is_array = isinstance(value, np.ndarray)
            return backend.from_numpy(value, call.rng.choice(layouts)) if is_array else value

        function, args = getattr(us, recipe.function), [moved(arg) for arg in call.args]
        options = {name: moved(value) for name, value in call.options.items()}
        assert us.explain(function, *args, **options).fused
        call.expected.check(backend.to_numpy(function(*args, **options)))

    check()


@pytest.mark.parametrize(("shape", "axis"), TILINGS)
def test_eight_threads_on_side_streams(shape, axis, backend, library):
    host = logits(shape)
    expected = oracle.softmax(host, axis)

    def work(_):
        with on_stream(library, new_stream(library)):
            x = backend.from_numpy(host / 2**20)
            for _ in range(20):  # A kernel on another stream would read x before these end.
                x *= 2
            assert us.explain(us.softmax, x, axis).fused
            return backend.to_numpy(us.softmax(x, axis))

    first, *others = ThreadPoolExecutor(8).map(work, range(8))
    expected.check(first)
    assert all(np.array_equal(first, other) for other in others)


@pytest.mark.parametrize(("shape", "axis"), TILINGS)
def test_a_captured_graph_replays_on_new_values(shape, axis, backend, library):
    host = logits(shape)
    x, out = backend.from_numpy(np.zeros_like(host)), backend.from_numpy(host)
    if backend.name == "cupy":
        with new_stream(library) as stream:
            library.cuda.Device().synchronize()
            us.softmax(x, axis, out=out)
            stream.begin_capture()
            us.softmax(x, axis, out=out)
            replay = stream.end_capture().launch
            stream.synchronize()
    else:
        us.softmax(x, axis, out=out)
        graph = library.cuda.CUDAGraph()
        with library.cuda.graph(graph):
            us.softmax(x, axis, out=out)
        replay = graph.replay
    for values in (host, -host):
        x[...] = backend.from_numpy(values)
        replay()
        oracle.softmax(values, axis).check(backend.to_numpy(out))


def test_past_2_to_the_32_entries(backend, library):
    last = logits((3, 1024)).astype(np.float16)
    on_device = {} if backend.name == "cupy" else {"device": "cuda"}
    x = library.zeros((2**22 + 1, 1024), dtype=backend.dtype("float16"), **on_device)
    x[-3:] = backend.from_numpy(last)
    y = us.softmax(x, out=x)
    oracle.softmax(last).check(backend.to_numpy(y[-3:]))
    assert float(y[:-3].min()) == float(y[:-3].max()) == 1 / 1024


def test_the_autograd_thread_and_autocast(backend, library):
    if backend.name != "torch-cuda":
        pytest.skip("only PyTorch has them")
    host = logits((40, 70_001)).astype(np.float16)
    x = backend.from_numpy(host).requires_grad_()
    with library.autocast("cuda"):
        y = us.softmax(x)
        assert y.dtype == library.softmax(x, -1).dtype == us.logsumexp(x).dtype
    y.backward(y.detach().sqrt())
    y = backend.to_numpy(y.detach())
    oracle.softmax_backward(np.sqrt(y), y, dtype="float16").check(backend.to_numpy(x.grad))
