"""Inputs as people have them, and outputs that cannot take a result."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided, sliding_window_view

import unisoftmax as us
from conformance import oracle

MASKED = np.ma.array([1, 2, 1e20], mask=[0, 0, 1])
SHARES = [*1 / (1 + np.exp([1, -1])), 0]


@pytest.mark.parametrize(
    "rows",
    [[MASKED, MASKED], ([MASKED], (MASKED,)), [[1, 2, np.ma.masked], MASKED]],
    ids=["list", "nested", "constant"],
)
def test_masked_arrays_in_a_list_keep_their_masks(rows):
    y = us.softmax(rows)
    np.testing.assert_allclose(y.data.reshape(2, 3), [SHARES] * 2, rtol=1e-15)
    assert y.mask.reshape(2, 3).tolist() == [[False, False, True]] * 2


def test_other_operands_in_a_list_keep_their_masks_too():
    x, plain = np.ones((2, 3)), np.array([[1, 2, 0]] * 2, float)
    oracle.cross_entropy(x, plain).check(us.cross_entropy(x, [MASKED] * 2))
    oracle.softmax_backward(plain, x / 3).check(us.softmax_backward([MASKED] * 2, x / 3))
    with pytest.raises(TypeError, match="temperature is a masked array"):
        us.softmax(x.T[None], temperature=[MASKED[:, None]])


@pytest.mark.parametrize(
    "view",
    [
        lambda memory: sliding_window_view(memory[:5], 3, writeable=True),
        lambda memory: as_strided(memory, (3, 3), (16, 8)),
        lambda memory: as_strided(memory, (3, 3), (32, 16)),
        lambda memory: as_strided(memory, (3, 3), (24, 4)),
        lambda memory: as_strided(memory, (3, 3), (0, 8)),
    ],
    ids=["window", "stepped window", "sparse window", "half an entry", "broadcast"],
)
def test_an_out_that_overlaps_itself_is_refused(view):
    memory = np.zeros(20)
    with pytest.raises(ValueError, match="out overlaps itself"):
        us.softmax(np.eye(3), out=view(memory))
    assert not memory.any()


def test_an_out_whose_rows_interleave_without_meeting_is_filled():
    out = as_strided(np.zeros(20), (2, 3), (24, 16))
    oracle.softmax(np.eye(2, 3)).check(us.softmax(np.eye(2, 3), out=out))
