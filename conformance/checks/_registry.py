"""The list of checks, filled by the `check` decorator."""

from __future__ import annotations

import fnmatch
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from ..trials.trial import Trial

Body: TypeAlias = Callable[[Trial], None]

LEVELS = ("core", "full")


@dataclass(frozen=True)
class Check:
    name: str
    reason: str
    level: str
    body: Body
    compares_backends: bool


_CHECKS: list[Check] = []


def check(
    name: str, reason: str, level: str = "full", *, compares_backends: bool = False
) -> Callable[[Body], Body]:
    def register(body: Body) -> Body:
        _CHECKS.append(Check(name, reason, level, body, compares_backends))
        return body

    return register


def select(level: str = "full", patterns: Sequence[str] | None = None) -> list[Check]:
    """The checks of a level, or those of them that match one of `patterns`."""
    if level not in LEVELS:
        raise ValueError(f"the level is core or full, not {level!r}")
    checks = {each.name: each for each in _CHECKS if level == "full" or each.level == level}
    chosen: set[str] = set()
    for pattern in ["*"] if patterns is None else patterns:
        if not (matches := fnmatch.filter(checks, pattern)):
            raise ValueError(f"no check of the {level} level matches {pattern!r}")
        chosen.update(matches)
    return [each for name, each in checks.items() if name in chosen]
