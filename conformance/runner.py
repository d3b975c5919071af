"""Choose the checks and the columns, and run each on each."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from . import backends as backend_library
from . import subjects as subject_library
from .backends import Function, Unavailable
from .checks import Check, select
from .subjects import DEFAULT, PORTABLE, Subject
from .trials import snippets
from .trials.call import Call
from .trials.column import Column
from .trials.record import Failure, NotOffered, NotRun, Record, Status
from .trials.trial import Trial

_SIMPLEST_CALL = Call.of(
    "softmax", np.arange(74, dtype=np.float32).reshape(2, 37), axis=-1, x64=True
)


def run(
    subject: str | Function | Subject = DEFAULT,
    backends: Sequence[str] | None = None,
    level: str = "full",
    *,
    checks: Sequence[str] | None = None,
) -> list[Record]:
    """Run the checks, and return a record for each on each back end.

    Parameters
    ----------
    subject
        A name in `subjects.NAMES`, a `"MODULE:FUNCTION"`, or a softmax called as `f(x, axis)`.
        `"unisoftmax"` runs its fused and its portable path.
    backends
        Names in `backends.NAMES`. By default all are tried, and those that cannot run say why.
    level
        `"core"` or `"full"`.
    checks
        Names, or patterns such as `"axes.*"`, that narrow the level.

    Raises
    ------
    Unavailable
        If the subject or a named back end cannot run.
    """
    plan = Plan.of(subject, backends, level, checks)
    return [plan.record(*cell) for cell in plan.cells] + plan.absences


def verify(
    function: str,
    /,
    *arrays: Any,
    subject: str | Function | Subject = DEFAULT,
    backend: str = "numpy",
    **options: Any,
) -> None:
    """Make one call with NumPy arrays on a back end, and raise `AssertionError` if it is wrong.

    `options` are the function's own, with `dtype` by name, and `layout`, `way` and `cotangent`.
    """
    trial = Trial(Column(subject_library.load(subject), backend_library.load(backend)))
    trial.verify(function, *arrays, **options)
    for omission in trial.omissions:
        raise Unavailable(f"{trial.column} cannot make this call: {omission}")
    for failure in trial.failures:
        raise failure


@dataclass
class Plan:
    subject: Subject
    checks: list[Check]
    columns: list[Column] = field(default_factory=list)
    absent: dict[str, NotOffered | NotRun] = field(default_factory=dict)
    """The back ends that are left out, and why."""
    _memory: dict[str, dict[Any, Any]] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        subject: str | Function | Subject,
        backends: Sequence[str] | None,
        level: str,
        checks: Sequence[str] | None = None,
    ) -> Plan:
        if isinstance(backends, str):
            raise TypeError(f"backends is a list of names: write [{backends!r}]")
        plan = cls(subject_library.load(subject), select(level, checks))
        for name in dict.fromkeys(backend_library.NAMES if backends is None else backends):
            plan._add(name, named=backends is not None)
        if backends is None and plan.subject.features is not None:
            plan._drop_foreign_columns()
        return plan

    @property
    def cells(self) -> list[tuple[Check, Column]]:
        return [(check, column) for check in self.checks for column in self.columns]

    @property
    def absences(self) -> list[Record]:
        """A record for each check on each back end that is left out."""
        return [
            Record(check.name, check.reason, self.subject.name, backend, _status([why]), str(why))
            for backend, why in self.absent.items()
            for check in self.checks
        ]

    def record(self, check: Check, column: Column) -> Record:
        if check.name not in self._memory:
            self._memory = {check.name: {}}  # Only the current check's, since the arrays are large.
        others = [other for other in self.columns if other is not column]
        # With x64 on, a softmax for JAX may work in wider precision; `full` has it off too.
        trial = Trial(column, others, self._memory[check.name], x64=check.level == "core")
        start = time.perf_counter()
        try:
            check.body(trial)
        except (NotOffered, NotRun) as omission:
            trial.omissions.append(omission)
        ratios = [point.ratio for point in trial.measurements] + [r for r, _ in trial.differences]
        failure = next(iter(trial.failures), None)
        omitted = "; ".join(dict.fromkeys(map(str, trial.omissions)))
        return Record(
            check.name,
            check.reason,
            column.subject.name,
            column.backend.name,
            Status.FAILED
            if failure
            else Status.PASSED
            if trial.cases
            else _status(trial.omissions),
            detail=str(failure or omitted),
            path=_path(trial.fused),
            cases=trial.cases,
            failures=len(trial.failures),
            worst=max(ratios, default=None),
            ulps=max((ulps for _, ulps in trial.differences), default=None),
            seconds=time.perf_counter() - start,
            snippet=self._snippet(check, trial) if failure else None,
            measurements=tuple(trial.measurements),
            call=failure.call if failure else None,
        )

    def _snippet(self, check: Check, trial: Trial) -> str:
        if trial.verified and (snippet := snippets.for_call(trial.column, trial.verified)):
            return snippet
        if check.compares_backends:
            names = dict.fromkeys(column.backend.name for column in self.columns)
            return snippets.for_check(check.name, self.subject.name, list(names))
        return snippets.for_check(check.name, trial.subject.name, [trial.backend.name])

    def _add(self, name: str, *, named: bool) -> None:
        serves = self.subject.backends is None or name in self.subject.backends
        try:
            backend = backend_library.load(name) if serves or named else None
        except Unavailable as error:
            if named:
                raise Unavailable(f"the back end {name} cannot run: {error}") from error
            self.absent[name] = NotRun(str(error))
            return
        if backend is None or not serves:
            self.absent[name] = NotOffered(f"{self.subject.name} does not take its arrays")
            return
        column = Column(self.subject, backend)
        self.columns.append(column)
        # Where nothing is fused, the portable subject would repeat the same calls.
        with contextlib.suppress(Failure):
            if self.subject.name == DEFAULT and column.execute(_SIMPLEST_CALL).fused:
                self.columns.append(Column(subject_library.load(PORTABLE), backend))

    def _drop_foreign_columns(self) -> None:
        """A function for some libraries is not failed for the rest, unless they are named."""
        refused = {}
        for column in self.columns:
            try:
                column.execute(_SIMPLEST_CALL)
            except (Failure, NotOffered) as refusal:
                refused[column] = NotOffered(f"{refusal} (name the back end to insist)")
        if len(refused) < len(self.columns):
            self.columns = [column for column in self.columns if column not in refused]
            self.absent |= {column.backend.name: why for column, why in refused.items()}


def _status(omissions: Sequence[Exception]) -> Status:
    not_offered = any(isinstance(omission, NotOffered) for omission in omissions)
    return Status.NOT_OFFERED if not_offered else Status.NOT_RUN


def _path(fused: set[bool]) -> str | None:
    if len(fused) == 1:
        return "fused" if True in fused else "portable"
    return "mixed" if fused else None
