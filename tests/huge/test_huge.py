"""Past 2^31 entries, where 32-bit indices wrap."""

import numpy as np
import pytest

import unisoftmax as us
from conformance import oracle

ENTRIES = 2**31 + 2**16


@pytest.fixture
def zeros():
    return np.zeros(ENTRIES, np.float16)


def test_one_slice(zeros):
    zeros[-3] = 20
    log_total = np.log(ENTRIES - 1 + np.exp(20))
    assert us.explain(us.cross_entropy, zeros, ENTRIES - 3).fused
    loss = us.cross_entropy(zeros, ENTRIES - 3, dtype="float32")
    assert loss == pytest.approx(log_total - 20, rel=6e-6)
    y = us.log_softmax(zeros, out=zeros)
    assert y[-3] == np.float16(20 - log_total)
    y[-3] = y[0]
    assert y.view(np.int16).min() == y.view(np.int16).max() == np.float16(-log_total).view(np.int16)


@pytest.mark.parametrize(("length", "axis"), [(8, 1), (1024, 1), (32, 0)])
def test_many_slices(length, axis, zeros):
    x = zeros.reshape((-1, length) if axis else (length, -1))
    last = np.moveaxis(x, axis, -1)[-40:]
    last[...] = np.random.default_rng(0).normal(size=last.shape)
    expected = oracle.softmax(last.copy())
    assert us.explain(us.softmax, x, axis).fused
    y = np.moveaxis(us.softmax(x, axis), axis, -1)
    expected.check(y[-40:])
    rest = y[:-40].view(np.int16)
    assert rest.min() == rest.max() == np.float16(1 / length).view(np.int16)
