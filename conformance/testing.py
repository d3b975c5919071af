"""The checks as parameters of your own pytest suite."""

from __future__ import annotations

import fnmatch
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import pytest

from .checks import select
from .judge import Judge, Place
from .report.summary import tolerance_advice
from .runner import Plan
from .subjects import DEFAULT, PORTABLE
from .trials.record import Failure, Record

__all__ = ["parametrize_with_checks"]


def parametrize_with_checks(
    subject: Any = DEFAULT,
    backends: Sequence[str] | None = ("numpy",),
    level: str = "full",
    *,
    checks: Sequence[str] | None = None,
    expected_failures: Mapping[str, str] | None = None,
    tolerance: float = 1.0,
) -> pytest.MarkDecorator:
    """Give a test the parameter `check`: a function that runs one check on one back end.

    The arguments are those of `run`. A check that is not offered or cannot run is skipped, with
    the reason; a named back end that cannot run is an error. `expected_failures` maps a check's
    name, a test's id (`"torch-special.nan"`) or a pattern of either to a reason. They are strict:
    one that passes fails the test.

    Examples
    --------
    >>> @parametrize_with_checks("scipy", level="core", expected_failures={"*.sum": "naive sum"})
    ... def test_softmax(check):
    ...     check()
    """
    judge = Judge(subject, tolerance)
    plan = Plan.of(judge.name, judge.survey, backends, select(level, checks))
    reasons = dict(expected_failures or {})
    unused, parameters = set(reasons), []
    for check, place in plan.cells:
        suffix = "-portable" if place.subject == PORTABLE else ""
        test_id = f"{place.backend}{suffix}-{check.name}"
        matches = [key for key in reasons if fnmatch.filter([check.name, test_id], key)]
        unused -= set(matches)
        marks = [pytest.mark.xfail(reason=reasons[k], raises=Failure, strict=True) for k in matches]
        run_one = functools.partial(_run_one, judge, check.name, place, plan.places)
        parameters.append(pytest.param(run_one, id=test_id, marks=marks))
    if unused:
        raise ValueError(f"these expected failures match no check: {sorted(unused)}")
    if not parameters:
        raise ValueError(f"{plan.subject} runs on none of these back ends: {plan.absent}")
    return pytest.mark.parametrize("check", parameters)


def _run_one(judge: Judge, check: str, place: Place, places: Sequence[Place]) -> Record:
    __tracebackhide__ = True
    record = judge.record(check, place, places)
    if record.failed:
        advice = tolerance_advice([record], "tolerance=")
        snippet = f"\n\nTo reproduce:\n\n{record.snippet}" if record.snippet else ""
        raise Failure(f"{record.detail}\n{record.reason}\n{advice}{snippet}")
    if not record.ran:
        pytest.skip(f"{record.status}: {record.detail}")
    return record
