"""What a call adds to the graph, and what it leaves alone."""

import os
import subprocess
import sys
import weakref

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.sparse

import unisoftmax
from conformance import oracle
from unisoftmax import explain, portable, softmax
from unisoftmax._backends.dask import graph as dask_graph

X = np.random.default_rng(0).standard_normal((4, 12), "float32")


class Store:
    """Like a Zarr or HDF5 array, and counts its reads and how many are in memory at once."""

    shape, dtype, ndim = X.shape, X.dtype, X.ndim

    def __init__(self):
        self.reads, self.most_held = [], 0

    def __getitem__(self, where):
        chunk = X[where].copy()
        self.reads += [weakref.ref(chunk)] if chunk.size else []
        self.most_held = max(self.most_held, sum(read() is not None for read in self.reads))
        return chunk


def refuse_to_compute(*args, **kwargs):
    raise AssertionError("something was computed")


def test_nothing_is_computed_until_asked():
    x = da.from_array(X, chunks=3)
    x = x[:, x[0] > 0]
    with dask.config.set(scheduler=refuse_to_compute):
        results = [
            softmax(x.astype("int64"), mask=x > 0, temperature=da.ones((4, 1))),
            unisoftmax.cross_entropy_backward(1.0, x, [0, 1, 2, 3]),
            unisoftmax.softmax_jacobian(x),
        ]
        assert explain(softmax, x).fused
    assert all(isinstance(result, da.Array) for result in results)


@pytest.mark.parametrize(
    ("chunks", "steps"), [((2, 12), ["whole"]), ((2, 5), ["finish", "merge", "summarize"])]
)
def test_x_keeps_its_chunks(chunks, steps):
    x = da.from_array(X, chunks=chunks)
    y = softmax(x)
    assert y.chunks == x.chunks
    assert sorted(name.split("-")[1] for name in y.dask.layers if name != x.name) == steps


def test_only_the_other_operand_is_rechunked():
    x, mask = da.from_array(X, chunks=5), da.from_array(X > 0, chunks=3)
    layers = softmax(x, mask=mask).dask.dependencies
    assert {read for name in layers if "rechunk" in name for read in layers[name]} == {mask.name}


def test_explain_gives_the_path_of_the_chunks():
    x = da.from_array(X, chunks=5)
    assert explain(softmax, x).fused
    assert "NumPy chunks, summarized" in explain(softmax, x).reason
    assert explain(unisoftmax.softmax_jacobian, x).fused
    with portable():
        assert "portable()" in explain(softmax, x).reason


def test_keys_differ_when_anything_does():
    x, labels = da.from_array(X, chunks=5), np.zeros(4, int)
    results = [
        softmax(x),
        softmax(x + 1),
        softmax(x, 0),
        softmax(x, dtype="float64"),
        *(softmax(x, temperature=t) for t in (2, 3, np.full((4, 1), 2.0))),
        *(softmax(x, mask=limit < X) for limit in (0, 1)),
        unisoftmax.log_softmax(x),
        *(unisoftmax.logsumexp(x, keepdims=keep) for keep in (False, True)),
        *(unisoftmax.cross_entropy(x, labels, ignore_index=i) for i in (None, 0, 1)),
    ]
    with portable():
        results.append(softmax(x))
    assert len({result.name for result in results}) == len(results)


def test_keys_are_the_same_in_every_process():
    program = (
        "import dask.array as da, numpy as np, unisoftmax\n"
        "x = da.ones((4, 6), chunks=2, dtype=int)\n"
        "y = unisoftmax.cross_entropy(x[:, x[0] > 0], np.arange(4), mask=np.ones(6, bool))\n"
        "print(sorted(map(str, dict(y.dask))))"
    )
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert b"cross_entropy-merge" in first
    assert first == second


@pytest.mark.parametrize(
    ("held_bytes", "step", "passes"),
    [
        (0, lambda x: x, 2),
        (0, lambda x: (x.T * 2).astype("float64").T, 2),
        (0, lambda x: x.map_blocks(np.sort, meta=x._meta), 1),
        (X.nbytes, lambda x: x, 1),
    ],
    ids=["stored", "cheap-steps", "unknown-step", "small"],
)
def test_only_a_large_stored_array_is_read_twice(monkeypatch, held_bytes, step, passes):
    monkeypatch.setattr(dask_graph, "_HELD_BYTES", held_bytes)
    store = Store()
    x = step(da.from_array(store, chunks=(2, 4), name=False))
    y = softmax(x).compute(scheduler="synchronous")
    assert len(store.reads) == passes * x.npartitions
    oracle.softmax(x.compute()).check(y)


def test_no_chunk_of_a_large_stored_array_waits_in_memory(monkeypatch):
    monkeypatch.setattr(dask_graph, "_HELD_BYTES", 0)
    store = Store()
    x = da.from_array(store, chunks=(2, 1), name=False)
    y = softmax(x, mask=x > -1)[:2].compute(scheduler="synchronous")
    oracle.softmax(X[:2], mask=X[:2] > -1).check(y)
    assert store.most_held <= 2
    assert len(store.reads) == 3 * 12  # The top row of chunks: to summarize, then for x and mask.


def test_sparse_chunks_are_refused_by_name():
    x = da.from_array(X, chunks=2).map_blocks(scipy.sparse.csr_matrix)
    with pytest.raises(TypeError, match=r"x is a Dask array .*csr_matrix"):
        softmax(x)
    with pytest.raises(TypeError, match="csr_matrix"):
        softmax(x.map_blocks(lambda chunk: chunk, meta=X[:0])).compute()


def named(name, function):
    function.__name__ = name
    return function


@pytest.mark.parametrize(
    "apply",
    [
        lambda x, step: x.map_blocks(named("call", step), meta=x._meta),
        lambda x, step: x.map_blocks(named("add", step), meta=x._meta),
        lambda x, step: x.map_blocks(step, name="astype-1", meta=x._meta),
        lambda x, step: x.map_blocks(step, meta=x._meta) * 2,
        lambda x, step: dask.optimize(x.map_blocks(step, meta=x._meta) + 1)[0],
        lambda x, step: da.from_array(
            Store(), x.chunks, name=False, meta=x._meta, getitem=lambda a, at, *_: step(a[at])
        ),
    ],
    ids=["call", "add", "layer-name", "before-arithmetic", "optimized", "getitem"],
)
def test_a_users_step_runs_once_whatever_its_name(monkeypatch, apply):
    monkeypatch.setattr(dask_graph, "_HELD_BYTES", 0)
    rng, runs = np.random.default_rng(0), []

    def noisy(chunk):
        runs.append(chunk.size)
        return chunk + rng.standard_normal(chunk.shape, "float32")

    x = apply(da.from_array(Store(), chunks=(2, 4), name=False), noisy)
    y = softmax(x).compute(scheduler="synchronous")
    assert sum(runs) == X.size
    np.testing.assert_allclose(y.sum(-1), 1, rtol=1e-6)


def test_a_ufunc_made_of_a_users_function_runs_once(monkeypatch):
    monkeypatch.setattr(dask_graph, "_HELD_BYTES", 0)
    runs = []
    exp = np.frompyfunc(named("exp", lambda value: runs.append(value) or value), 1, 1)
    x = da.from_array(Store(), chunks=(2, 4), name=False).map_blocks(exp, dtype=object)
    softmax(x.astype("float32")).compute(scheduler="synchronous")
    assert len(runs) == X.size


@pytest.mark.parametrize("chunks", [(2, 12), (2, 5)])
def test_a_result_that_keeps_its_axis_broadcasts_against_other_chunks(chunks):
    total = unisoftmax.logsumexp(da.from_array(X, chunks=chunks), keepdims=True)
    y = da.exp(da.from_array(X, chunks=(2, 3)) - total).compute(scheduler="synchronous")
    np.testing.assert_allclose(y, oracle.softmax(X).value, rtol=1e-5)
