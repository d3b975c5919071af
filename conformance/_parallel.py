"""Run a plan, with a process of its own for each back end that compiles every shape.

Only the command does this: a new process imports the main script again, which a caller of `run`
may not expect.
"""

from __future__ import annotations

import contextlib
import multiprocessing
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor

from ._column import Column
from ._record import Record
from .checks import Check
from .runner import Plan, run


def run_in_parallel(plan: Plan, subject: str, advance: Callable[[Record], None]) -> list[Record]:
    """The records of `plan.cells`, in order. `subject` is the name to load it by."""
    apart: dict[tuple[Check, Column], Future[list[Record]]] = {}
    records = {}
    with contextlib.ExitStack() as stack:
        for column in plan.columns:
            if column.backend.runs_apart and len(plan.columns) > 1:
                # JAX does not survive a fork.
                pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
                stack.callback(pool.shutdown, cancel_futures=True)
                apart |= {
                    (check, column): pool.submit(
                        run, subject, [column.backend.name], checks=[check.name]
                    )
                    for check in plan.checks
                    if not check.compares_backends
                }
        for cell in sorted(plan.cells, key=apart.__contains__):
            records[cell] = apart[cell].result()[0] if cell in apart else plan.record(*cell)
            advance(records[cell])
    return [records[cell] for cell in plan.cells]
