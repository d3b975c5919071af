"""pandas, polars and Arrow. Expected values are those of the same call on plain arrays."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal

import unisoftmax as us

X = np.random.default_rng(0).normal(size=(3, 3))  # Square, so only values show a wrong axis.
ROWS, CLASSES = pd.Index([7, 5, 5], name="case"), pd.Index(["cat", "dog", "owl"], name="class")
FRAME = pd.DataFrame(X, ROWS, CLASSES)
KEEP = np.array([True, False, True])


@pytest.mark.parametrize(("axis", "number"), [("index", 0), ("columns", 1), (-1, 1), (None, None)])
def test_a_frame_keeps_its_labels(axis, number):
    assert_frame_equal(us.softmax(FRAME, axis), pd.DataFrame(us.softmax(X, number), ROWS, CLASSES))
    assert us.explain(us.softmax, FRAME, axis).fused


def test_a_per_slice_result_keeps_the_other_axis():
    assert_series_equal(us.entropy(FRAME), pd.Series(us.entropy(X), ROWS))
    size, sign = us.logsumexp(FRAME, dim="index", return_sign=True)
    assert_series_equal(size, pd.Series(us.logsumexp(X, 0), CLASSES))
    assert_series_equal(sign, pd.Series(1.0, CLASSES))
    kept = us.logsumexp(FRAME, keepdims=True)
    assert_frame_equal(kept, pd.DataFrame(us.logsumexp(X, keepdims=True), ROWS))
    assert_frame_equal(
        us.logsumexp_backward(kept, FRAME, keepdims=True), us.softmax(FRAME) * kept.to_numpy()
    )
    assert round(us.logsumexp(FRAME, ("index", "columns")), 3) == round(np.log(np.exp(X).sum()), 3)


def test_a_series_and_a_subclass():
    class Scores(pd.Series):
        _constructor = property(lambda self: Scores)

    scores = Scores([1, 2, 3], CLASSES, name="scores")
    assert_series_equal(us.softmax(scores), Scores(us.softmax([1, 2, 3]), CLASSES, name="scores"))
    assert us.cross_entropy(
        scores, 2, weight=pd.Series([1, 1, 3], CLASSES)
    ) == 3 * us.cross_entropy([1, 2, 3], 2)


def test_a_series_operand_goes_with_the_axis_that_has_its_labels():
    by_class, by_row = pd.Series(KEEP, CLASSES), pd.Series(KEEP, ROWS)
    np.testing.assert_array_equal(us.softmax(FRAME, mask=by_class), us.softmax(X, mask=KEEP))
    np.testing.assert_array_equal(
        us.softmax(FRAME, 0, mask=by_row), us.softmax(X, 0, mask=KEEP[:, None])
    )
    heat = np.array([1.0, 2.0, 3.0])
    found = us.softmax(FRAME, temperature=pd.Series(heat, ROWS))
    np.testing.assert_array_equal(found, us.softmax(X, temperature=heat[:, None]))


def test_a_loss_and_its_gradient():
    labels, weight = pd.Series([2, 0, 1], ROWS, dtype="Int64"), pd.Series([1.0, 2, 3], CLASSES)
    loss, gradient = us.value_and_grad(us.cross_entropy)(
        FRAME, labels, weight=weight, reduction="mean"
    )
    expected = us.value_and_grad(us.cross_entropy)(X, [2, 0, 1], weight=[1, 2, 3], reduction="mean")
    assert loss == expected[0]
    assert_frame_equal(gradient, pd.DataFrame(expected[1], ROWS, CLASSES))
    assert_frame_equal(
        us.cross_entropy_backward(1.0, FRAME, labels, weight=weight, reduction="mean"), gradient
    )
    np.testing.assert_array_equal(us.cross_entropy(X, labels), us.cross_entropy(X, [2, 0, 1]))


@pytest.mark.parametrize(
    "call",
    [
        lambda: us.kl_divergence(FRAME, FRAME[CLASSES[::-1]]),
        lambda: us.softmax(FRAME, mask=FRAME.reset_index(drop=True) > 0),
        lambda: us.softmax(FRAME, mask=pd.Series(KEEP)),
        lambda: us.softmax(FRAME, temperature=pd.Series(2.0, CLASSES)),
        lambda: us.cross_entropy(FRAME, pd.Series([0, 1, 2], ROWS[::-1])),
        lambda: us.cross_entropy(FRAME, [0, 1, 2], weight=pd.Series(1.0, ROWS)),
        lambda: us.softmax_backward(FRAME.T, us.softmax(FRAME)),
        lambda: us.logsumexp([FRAME["cat"], FRAME["dog"].sort_index()], 0),
        lambda: us.value_and_grad(us.kl_divergence)(FRAME, FRAME.iloc[::-1]),
    ],
)
def test_labels_that_differ_are_refused(call):
    with pytest.raises(ValueError, match="labels"):
        call()


@pytest.mark.parametrize("dtype", ["Float32", "Int64", "float64[pyarrow]", object])
def test_missing_values_are_nan(dtype):
    frame = pd.DataFrame({"a": [1, None], "b": [2, 2]}).astype(dtype)
    expected = us.softmax(np.array([[1, 2], [np.nan, 2]], "f" if dtype == "Float32" else float))
    np.testing.assert_array_equal(us.softmax(frame).to_numpy(), expected, strict=True)


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_text_column_is_named(table):
    with pytest.raises(TypeError, match="column 'name' of x holds"):
        us.softmax(table({"score": [1.0, 2.0], "name": ["1", "2"]}))


@pytest.mark.parametrize("table", [pl.DataFrame, pa.table, pa.record_batch])
def test_polars_and_arrow_give_numpy(table):
    columns = table({"a": [1, None], "b": [0.5, 2.0], "c": [True, None]})
    expected = us.softmax([[1, 0.5, 1], [np.nan, 2, np.nan]])
    np.testing.assert_array_equal(us.softmax(columns), expected, strict=True)
    np.testing.assert_array_equal(us.softmax(columns["b"]), us.softmax([0.5, 2]), strict=True)


def test_other_refusals_say_what_to_do():
    with pytest.raises(ValueError, match=r"no axis 'class': the array has \('index', 'columns'\)"):
        us.softmax(FRAME, "class")
    with pytest.raises(TypeError, match="only xarray's and pandas's"):
        us.softmax(X, dim="index")
    with pytest.raises(TypeError, match="compute it first"):
        us.softmax(pl.LazyFrame({"a": [1]}))
    with pytest.raises(TypeError, match="plain arrays"):
        us.value_and_grad(lambda x: us.entropy(2 * x))(FRAME)


@pytest.mark.usefixtures("fuse_at_any_size")
def test_a_fused_function_of_a_frame_runs_as_written():
    function = us.fuse(lambda frame, bias: us.softmax(bias + frame))
    assert_frame_equal(function(FRAME, X[0]), us.softmax(FRAME + X[0]))
