"""Checked by mypy and pyright, not run. Both fail if an `ignore` turns out to be needless."""

# pyright: reportUnnecessaryTypeIgnoreComment=error

from typing import Any, assert_type

import numpy as np
import pandas as pd
import polars as pl
import xarray as xr
from numpy.typing import NDArray

import unisoftmax as us

Floats = NDArray[np.floating[Any]]


class Tensor:
    shape: tuple[int, ...]
    dtype: str


@us.fuse
def scaled(x: Tensor, scale: float) -> Tensor:
    return us.softmax(x, temperature=scale)


def right(tensor: Tensor, x: NDArray[np.float32], counts: NDArray[np.int64], flag: bool) -> None:
    assert_type(us.softmax(tensor, dim=0, dtype="float16"), Tensor)
    assert_type(us.softmax([tensor, tensor], mask=[True, False]), Tensor)
    assert_type(us.log_softmax(x, (0, 1), temperature=2, out=x), NDArray[np.float32])
    assert_type(us.softmax(x, dtype=np.float64), NDArray[np.float64])
    assert_type(us.softmax(x, None, dtype="float64", mask=x > 0), Floats)
    assert_type(us.softmax(counts, np.int64(0), temperature=x), NDArray[np.float64])
    assert_type(us.softmax([[1, 2], [3, 4.5]], temperature=np.float32(2)), Floats)
    assert_type(us.softmax_backward(tensor, tensor), Tensor)
    assert_type(us.cross_entropy(tensor, [0, 1], weight=[1, 2], reduction="mean"), Tensor)
    assert_type(us.cross_entropy_backward(1.0, x, counts, ignore_index=-100), NDArray[np.float32])
    assert_type(us.logsumexp(tensor, weights=x, return_sign=True), tuple[Tensor, Tensor])
    assert_type(us.kl_divergence(tensor, tensor, keepdims=True), Tensor)
    assert_type(us.softmax_jacobian(x), NDArray[np.float32])
    print(round(us.logsumexp([1, 2, 3]), 3), us.entropy(x)[0], us.logsumexp(x, return_sign=flag))
    assert_type(scaled(tensor, 2), Tensor)
    assert_type(us.value_and_grad(us.cross_entropy, (0, 1))(tensor, tensor), tuple[Any, Any])
    assert_type(us.explain(us.softmax, x).fused, bool)
    assert_type(us.__version__.split("."), list[str])


def containers(frame: pd.DataFrame, array: xr.DataArray, columns: pl.DataFrame) -> None:
    assert_type(us.softmax(frame, "columns", mask=frame > 0), pd.DataFrame)
    assert_type(us.entropy(frame), Any)
    assert_type(us.logsumexp(array, dim=("class", "time")), xr.DataArray)
    assert_type(us.softmax(array, dim="class", dtype=np.float32), xr.DataArray)
    assert_type(us.softmax(columns), Floats)


def wrong(tensor: Tensor, x: NDArray[np.float32]) -> None:
    us.softmax("abc")  # type: ignore
    us.softmax(["a", "b"])  # type: ignore
    us.softmax(None)  # type: ignore
    us.softmax(tensor, axis=1.5)  # type: ignore
    us.softmax(x, dim=None)  # type: ignore
    us.softmax(x, temperature="hot")  # type: ignore
    us.softmax(x, mask=[1, 0])  # type: ignore
    us.softmax(x, keepdims=True)  # type: ignore
    us.cross_entropy(x)  # type: ignore
    us.cross_entropy(x, [0], reduction="avg")  # type: ignore
    us.cross_entropy(x, [0], label_smoothing="0.1")  # type: ignore
    us.cross_entropy(x, [0], ignore_index=0.5)  # type: ignore
    scaled(tensor, "2")  # type: ignore
