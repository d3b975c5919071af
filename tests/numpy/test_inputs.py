"""Inputs as people have them, and outputs that cannot take a result."""

import numpy as np
import pytest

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
