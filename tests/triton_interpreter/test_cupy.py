"""Our calls to the real CuPy package, over host memory. This is no GPU run."""

import numpy as np
import pytest

import unisoftmax as us
from conformance import oracle
from tests.triton_interpreter.cupy_on_host import capturing, cupy

X = np.random.default_rng(0).normal(size=(2, 40_000)).astype("float32")


@pytest.fixture
def stream(mock_driver):
    with cupy.cuda.Stream() as stream:
        mock_driver.stream = stream.ptr
        yield stream


def test_a_captured_call_keeps_its_scratch_memory(stream, mock_driver):
    x, out = cupy.asarray(X), cupy.empty(X.shape, X.dtype)
    us.softmax(x, out=out)
    capturing.add(stream.ptr)
    mock_driver.work.clear()
    us.softmax(x, out=out)
    capturing.clear()
    later = [cupy.asarray(np.full(100, 7, "float32")) for _ in range(4)]
    x.set(-X)
    for step in list(mock_driver.work):
        step()
    assert all((array.get() == 7).all() for array in later)
    oracle.softmax(-X).check(out.get())
