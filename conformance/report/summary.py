"""A run's records, arranged as every report shows them."""

from __future__ import annotations

import decimal
import json
import math
import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any

from ..runner import Plan
from ..subjects import PORTABLE
from ..trials.record import Record, Status


@dataclass(frozen=True)
class Report:
    plan: Plan
    level: str
    records: list[Record]
    """For the back ends that ran."""
    seconds: float
    tolerance: float = 1.0

    @property
    def title(self) -> str:
        widened = "" if self.tolerance == 1 else f", with every bound times {self.tolerance:g}"
        return f"Conformance of {self.plan.subject}, level {self.level}{widened}"

    @property
    def columns(self) -> dict[str, list[Record]]:
        """For each back end and path that ran, a record for every check."""
        columns: dict[str, list[Record]] = {}
        for record in self.records:
            columns.setdefault(label(record), []).append(record)
        return columns

    @property
    def rows(self) -> list[tuple[Record, ...]]:
        return list(zip(*self.columns.values(), strict=True))

    @property
    def failures(self) -> list[Record]:
        return [record for record in self.records if record.failed]

    @property
    def notes(self) -> list[str]:
        """What the matrix does not show."""
        left_out = {record.backend: record for record in self.plan.absences}
        notes = [f"{name}: {record.status}: {record.detail}" for name, record in left_out.items()]
        for name, column in self.columns.items():
            usual = path_of(column)
            if strays := [record.check for record in column if record.path not in (usual, None)]:
                notes.append(f"{name}: {usual}, but for some calls of {', '.join(strays)}")
        between = {check.name for check in self.plan.checks if check.compares_backends}
        compared = [r for r in self.records if r.check in between and r.ulps is not None]
        notes += [
            f"{name}: back ends differ by at most {max(ulps):.3g} ulps"
            for name in sorted(between, reverse=True)
            if (ulps := [record.ulps or 0.0 for record in compared if record.check == name])
        ]
        return notes

    @property
    def failed_checks(self) -> list[str]:
        """A line for each, with where it failed and by how much."""
        by_check: dict[str, list[Record]] = {}
        for record in self.failures:
            by_check.setdefault(record.check, []).append(record)
        lines = []
        for check, records in by_check.items():
            needed = smallest_tolerance(records)
            excess = f" ({needed:g} times the bound)" if needed < math.inf else ""
            lines.append(f"{check} on {', '.join(map(label, records))}{excess}")
        return lines

    @property
    def advice(self) -> str:
        return tolerance_advice(self.records, "--tolerance ")

    @property
    def counts(self) -> dict[str, int]:
        counts = Counter(record.status for record in self.records)
        return {status.value: counts[status] for status in Status}

    @property
    def summary(self) -> str:
        counts = ", ".join(f"{count} {status}" for status, count in self.counts.items())
        widened = "" if self.tolerance == 1 else f", at a tolerance of {self.tolerance:g}"
        return f"{counts} in {self.seconds:.1f} s{widened}"

    @property
    def exit_status(self) -> int:
        if self.failures:
            return 1
        return 0 if any(record.ran for record in self.records) else 2

    def to_json(self) -> str:
        document = {
            "subject": self.plan.subject,
            "level": self.level,
            "tolerance": self.tolerance,
            "smallest_tolerance": _plain(smallest_tolerance(self.records)),
            "exit_status": self.exit_status,
            "seconds": self.seconds,
            "counts": self.counts,
            "left_out": {backend: str(why) for backend, why in self.plan.absent.items()},
            "records": [_plain(record) for record in self.records + self.plan.absences],
        }
        return json.dumps(document, indent=1, allow_nan=False)


def smallest_tolerance(records: Iterable[Record]) -> float:
    """That would pass them all, rounded up to three digits."""
    needed = max((record.smallest_tolerance or 0.0 for record in records), default=0.0)
    return float(decimal.Context(3, decimal.ROUND_CEILING).create_decimal(repr(needed)))


def tolerance_advice(records: Sequence[Record], option: str) -> str:
    hopeless = {record.check for record in records if record.smallest_tolerance == math.inf}
    needed = smallest_tolerance(r for r in records if r.check not in hopeless)
    if not hopeless:
        return f"The smallest tolerance that passes: {option}{needed:g}" if needed else ""
    rest = f"; the rest pass with {option}{needed:g}" if needed > 1 else ""
    return f"No tolerance passes {len(hopeless)} of the checks{rest}"


def label(record: Record) -> str:
    return f"{record.backend} portable" if record.subject == PORTABLE else record.backend


def path_of(column: list[Record]) -> str:
    """The path that most of a column's checks took, if the subject tells."""
    return statistics.mode([record.path for record in column if record.path] or [""])


def cell(record: Record) -> str:
    """A record in a word or two. A pass shows its largest error, as a share of the bound."""
    if record.status is not Status.PASSED:
        return "FAILED" if record.failed else record.status.value
    if record.ulps is not None:
        return f"ok {record.ulps:.0f} ulp" if record.ulps < 1e4 else "ok >1e4 ulp"
    return "ok" if record.worst is None else f"ok {record.worst:.0%}"


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return "inf"  # JSON has no such number.
    if hasattr(value, "__dataclass_fields__"):
        names = [field.name for field in fields(value) if field.name != "call"]
        return {name: _plain(getattr(value, name)) for name in names}
    return value
