"""The tests, side by side in several processes, since most of their time goes to compiling."""

import os
import shutil
import sys
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from . import children

_MOST_SHARES = 4  # Each process takes device memory of its own.


class Job(NamedTuple):
    name: str
    arguments: Sequence[str]  # To pytest.
    shares: int = 1
    under: Sequence[str] = ()  # A tool that runs Python.


def jobs_for(backends: Sequence[str]) -> list[Job]:
    shares = min(max(len(os.sched_getaffinity(0)) // (2 * len(backends)), 1), _MOST_SHARES)
    jobs = [
        Job(f"{folder} on {name}", [f"--backend={name}", folder], shares)
        for folder in ("tests/gpu", "tests/backends")
        for name in backends
    ]
    random_calls = [f"--backend={backends[-1]}", "tests/gpu", "-k", "random_calls", "--cases=40"]
    # The libraries probe the driver with calls that may fail, which are no faults of memory.
    sanitizer = ["compute-sanitizer", "--error-exitcode=99", "--report-api-errors=no"]
    return [*jobs, Job("compute-sanitizer", random_calls, under=sanitizer)]


def run(jobs: Sequence[Job], deadline: float) -> list[dict[str, Any]]:
    with ThreadPoolExecutor(len(jobs)) as pool:
        return list(pool.map(lambda job: {"name": job.name, **_verdict(job, deadline)}, jobs))


def show(verdicts: Sequence[dict[str, Any]]) -> None:
    for each in verdicts:
        counts = ", ".join(f"{n} {outcome}" for outcome, n in each.get("counts", {}).items())
        print(f"{each['verdict']}: {each['name']}: {each.get('reason', counts)}")
        for test in each.get("failures", ()):
            print(f"  {test}")


def _verdict(job: Job, deadline: float) -> dict[str, Any]:
    if job.under and not shutil.which(job.under[0]):
        return {"verdict": "not run", "reason": f"{job.under[0]} is not on the PATH"}
    pytest = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"]
    command = [*job.under, *pytest, "-p", f"{__package__}.pytest_plugin", *job.arguments]
    commands = [[*command, f"--share={i}/{job.shares}"] for i in range(job.shares)]
    with ThreadPoolExecutor(job.shares) as pool:
        endings = list(pool.map(children.run, commands, [deadline] * job.shares))

    latest = {record["test"]: record for ending in endings for record in ending.records}
    counts = Counter(record["outcome"] for record in latest.values())
    bad_endings = [f"status {e.status}\n{e.output}" for e in endings if e.status]
    if counts["failed"] or bad_endings:
        verdict = "failed"
    elif not counts["passed"]:
        verdict = "not run"
    else:
        verdict = "out of time" if any(e.status is None for e in endings) else "passed"
    return {
        "verdict": verdict,
        "counts": counts,
        "failures": {test: r["detail"] for test, r in latest.items() if r["outcome"] == "failed"},
        "not reached": [test for test, r in latest.items() if r["outcome"] == "not reached"],
        # A tool reports as it goes, and its status is lost if the time runs out.
        "output": bad_endings or [ending.output for ending in endings if job.under],
    }
