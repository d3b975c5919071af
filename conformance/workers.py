"""The command runs its subject only in other processes, so that it outlives whatever that does.

`run` does not: a new process imports the main script again, which its caller may not expect.
"""

from __future__ import annotations

import contextlib
import faulthandler
import math
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from multiprocessing.connection import wait
from typing import Any

from .backends import Unavailable
from .checks import Check
from .judge import Judge, Place, Survey
from .naming import printable
from .runner import Plan
from .subjects import PORTABLE
from .trials import snippets
from .trials.record import Record, Status


class Died(Exception):
    """It says how a worker ended."""


class Worker:
    """A `Judge` in a process of its own. If that ends, the next request starts another."""

    def __init__(self, subject: str, tolerance: float, timeout: float) -> None:
        self._subject, self._tolerance, self._timeout = subject, tolerance, timeout
        self._process: Any = None
        self._is_closed = False

    def twin(self) -> Worker:
        return Worker(self._subject, self._tolerance, self._timeout)

    def start(self) -> str:
        """Gives the subject's name."""
        context = multiprocessing.get_context("spawn")  # JAX does not survive a fork.
        self._pipe, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs, self._subject, self._tolerance))
        process.start()
        theirs.close()
        self._process = process
        if self._is_closed:  # Meanwhile, from another thread.
            process.kill()
        try:
            return str(self._answer())
        except Died as death:
            raise Unavailable(f"cannot load {self._subject}: {death}") from None

    def survey(self, backend: str, is_named: bool, subject: str) -> Survey:
        try:
            found: Survey = self._ask("survey", backend, is_named)
        except Died as death:
            return Survey((Place(subject, backend),), refusal=None if is_named else str(death))
        return found

    def record(self, check: Check, place: Place, places: Sequence[Place], alone: bool) -> Record:
        try:
            found: Record = self._ask("record", check.name, place, places, alone)
        except (Died, Unavailable) as death:
            source = PORTABLE if place.subject == PORTABLE else self._subject
            names = [*{p.backend: None for p in (places if check.compares_backends else [place])}]
            snippet = snippets.for_check(check.name, source, names, self._tolerance)
            failed = Record(check.name, check.reason, *place, Status.FAILED, str(death))
            return replace(
                failed, cases=1, failures=1, smallest_tolerance=math.inf, snippet=snippet
            )
        return found

    def close(self) -> None:
        self._is_closed = True
        if process := self._process:
            process.kill()

    def _ask(self, *request: Any) -> Any:
        if self._is_closed:
            raise Died("the run was interrupted")
        if self._process is None:
            self.start()
        with contextlib.suppress(BrokenPipeError):  # Then the answer says how it ended.
            self._pipe.send(request)
        return self._answer()

    def _answer(self) -> Any:
        process = self._process
        ready = wait([self._pipe, process.sentinel], self._timeout)
        with contextlib.suppress(EOFError, ConnectionError):
            if self._pipe in ready:
                if isinstance(answer := self._pipe.recv(), Exception):
                    self._process = None  # That was its last word.
                    process.kill()
                    raise answer
                return answer
        process.join(5 if ready else 0)
        process.kill()
        process.join()
        self._process = None
        if not ready:
            raise Died(f"it gave no answer in {self._timeout:g} s")
        if process.exitcode < 0:
            raise Died(f"its process was ended by {signal.Signals(-process.exitcode).name}")
        raise Died(f"its process exited with status {process.exitcode}")


def run_plan(plan: Plan, first: Worker, advance: Callable[[Record], None]) -> list[Record]:
    """The records of `plan.cells`, in order. Each back end that runs apart has its own worker."""
    is_alone = len({place.backend for place in plan.places}) == 1
    workers = {name: first.twin() for name in plan.apart if not is_alone}
    queues: dict[Worker, list[tuple[Check, Place]]] = {first: []}
    for check, place in plan.cells:
        worker = first if check.compares_backends else workers.get(place.backend, first)
        queues.setdefault(worker, []).append((check, place))
    records = {}

    def work(worker: Worker) -> None:
        for check, place in queues[worker]:
            # PyTorch's threads would spin while the other workers have the cores.
            alone = bool(workers) and worker is first and place.subject == PORTABLE
            records[check, place] = worker.record(check, place, plan.places, alone)
            advance(records[check, place])

    with ThreadPoolExecutor(len(queues)) as pool:
        try:
            list(pool.map(work, queues))
        finally:
            for worker in queues:
                worker.close()
    return [records[cell] for cell in plan.cells]


def _serve(pipe: Any, subject: str, tolerance: float) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The command ends its workers itself.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    faulthandler.enable()
    try:
        judge = Judge(subject, tolerance)
        pipe.send(judge.name)
        while True:
            method, *arguments = pipe.recv()
            answer = getattr(judge, method)(*arguments)
            pipe.send(replace(answer, call=None) if isinstance(answer, Record) else answer)
    except (Unavailable, ValueError) as error:
        pipe.send(Unavailable(printable(str(error))))


def _end_with_parent() -> None:
    """Even if that is killed outright."""
    parent: Any = multiprocessing.parent_process()
    parent.join()
    os._exit(1)
