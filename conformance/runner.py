"""Choose the checks and the columns, and run each on each."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from . import backends as backend_library
from . import subjects as subject_library
from .backends import Unavailable
from .checks import Check, select
from .judge import Judge, Place, Survey
from .subjects import DEFAULT
from .trials.column import Column
from .trials.record import NotOffered, NotRun, Record, status_of
from .trials.trial import Trial


def run(
    subject: Any = DEFAULT,
    backends: Sequence[str] | None = None,
    level: str = "full",
    *,
    checks: Sequence[str] | None = None,
    tolerance: float = 1.0,
) -> list[Record]:
    """Run the checks, and return a record for each on each back end.

    Parameters
    ----------
    subject
        A name in `subjects.NAMES`; or your module, object or function, or its importable name.
        `"unisoftmax"` runs its fused and its portable path.
    backends
        Names in `backends.NAMES`. By default all are tried, and those that cannot run say why.
    level
        `"core"` or `"full"`.
    checks
        Names, or patterns such as `"axes.*"`, that narrow the level.
    tolerance
        It multiplies every bound.

    Raises
    ------
    Unavailable
        If the subject or a named back end cannot run.
    """
    judge = Judge(subject, tolerance)
    plan = Plan.of(judge.name, judge.survey, backends, select(level, checks))
    return [judge.record(c.name, place, plan.places) for c, place in plan.cells] + plan.absences


def verify(
    function: str,
    /,
    *arrays: Any,
    subject: Any = DEFAULT,
    backend: str = "numpy",
    tolerance: float = 1.0,
    **options: Any,
) -> None:
    """Make one call with NumPy arrays on a back end, and raise `AssertionError` if it is wrong.

    `options` are the function's own, with `dtype` by name, and `layout`, `way` and `cotangent`.
    """
    trial = Trial(
        Column(subject_library.load(subject), backend_library.load(backend)), tolerance=tolerance
    )
    trial.verify(function, *arrays, **options)
    for omission in trial.omissions:
        raise Unavailable(f"{trial.column} cannot make this call: {omission}")
    for failure in trial.failures:
        raise failure


@dataclass(frozen=True)
class Plan:
    """It holds only names, so that the subject can be in another process."""

    subject: str
    checks: list[Check]
    places: list[Place]
    absent: dict[str, NotOffered | NotRun]
    """The back ends that are left out, and why."""
    apart: list[str]
    """Those that spend so long compiling that they gain from a process of their own."""

    @classmethod
    def of(
        cls,
        subject: str,
        survey: Callable[[str, bool], Survey],
        backends: Sequence[str] | None,
        checks: list[Check],
    ) -> Plan:
        if isinstance(backends, str):
            raise TypeError(f"backends is a list of names: write [{backends!r}]")
        names = dict.fromkeys(backend_library.NAMES if backends is None else backends)
        surveys = {name: survey(name, backends is not None) for name in names}
        absent = {name: each.absence for name, each in surveys.items() if each.absence}
        # A function for some libraries is not failed for the rest, unless they are named.
        if any(each.places and not each.refusal for each in surveys.values()):
            for name, each in surveys.items():
                if each.refusal:
                    absent[name] = NotOffered(f"{each.refusal} (name the back end to insist)")
        present = {name: each for name, each in surveys.items() if name not in absent}
        places = [place for each in present.values() for place in each.places]
        return cls(subject, checks, places, absent, [n for n, s in present.items() if s.runs_apart])

    @property
    def cells(self) -> list[tuple[Check, Place]]:
        return [(check, place) for check in self.checks for place in self.places]

    @property
    def absences(self) -> list[Record]:
        """A record for each check on each back end that is left out."""
        return [
            Record(check.name, check.reason, self.subject, backend, status_of([why]), str(why))
            for backend, why in self.absent.items()
            for check in self.checks
        ]
