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


def test_a_temperature_is_read_on_its_own_device(mock_driver, monkeypatch):
    mock_driver.stream, temperature = 0, np.array([[0.5], [1e-300]])
    with cupy.cuda.Device(1):
        operands = cupy.asarray(X[:, :50].copy()), cupy.asarray(temperature)
    y = us.softmax(operands[0], temperature=operands[1])
    assert (y.device.id, cupy.cuda.Device().id, len(mock_driver.launches)) == (1, 0, 1)
    oracle.softmax(X[:, :50], temperature=temperature).check(y.get())
