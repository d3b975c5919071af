"""Run one share of the tests, and record each outcome as it comes."""

from typing import Any

import pytest

from .children import record


def pytest_addoption(parser: Any) -> None:
    parser.addoption("--share", default="0/1", help="I/N: every Nth test, from the Ith")


@pytest.hookimpl(trylast=True)  # After -k has chosen.
def pytest_collection_modifyitems(config: Any, items: list[Any]) -> None:
    first, step = map(int, config.getoption("share").split("/"))
    items[:] = items[first::step]
    for item in items:
        record(test=item.nodeid, outcome="not reached")


def pytest_runtest_logreport(report: Any) -> None:
    if report.when == "call" or not report.passed:
        record(test=report.nodeid, outcome=report.outcome, detail=report.longreprtext[-2000:])
