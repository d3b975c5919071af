"""Checked by mypy, not run: a result has its input's type."""

from typing import Any, assert_type

import numpy as np
from numpy.typing import NDArray

import unisoftmax as us


class Tensor:
    shape: tuple[int, ...]
    dtype: str


def use(tensor: Tensor, array: NDArray[np.float32]) -> None:
    assert_type(us.softmax(tensor, dim=0), Tensor)
    assert_type(us.log_softmax(array, (0, 1), temperature=2), NDArray[np.float32])
    assert_type(us.softmax_backward(tensor, tensor), Tensor)
    assert_type(us.cross_entropy(tensor, [0, 1]), Tensor)
    assert_type(us.logsumexp([1, 2, 3]), NDArray[np.floating[Any]])
    assert_type(us.explain(us.softmax, array).fused, bool)
    us.softmax(tensor, axis=1.5)  # type: ignore[call-overload]
