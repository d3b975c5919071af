"""Two worker processes on loopback."""

import contextlib

import dask.array as da
import numpy as np
import pytest
import zarr
from distributed import Client, LocalCluster, get_task_stream

import unisoftmax
from conformance import oracle
from unisoftmax._backends.dask import graph as dask_graph

X = 5 * np.random.default_rng(0).standard_normal((6, 4000), "float32")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            local_directory=str(tmp_path_factory.mktemp("workers")),
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def paths_taken():
    """On a worker: the phases that it has run since it was last asked, and whether fused."""
    from unisoftmax._backends.numpy import NUMPY

    taken = {(key[0].graph.text, runner.fused) for key, runner in NUMPY._runners.items()}
    NUMPY._runners.clear()
    return taken


def scattered(client):
    """`X`, with every slice partly on each worker."""
    halves = zip(np.hsplit(X, 2), client.nthreads(), strict=True)
    futures = [client.scatter(half, workers=worker, hash=False) for half, worker in halves]
    return da.hstack([da.from_delayed(one, (6, 2000), X.dtype) for one in futures])


@pytest.mark.parametrize("fused", [True, False])
def test_a_split_axis_takes_the_path_that_held_when_the_graph_was_built(client, fused):
    x = scattered(client)
    with contextlib.nullcontext() if fused else unisoftmax.portable():
        y = unisoftmax.softmax(x)
    client.run(paths_taken)
    with get_task_stream(client) as stream:
        oracle.softmax(X).check(y.compute(scheduler=client))
    taken = set.union(*client.run(paths_taken).values())
    assert [is_fused for _, is_fused in taken] == [fused] * 3  # Summarize, merge and finish.
    assert len({task["worker"] for task in stream.data}) == 2
    assert not any("rechunk" in str(task["key"]) for task in stream.data)


def test_a_loss_and_its_gradient_after_a_filter(client):
    x, kept, labels = scattered(client), X[0] > 0, np.arange(6) * 300
    x = x[:, x[0] > 0]
    results = unisoftmax.cross_entropy(x, labels), unisoftmax.cross_entropy_backward(0.5, x, labels)
    loss, gradient = da.compute(*results, scheduler=client)
    oracle.cross_entropy(X[:, kept], labels).check(loss)
    oracle.cross_entropy_backward(0.5, X[:, kept], labels).check(gradient)


def test_zarr_to_zarr_reading_twice(client, tmp_path, monkeypatch):
    monkeypatch.setattr(dask_graph, "_HELD_BYTES", 0)
    source = zarr.create_array(tmp_path / "x", data=X, chunks=(3, 500))
    result = zarr.create_array(tmp_path / "y", shape=X.shape, dtype=X.dtype, chunks=(3, 500))
    da.store(unisoftmax.log_softmax(da.from_zarr(source)), result, lock=False, scheduler=client)
    oracle.log_softmax(X).check(result[:])
