"""Run a plan, with a process of its own for each back end that spends its time compiling.

Only the command does this: a new process imports the main script again, which a caller of `run`
may not expect.
"""

from __future__ import annotations

import contextlib
import multiprocessing
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor

from .backends import Backend
from .checks import Check
from .runner import Plan, run
from .subjects import PORTABLE
from .trials.record import Record


def run_in_parallel(plan: Plan, subject: str, advance: Callable[[Record], None]) -> list[Record]:
    """The records of `plan.cells`, in order. `subject` is the name to load it by."""
    elsewhere: dict[tuple[Check, Backend], Future[list[Record]]] = {}
    backends = dict.fromkeys(column.backend for column in plan.columns)
    records = {}
    with contextlib.ExitStack() as stack:
        for backend in backends:
            if backend.runs_apart and len(backends) > 1:
                # JAX does not survive a fork.
                pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
                stack.callback(pool.shutdown, cancel_futures=True)
                elsewhere |= {
                    (check, backend): pool.submit(run, subject, [backend.name], checks=[check.name])
                    for check in plan.checks
                    if not check.compares_backends
                }
        for check, column in sorted(plan.cells, key=lambda c: (c[0], c[1].backend) in elsewhere):
            if future := elsewhere.get((check, column.backend)):
                (record,) = (r for r in future.result() if r.subject == column.subject.name)
            elif elsewhere and column.subject.name == PORTABLE:
                with column.backend.threads(1):  # PyTorch's threads spin while cores are taken.
                    record = plan.record(check, column)
            else:
                record = plan.record(check, column)
            records[check, column] = record
            advance(record)
    return [records[cell] for cell in plan.cells]
