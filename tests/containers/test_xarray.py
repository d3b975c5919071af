"""DataArrays. Expected values are those of the same call on plain arrays."""

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr

import unisoftmax as us

X = np.random.default_rng(0).normal(size=(3, 3, 3))  # A cube, so only values show a wrong axis.
COORDS = {"time": [1, 2, 3], "class": list("abc"), "size": ("class", [9, 8, 7]), "run": 4}
ARRAY = xr.DataArray(X, COORDS, ("time", "class", "site"), "logits", {"units": "K"})
LABELS = np.random.default_rng(1).integers(3, size=(3, 3))


@pytest.mark.parametrize(("dim", "axis"), [("class", 1), (["site", "time"], (0, 2)), (0, 0)])
def test_dims_go_by_name_and_coordinates_stay(dim, axis):
    expected = ARRAY.copy(data=us.softmax(X, axis)).drop_attrs()
    xr.testing.assert_identical(us.softmax(ARRAY, dim=dim), expected)


@pytest.mark.parametrize("keepdims", [False, True])
def test_a_per_slice_result_is_labelled_as_a_sum_is(keepdims):
    expected = np.log(np.exp(ARRAY).sum("class", keepdims=keepdims))
    found = us.logsumexp(ARRAY, "class", keepdims=keepdims)
    xr.testing.assert_allclose(found, expected, rtol=1e-14, atol=0)
    gradient = us.logsumexp_backward(found.T, ARRAY, "class", keepdims=keepdims)
    xr.testing.assert_allclose(
        gradient, us.softmax(ARRAY, "class") * expected.squeeze(drop=True), rtol=1e-14, atol=0
    )


def test_a_multi_index_survives():
    stacked = ARRAY.stack(case=("time", "site"))
    xr.testing.assert_allclose(
        us.entropy(stacked, "class").unstack().drop_vars("site"), us.entropy(ARRAY, "class")
    )


def test_operands_align_by_name():
    options = {"mask": ARRAY["size"] != 8, "temperature": ARRAY.time * 0.5}
    plain = {
        "mask": np.array([[True], [False], [True]]),
        "temperature": np.c_[[0.5, 1, 1.5]][..., None],
    }
    np.testing.assert_array_equal(us.softmax(ARRAY, "class", **options), us.softmax(X, 1, **plain))
    prior = ARRAY.isel(time=0, drop=True).T
    expected = us.kl_divergence(X, np.broadcast_to(X[0], X.shape), 1)
    np.testing.assert_array_equal(us.kl_divergence(ARRAY, prior, "class"), expected)


def test_a_loss_and_its_gradient():
    labels, options = xr.DataArray(LABELS.T, dims=("site", "time")), {"reduction": "mean"}
    both = us.value_and_grad(us.cross_entropy)
    loss, gradient = both(ARRAY, labels, dim="class", weight=ARRAY["size"], **options)
    expected = both(X, LABELS, 1, weight=[9, 8, 7], **options)
    assert (loss.item(), loss.run, gradient.dims) == (expected[0], 4, ARRAY.dims)
    np.testing.assert_array_equal(gradient, expected[1])


def test_dask_stays_lazy():
    def refuse(*args, **options):
        raise AssertionError("it computed")

    with dask.config.set(scheduler=refuse):
        found = us.entropy(ARRAY.chunk({"class": 2}), dim="class", mask=ARRAY > -1)
    assert isinstance(found.data, da.Array)
    xr.testing.assert_allclose(
        found.compute(), us.entropy(ARRAY, "class", mask=ARRAY > -1), rtol=1e-14, atol=0
    )


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"dim": "colour"}, "no axis 'colour'"),
        ({"mask": (ARRAY > 0).sortby("size")}, "labels of mask differ"),
        ({"mask": ARRAY.isel(site=[0]) > 0}, "labels of mask differ"),
        ({"mask": (ARRAY > 0).rename(site="place")}, "mask has the dimension 'place'"),
        ({"dim": "class", "temperature": ARRAY["size"]}, "length 1 along the axis"),
    ],
)
def test_refusals(options, error):
    with pytest.raises(ValueError, match=error):
        us.softmax(ARRAY, **options)


def test_a_dataset_is_refused():
    with pytest.raises(TypeError, match="pass one DataArray"):
        us.softmax(ARRAY.to_dataset())
