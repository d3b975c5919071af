"""All that touches a subject: loading it, trying it on a back end, and running one check."""

from __future__ import annotations

import contextlib
import functools
import math
import pickle
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from . import backends, subjects
from .backends import Unavailable
from .checks import Check, select
from .checks._inputs import LENGTH, call_for, changed
from .subjects import DEFAULT, PORTABLE
from .trials import snippets
from .trials.call import Call
from .trials.column import Column
from .trials.record import Failure, NotOffered, NotRun, Record, Status, status_of
from .trials.trial import Trial


class Place(NamedTuple):
    """A column of the report, by its names."""

    subject: str
    backend: str


class Survey(NamedTuple):
    """How a subject stands with one back end."""

    places: tuple[Place, ...] = ()
    absence: NotOffered | NotRun | None = None
    refusal: str | None = None  # Of the simplest call, by a subject that may not serve it.
    runs_apart: bool = False


class Judge:
    def __init__(self, subject: Any, tolerance: float) -> None:
        if isinstance(tolerance, bool) or not 0 < tolerance < math.inf:
            raise ValueError(f"the tolerance is a finite, positive factor, not {tolerance!r}")
        self._subject, self.tolerance = subjects.load(subject), float(tolerance)
        self.name = self._subject.name
        self._memory: dict[str, dict[Any, Any]] = {}

    def survey(self, name: str, is_named: bool) -> Survey:
        subject = self._subject
        serves = subject.backends is None or name in subject.backends
        try:
            backend = backends.load(name) if serves or is_named else None
        except Unavailable as error:
            if is_named:
                raise Unavailable(f"the back end {name} cannot run: {error}") from error
            return Survey(absence=NotRun(str(error)))
        if backend is None or not serves:
            return Survey(absence=NotOffered(f"{subject.name} does not take its arrays"))
        survey = Survey((Place(subject.name, name),), runs_apart=backend.runs_apart)
        if subject.name != DEFAULT and (is_named or subject.features is None):
            return survey
        try:
            # Where nothing is fused, the portable subject would repeat the same calls.
            is_fused = Column(subject, backend).execute(self._simplest_call()).fused
        except (Failure, NotOffered) as refusal:
            return survey._replace(refusal=None if subject.name == DEFAULT else str(refusal))
        return survey._replace(places=(*survey.places, *[Place(PORTABLE, name)] * bool(is_fused)))

    def record(
        self, name: str, place: Place, places: Sequence[Place], alone: bool = False
    ) -> Record:
        """`places` are all the report's columns. With `alone`, kernels take one thread."""
        (check,), column = select("full", [name]), self._column(place)
        if name not in self._memory:
            self._memory = {name: {}}  # Only the current check's, since the arrays are large.
        others = [
            self._column(other)
            for other in places
            if other != place and (check.compares_backends or other.backend == place.backend)
        ]
        # With x64 on, a softmax for JAX may work in wider precision; `full` has it off too.
        options: dict[str, Any] = {"x64": check.level == "core", "tolerance": self.tolerance}
        trial, start = Trial(column, others, self._memory[name], **options), time.perf_counter()
        try:
            with column.backend.threads(1) if alone else contextlib.nullcontext():
                check.body(trial)
        except (NotOffered, NotRun) as omission:
            trial.omissions.append(omission)
        ratios = [point.ratio for point in trial.measurements] + [r for r, _ in trial.differences]
        failure = next(iter(trial.failures), None)
        omitted = "; ".join(dict.fromkeys(map(str, trial.omissions)))
        return Record(
            name,
            check.reason,
            *place,
            Status.FAILED
            if failure
            else Status.PASSED
            if trial.cases
            else status_of(trial.omissions),
            detail=str(failure or omitted),
            path=_path(trial.fused),
            cases=trial.cases,
            failures=len(trial.failures),
            worst=max(ratios, default=None),
            smallest_tolerance=trial.needed if trial.cases else None,
            ulps=max((ulps for _, ulps in trial.differences), default=None),
            seconds=time.perf_counter() - start,
            snippet=self._snippet(check, trial) if failure else None,
            measurements=tuple(trial.measurements),
            call=failure.call if failure else None,
        )

    def _column(self, place: Place) -> Column:
        is_own = place.subject == self._subject.name
        return Column(self._subject if is_own else _portable(), backends.load(place.backend))

    def _simplest_call(self) -> Call:
        x = np.arange(2 * LENGTH, dtype=np.float32).reshape(2, LENGTH)
        function = next(iter(self._subject.functions))
        if function == "softmax_jacobian":
            return Call.of(function, x, x64=True)
        call = call_for(function, x, x64=True)
        return changed(call, target=np.arange(2)) if "target" in call.arguments else call

    def _snippet(self, check: Check, trial: Trial) -> str | None:
        """None for a subject that can neither be named nor copied."""
        subject, columns = trial.subject, [trial.column]
        if check.compares_backends:
            subject, columns = self._subject, [*columns, *trial.others]
        names = list(dict.fromkeys(column.backend.name for column in columns))
        with contextlib.suppress(pickle.PicklingError):
            call = trial.verified and snippets.for_call(
                trial.column, trial.verified, self.tolerance
            )
            return call or snippets.for_check(
                check.name, subject.source or subject, names, self.tolerance
            )
        return None


@functools.cache
def _portable() -> subjects.Subject:
    return subjects.load(PORTABLE)


def _path(fused: set[bool]) -> str | None:
    if len(fused) == 1:
        return "fused" if True in fused else "portable"
    return "mixed" if fused else None
