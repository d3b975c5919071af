"""However the arrays are chunked, every function meets its bound."""

import contextlib

import dask.array as da
import numpy as np
import pytest

import unisoftmax
from conformance import oracle

SHAPE = (5, 9, 4)


def calls(axis):
    """Each function's name, with NumPy arguments and options."""
    rng = np.random.default_rng(0)
    x, grad = (4 * rng.standard_normal(SHAPE, "float32") for _ in range(2))
    x[0, :5], x[1], x[2, 3, 1] = -np.inf, -np.inf, 60
    mask, soft = rng.random(SHAPE[1:]) > 0.2, rng.random(SHAPE, "float32")
    soft[(x == -np.inf) | ~mask] = 0
    temperature = rng.random(x.sum(axis, keepdims=True).shape, "float32") + 0.5
    slice_grad = np.asarray(grad.sum(axis))
    for name in ("softmax", "log_softmax"):
        yield name, (x,), {"mask": mask, "temperature": temperature}
        y = getattr(oracle, name)(x, axis).value.astype("float32")
        yield f"{name}_backward", (grad, y), {"temperature": temperature}
    yield "logsumexp", (x,), {"mask": mask}
    yield "logsumexp", (rng.integers(-9, 0, SHAPE) - 2**60,), {"mask": mask, "keepdims": True}
    yield "softmax", (rng.integers(0, 9, SHAPE, "uint64") + 2**63 - 4,), {}
    yield "logsumexp_backward", (slice_grad, x), {"mask": mask}
    targets = [(soft, {"mask": mask})]
    if isinstance(axis, int):
        targets.append((rng.integers(-1, SHAPE[axis] + 1, slice_grad.shape), {"ignore_index": -1}))
    for target, options in targets:
        yield "cross_entropy", (x, target), options
        yield "cross_entropy_backward", (slice_grad, x, target), options


def cut_at_random(rng, array):
    """Some chunks are empty."""
    cuts = [np.sort(rng.integers(0, size + 1, rng.integers(0, 3))) for size in array.shape]
    sizes = [np.diff([0, *at, size]).tolist() for at, size in zip(cuts, array.shape, strict=True)]
    return da.from_array(array, chunks=tuple(map(tuple, sizes)))


def of_unknown_size(array):
    """As a filter leaves it, on every axis that it does not broadcast along."""
    result = da.from_array(array, chunks=3)
    for axis, size in enumerate(array.shape):
        if size > 1:
            result = result[*[slice(None)] * axis, da.ones(size, chunks=3, dtype=bool)]
    return result


def computed(array):
    result = array.compute(scheduler="synchronous")
    assert result.dtype == array.dtype
    assert all(np.isnan(a) or a == b for a, b in zip(array.shape, result.shape, strict=True))
    return result


def check_every_function(axis, lazy, lazy_option):
    for name, arrays, options in calls(axis):
        given = {k: lazy_option(v) if isinstance(v, np.ndarray) else v for k, v in options.items()}
        result = getattr(unisoftmax, name)(*map(lazy, arrays), axis, **given)
        getattr(oracle, name)(*arrays, axis, **options).check(computed(result))


@pytest.mark.parametrize(("axis", "fused"), [(1, True), (2, False), ((0, 2), False), (None, False)])
def test_operands_that_are_all_chunked_differently(axis, fused):
    rng = np.random.default_rng(1)

    def lazy(array):
        return cut_at_random(rng, array)

    with contextlib.nullcontext() if fused else unisoftmax.portable():
        check_every_function(axis, lazy, lazy)


@pytest.mark.parametrize("lazy_option", [of_unknown_size, np.asarray])
def test_unknown_sizes(lazy_option):
    with unisoftmax.portable():
        check_every_function(1, of_unknown_size, lazy_option)


def test_numpy_labels_after_a_filter_that_empties_chunks_of_both_axes():
    x = np.random.default_rng(0).standard_normal((8, 9), "float32")
    rows, columns = np.arange(8) > 2, np.arange(9) % 7 < 3
    lazy = da.from_array(x, chunks=3)[da.from_array(rows, 3)][:, da.from_array(columns, 3)]
    labels = np.array([0, 4, 3, 5, 2])
    expected = oracle.cross_entropy(x[rows][:, columns], labels)
    expected.check(computed(unisoftmax.cross_entropy(lazy, labels)))


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (0, 0)])
def test_empty_arrays_in_several_chunks(shape):
    x = np.zeros(shape, "float32")
    lazy = da.from_array(x, chunks=tuple((0, size) for size in shape))
    mask = da.from_array(x == 0, chunks=tuple((size, 0, 0) for size in shape))
    for name in ("softmax", "logsumexp"):
        getattr(oracle, name)(x).check(computed(getattr(unisoftmax, name)(lazy, mask=mask)))


def test_three_levels_of_merging_keep_the_bound():
    x = np.linspace(-17, 0, 1100, dtype="float32")
    lazy = da.from_array(x, chunks=1)
    oracle.softmax(x).check(computed(unisoftmax.softmax(lazy)))
    oracle.cross_entropy(x, 1050).check(computed(unisoftmax.cross_entropy(lazy, 1050)))


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_the_jacobian_is_chunked_like_y_on_both_of_its_axes(dtype):
    y = oracle.softmax(np.float32([[0, 1, 2, 3, 4], [0, 1, 9, 1, 0]])).value.astype(dtype)
    result = unisoftmax.softmax_jacobian(da.from_array(y, chunks=(1, (2, 0, 1, 2))))
    assert result.chunks == ((1, 1), (2, 0, 1, 2), (2, 0, 1, 2))
    oracle.softmax_jacobian(y).check(computed(result))
    oracle.softmax_jacobian(y).check(computed(unisoftmax.softmax_jacobian(of_unknown_size(y))))


def test_summaries_of_halves_are_kept_in_float32():
    x = np.zeros(140_000, "float16")
    lazy = da.from_array(x, chunks=70_000)
    oracle.log_softmax(x).check(computed(unisoftmax.log_softmax(lazy)))
    expected = oracle.logsumexp(x, dtype="float64")
    expected.check(computed(unisoftmax.logsumexp(lazy, dtype="float64")))


@pytest.mark.parametrize("chunks", [-1, 2])
@pytest.mark.parametrize("dtype", ["float32", "int64"])
@pytest.mark.parametrize("name", ["softmax", "logsumexp"])
def test_masked_chunks_give_what_a_masked_array_gives(name, dtype, chunks):
    hidden = [[0, 0, 1, 1], [1, 1, 1, 1], [0, 1, 0, 0]]
    x, mask = np.ma.array(np.arange(12).reshape(3, 4), dtype, mask=hidden), np.arange(4) < 3
    result = computed(getattr(unisoftmax, name)(da.from_array(x, chunks), mask=mask))
    getattr(oracle, name)(x, mask=mask).check(result.data)
    np.testing.assert_array_equal(result.mask, getattr(unisoftmax, name)(x).mask, strict=True)


def test_a_mask_counts_though_the_metadata_does_not_show_it():
    y = np.ma.array(np.log(np.float32([0.5, 0.9, 0.5])), mask=[0, 1, 0])
    lazy = da.from_array(y, 2).map_blocks(np.ma.copy, meta=np.empty(0, "float32"))
    result = computed(unisoftmax.log_softmax_backward(da.ones(3, dtype="float32"), lazy))
    oracle.log_softmax_backward(np.ones(3, "float32"), y.filled(-np.inf)).check(result.data)


def test_hidden_labels_and_temperatures_are_refused():
    x, hidden = da.ones((2, 4), chunks=2, dtype="float32"), np.ma.array([1, 1], mask=[0, 1])
    with pytest.raises(TypeError, match="target is a masked array"):
        computed(unisoftmax.cross_entropy(x, da.from_array(hidden)))
    with pytest.raises(TypeError, match="temperature is a masked array"):
        computed(unisoftmax.softmax(x, temperature=da.from_array(hidden[:, None] / 2)))


def test_unknown_sizes_that_do_not_match_are_refused():
    x = of_unknown_size(np.ones(6))
    with pytest.raises(ValueError, match=r"mask has 3 chunks .* compute_chunk_sizes"):
        unisoftmax.softmax(x, mask=da.ones(6, chunks=2, dtype=bool))
    with pytest.raises(ValueError, match=r"a chunk of mask has shape \(1,\)"):
        computed(unisoftmax.softmax(x, mask=da.ones(4, chunks=3, dtype=bool)))
    with pytest.raises(ValueError, match="mask has length 7 along axis 0, not 6"):
        computed(unisoftmax.softmax(x, mask=np.ones(7, bool)))
    with pytest.raises(ValueError, match="temperature must have length 1"):
        unisoftmax.softmax(x, temperature=x)
