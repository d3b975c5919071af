"""How a check can end, and the record of one check on one back end."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass, field

from .call import Call


class Status(enum.StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    NOT_OFFERED = "not offered"
    NOT_RUN = "not run"


class Failure(AssertionError):
    """The subject broke its contract."""

    def __init__(self, fault: str, call: Call | None = None) -> None:
        super().__init__(fault)
        self.fault = fault
        self.call = call

    def __str__(self) -> str:
        return f"{self.call}: {self.fault}" if self.call else self.fault


class NotOffered(Exception):
    """The subject has no such function or option."""


class NotRun(Exception):
    """The back end has no such type or feature."""


def status_of(omissions: Sequence[Exception]) -> Status:
    not_offered = any(isinstance(omission, NotOffered) for omission in omissions)
    return Status.NOT_OFFERED if not_offered else Status.NOT_RUN


@dataclass(frozen=True)
class Measurement:
    """The largest error, as a share of its bound, among slices of one length."""

    function: str
    dtype: str
    length: int
    ratio: float
    along: str = "rows"
    """Or "columns", if the slices lie across the last axis."""


@dataclass(frozen=True)
class Record:
    check: str
    reason: str
    """Why the check exists."""
    subject: str
    backend: str
    status: Status
    detail: str = ""
    """The first failure, or what was left out and why."""
    path: str | None = None
    """For unisoftmax, what `explain` said of the calls: "fused", "portable" or "mixed"."""
    cases: int = 0
    failures: int = 0
    worst: float | None = None
    """The largest error as a share of its bound."""
    smallest_tolerance: float | None = None
    """At which the check passes. Infinite if it fails at any."""
    ulps: float | None = None
    """For a comparison of two results, the largest difference in units in the last place."""
    seconds: float = 0.0
    snippet: str | None = None
    """Python code that reproduces the first failure."""
    measurements: tuple[Measurement, ...] = field(default=(), repr=False)
    call: Call | None = field(default=None, repr=False)
    """The first call that failed. Its `arguments` are NumPy arrays."""

    @property
    def failed(self) -> bool:
        return self.status is Status.FAILED

    @property
    def ran(self) -> bool:
        return self.status in (Status.PASSED, Status.FAILED)
