"""Costs other than one call's time in a loop. Each function gives rows of a table."""

import os
import statistics
import subprocess
import sys
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from math import prod
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import numpy as np
import scipy.special

import unisoftmax as us

from .cases import GRID, Case
from .contenders import Contest
from .exported import exported
from .fused import fused
from .steps import steps
from .timing import side_by_side

Rows = Iterator[dict[str, str]]

_FIRST_CALL = """
import time, numpy
x = numpy.ones({shape}, "float32")
start = time.perf_counter()
import unisoftmax
imported = time.perf_counter()
unisoftmax.softmax(x, {axis})
print(imported - start, time.perf_counter() - imported)
"""


def start() -> Rows:
    """Import, and the first call, in a new process: the median of five."""
    for case in (Case((4, 10)), GRID[3], GRID[8]):
        imports, calls = _in_new_processes(_FIRST_CALL.format(**case._asdict()))
        yield {
            "case": str(case),
            "import, ms": f"{imports * 1e3:.1f}",
            "first call, ms": f"{calls * 1e3:.0f}",
        }


_EVERY_LENGTH = """
import time, numpy, unisoftmax
start, times = time.perf_counter(), []
for length in range(1, 51):
    for function in unisoftmax.softmax, unisoftmax.logsumexp:
        function(numpy.ones({batch} + (length,)))
        times.append(time.perf_counter() - start)
print(times[0], times[-1])
"""


def lengths() -> Rows:
    """Two functions on every length to 50, in a new process: the median of five."""
    for batch in (), (100,):
        first, every = _in_new_processes(_EVERY_LENGTH.format(batch=batch))
        yield {
            "case": f"{(*batch, 'n')}",
            "first call, ms": f"{first * 1e3:.0f}",
            "all, ms": f"{every * 1e3:.0f}",
            "all / first": f"{every / first:.1f}",
        }


def _in_new_processes(program: str) -> list[float]:
    with TemporaryDirectory() as bytecode:  # As after an install: the first run writes it.
        cached = {**os.environ, "PYTHONPYCACHEPREFIX": bytecode, "PYTHONDONTWRITEBYTECODE": ""}
        printed = [
            subprocess.check_output([sys.executable, "-c", program], env=cached) for _ in range(6)
        ]
    runs = [map(float, line.split()) for line in printed[1:]]
    return list(map(statistics.median, zip(*runs, strict=True)))


def memory() -> Rows:
    """The peak of one call's allocations, as a multiple of the input's size."""
    for case in (GRID[1], GRID[5], GRID[7], GRID[8], GRID[9]):
        for workload, dtype in (("softmax", "float32"), ("masked", "float16")):
            contest = Contest(workload, case, dtype)
            x, row = contest.arrays[0], {"case": f"{workload}, {dtype}, {case}"}
            calls = contest.checked(["ours NumPy", "SciPy"])
            calls["ours in place"] = partial(us.softmax, x, case.axis, out=x)
            for name, call in calls.items():
                call()
                tracemalloc.start()
                call()
                row[name] = f"{tracemalloc.get_traced_memory()[1] / x.nbytes:.4f}"
                tracemalloc.stop()
            yield row


def scaling() -> Rows:
    """Nanoseconds an entry, and the time over a copy's, at the grid's sizes and ten times them."""
    for case in GRID:
        row = {"case": str(case)}
        for factor in (1, 10):
            x = np.ones((case.shape[0] * factor, *case.shape[1:]), "float32")
            times = side_by_side({"ours": partial(us.softmax, x, case.axis), "copy": x.copy})
            row[f"{factor}x, ns"] = f"{times['ours'] / x.size * 1e9:.2f}"
            row[f"{factor}x, copies"] = f"{times['ours'] / times['copy']:.2f}"
        yield row


def profile() -> Rows:
    """One thread on rows of 1,024 into a given result: ns an entry, less the cost of a call."""
    import torch

    def jobs(rows: int) -> dict[str, Callable[[], object]]:
        x, out = torch.randn(rows, 1024), torch.empty(rows, 1024)
        y, saturated = x.softmax(-1), (x + 20 * torch.eye(1, 1024)).softmax(-1)
        return {
            "copy": partial(out.copy_, x),
            "logsumexp": partial(us.logsumexp, x),
            "softmax": partial(us.softmax, x, out=out),
            "log_softmax": partial(us.log_softmax, x, out=out),
            "add": partial(torch.add, x, y, out=out),
            "backward": partial(us.softmax_backward, x, y, out=out),
            "saturated": partial(us.softmax_backward, x, saturated, out=out),
            "PyTorch's": partial(torch._softmax_backward_data, x, y, -1, x.dtype, grad_input=out),
        }

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    one_row = side_by_side(jobs(1))
    yield {"case": "one row, µs", **{name: f"{time * 1e6:.1f}" for name, time in one_row.items()}}
    for rows in 64, 1024, 32768:
        times = {k: (t - one_row[k]) / (rows - 1) for k, t in side_by_side(jobs(rows)).items()}
        yield {"case": f"{rows * 4} KiB", **{k: f"{t / 1024 * 1e9:.3f}" for k, t in times.items()}}
    torch.set_num_threads(threads)


def shapes() -> Rows:
    """The first and second call of 1,000 different shapes. A first call over 10 ms compiled."""
    rng = np.random.default_rng()
    firsts: list[float] = []
    seconds: list[float] = []
    seen: set[tuple[int, ...]] = set()
    while len(seen) < 1000:
        shape = tuple(np.exp(rng.uniform(0, 7.5, 2)).astype(int))
        if shape not in seen and prod(shape) < 10**6:
            seen.add(shape)
            x, axis = np.ones(shape, "float32"), int(rng.integers(2))
            for times in (firsts, seconds):
                before = perf_counter()
                us.softmax(x, axis)
                times.append(perf_counter() - before)
    yield {
        "compiled": str(sum(time > 0.01 for time in firsts)),
        "all first calls, s": f"{sum(firsts):.2f}",
        "median first, µs": f"{statistics.median(firsts) * 1e6:.0f}",
        "median second, µs": f"{statistics.median(seconds) * 1e6:.0f}",
    }


def model() -> Rows:
    """Attention, in µs: a softmax between two matmuls, where thread pools collide."""
    import torch

    def attention(softmax: Callable[..., Any], q: Any, k: Any, v: Any) -> Any:
        return softmax(q @ k, -1) @ v

    def trained(softmax: Callable[..., Any], *tensors: Any) -> Any:
        return torch.autograd.grad(attention(softmax, *tensors).sum(), tensors)

    for queries, keys in ((400, 1500), (2048, 2048)):
        rng = np.random.default_rng(0)
        arrays = [rng.random(s, np.float32) for s in ((queries, 64), (64, keys), (keys, 64))]
        tensors = [torch.tensor(array) for array in arrays]
        leaves = [torch.tensor(array, requires_grad=True) for array in arrays]
        for name, job, inputs, peer in (
            ("NumPy, against SciPy", attention, arrays, scipy.special.softmax),
            ("PyTorch", attention, tensors, torch.softmax),
            ("PyTorch with autograd", trained, leaves, torch.softmax),
        ):
            choices = {"ours": us.softmax, "peer": peer, "matmuls alone": lambda x, axis: x}
            calls = {key: partial(job, softmax, *inputs) for key, softmax in choices.items()}
            np.testing.assert_allclose(calls["ours"]()[-1], calls["peer"]()[-1], rtol=1e-3)
            times = {key: f"{time * 1e6:.0f}" for key, time in side_by_side(calls).items()}
            yield {"case": f"{(queries, keys)}, {name}", **times}


COSTS = {
    cost.__name__: cost
    for cost in (start, lengths, memory, scaling, profile, shapes, model, steps, fused, exported)
}
