"""Softmax of a Zarr array that is four times the workers' memory, along an axis split over chunks.

python -m benchmarks.out_of_core [--worker-mib 512] [--directory DIR]
"""

import argparse
import logging
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
import zarr
from distributed import Client, LocalCluster
from rich.console import Console
from rich.table import Table

import unisoftmax
from conformance import oracle

MIB = 2**20
WORKERS, OVERSUBSCRIPTION, TARGET_SPEEDUP = 2, 4, 2.0
CHUNK = (8192, 256)  # 8 MiB. Each chunk holds a part of every slice.
CHECKED_COLUMNS = np.array([0, 101, 255])


class Measurement(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mib: float


def plain(x: Any) -> Any:
    e = da.exp(x - x.max(axis=0, keepdims=True))
    return e / e.sum(axis=0, keepdims=True)


# The copy shows what storage alone costs, and spares the next run being the first to write.
CONTENDERS: dict[str, Callable[[Any], Any]] = {
    "copy, no softmax": lambda x: x,
    "unisoftmax": lambda x: unisoftmax.softmax(x, axis=0),
    "plain formula": plain,
}


def create(path: Path, shape: tuple[int, ...]) -> Any:
    """Uncompressed and unexamined, so that the codec is not what is timed."""
    return zarr.create_array(
        path,
        shape=shape,
        chunks=CHUNK,
        dtype="float32",
        compressors=None,
        config={"write_empty_chunks": True},
        overwrite=True,
    )


def write_logits(path: Path, mib: int) -> None:
    rng, count = np.random.default_rng(0), mib * MIB // (4 * CHUNK[0] * CHUNK[1])
    logits, noise = create(path, (count * CHUNK[0], CHUNK[1])), rng.standard_normal(CHUNK, "f4")
    for i in range(count):
        logits.blocks[i] = 3 * noise + rng.standard_normal((CHUNK[0], 1), "f4")


def checked_columns(path: Path) -> Any:
    return zarr.open_array(path).oindex[:, CHECKED_COLUMNS]


def peak_mib() -> float:
    """Linux's high-water mark of this process's memory. `getrusage` would count its parent's."""
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def measure(function: Callable[[Any], Any], folder: Path, worker_mib: int) -> Measurement:
    """On a new cluster, so that the time includes compiling and the peak is this run's."""
    with (
        LocalCluster(
            n_workers=WORKERS,
            threads_per_worker=1,
            memory_limit=worker_mib * MIB,
            host="127.0.0.1",
            dashboard_address=None,
            local_directory=str(folder),
            silence_logs=logging.ERROR,
        ) as cluster,
        Client(cluster) as client,
    ):
        workers, x = set(client.nthreads()), da.from_zarr(folder / "x.zarr")
        result = create(folder / "y.zarr", x.shape)
        os.sync()  # Earlier writes must not reach the disk during this run.
        cpu_start, start = sum(client.run(time.process_time).values()), time.perf_counter()
        da.store(function(x), result, lock=False)
        seconds, peaks = time.perf_counter() - start, client.run(peak_mib)
        cpu_seconds = sum(client.run(time.process_time).values()) - cpu_start
    if set(peaks) != workers:
        raise MemoryError("a worker ran out of memory and was restarted; raise --worker-mib")
    return Measurement(seconds, cpu_seconds, max(peaks.values()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--worker-mib", type=int, default=512, help="each worker's memory limit")
    parser.add_argument("--directory", help="where to write the data, which is deleted afterwards")
    options = parser.parse_args()
    mib = OVERSUBSCRIPTION * WORKERS * options.worker_mib
    table = Table(title=f"{mib} MiB, Zarr to Zarr, {WORKERS} workers of {options.worker_mib} MiB")
    table.add_column()
    for heading in ("Seconds", "CPU seconds", "Worker's peak MiB", "Error / bound"):
        table.add_column(heading, justify="right")

    seconds, errors = {}, {}
    with tempfile.TemporaryDirectory(dir=options.directory) as name:
        folder = Path(name)
        write_logits(folder / "x.zarr", mib)
        expected = oracle.softmax(checked_columns(folder / "x.zarr"), 0)
        for label, function in CONTENDERS.items():
            measured = measure(function, folder, options.worker_mib)
            seconds[label] = measured.seconds
            errors[label] = expected.judge(checked_columns(folder / "y.zarr")).ratio
            error = "" if label.startswith("copy") else f"{errors[label]:.2f}"
            table.add_row(label, *(f"{figure:.1f}" for figure in measured), error)

    speedup = seconds["plain formula"] / seconds["unisoftmax"]
    Console().print(table, f"{speedup:.1f}x as fast (target {TARGET_SPEEDUP:.0f}x)")
    if errors["unisoftmax"] > 1:
        sys.exit("unisoftmax's result is outside its error bound")


if __name__ == "__main__":
    main()
