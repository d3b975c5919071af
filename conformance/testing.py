"""The checks as parameters of your own pytest suite."""

from __future__ import annotations

import fnmatch
import functools
from collections.abc import Mapping, Sequence

import pytest

from .backends import Function
from .checks import Check
from .runner import Plan
from .subjects import DEFAULT, PORTABLE, Subject
from .trials.column import Column
from .trials.record import Failure, Record

__all__ = ["parametrize_with_checks"]


def parametrize_with_checks(
    subject: str | Function | Subject = DEFAULT,
    backends: Sequence[str] | None = ("numpy",),
    level: str = "full",
    *,
    checks: Sequence[str] | None = None,
    expected_failures: Mapping[str, str] | None = None,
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
    plan = Plan.of(subject, backends, level, checks)
    reasons = dict(expected_failures or {})
    unused, parameters = set(reasons), []
    for check, column in plan.cells:
        suffix = "-portable" if column.subject.name == PORTABLE else ""
        test_id = f"{column.backend.name}{suffix}-{check.name}"
        matches = [key for key in reasons if fnmatch.filter([check.name, test_id], key)]
        unused -= set(matches)
        marks = [pytest.mark.xfail(reason=reasons[k], raises=Failure, strict=True) for k in matches]
        run_one = functools.partial(_run_one, plan, check, column)
        parameters.append(pytest.param(run_one, id=test_id, marks=marks))
    if unused:
        raise ValueError(f"these expected failures match no check: {sorted(unused)}")
    if not parameters:
        raise ValueError(f"{plan.subject.name} runs on none of these back ends: {plan.absent}")
    return pytest.mark.parametrize("check", parameters)


def _run_one(plan: Plan, check: Check, column: Column) -> Record:
    __tracebackhide__ = True
    record = plan.record(check, column)
    if record.failed:
        raise Failure(f"{record.detail}\n{record.reason}\n\nTo reproduce:\n\n{record.snippet}")
    if not record.ran:
        pytest.skip(f"{record.status}: {record.detail}")
    return record
