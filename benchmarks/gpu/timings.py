"""Ours beside the floor and the peers, on the GPU. As a program, it is the child that measures."""

import importlib
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from rich.console import Console

from .. import report, timing
from ..cases import Case
from ..contenders import OURS, Contest
from ..suites import GPU, Table, gpu_tables
from . import children

_OURS_ON = {"torch-cuda": "ours PyTorch", "cupy": "ours CuPy"}


def run(backends: Sequence[str], deadline: float) -> list[dict[str, Any]]:
    ending = children.run([sys.executable, "-m", __name__, *backends], deadline)
    rows = [_heading(table, case) for table in gpu_tables() for case in table.cases]
    reason = "an earlier case crashed" if ending.status else "out of time"
    left = [{**row, "verdict": "not run", "reason": reason} for row in rows[len(ending.records) :]]
    if ending.status and left:
        left[0] |= {"verdict": "failed", "reason": f"status {ending.status}\n{ending.output}"}
    return [*ending.records, *left]


def measured(
    table: Table, case: Case, contenders: Sequence[str], finish: Callable[[], object]
) -> dict[str, Any]:
    row = _heading(table, case)
    try:
        contest = Contest(table.workload, case, table.dtype, table.device)
        times = timing.side_by_side(contest.checked(contenders), finish)
    except Exception as error:
        is_too_large = "MemoryError" in type(error).__name__  # Each library has its own.
        return row | {"verdict": "not run" if is_too_large else "failed", "reason": repr(error)}
    ours = times[contenders[0]]
    floor = min((seconds for name, seconds in times.items() if "floor" in name), default=None)
    has_peer = any(not name.startswith(OURS) and "floor" not in name for name in times)
    return row | {
        "verdict": "timed",
        "microseconds": {name: round(seconds * 1e6, 2) for name, seconds in times.items()},
        "ours / floor": round(ours / floor, 3) if floor else None,
        "best peer / ours": round(report.lead(times, contenders[0]), 3) if has_peer else None,
        "left out": contest.left_out,
    }


def show(rows: Sequence[dict[str, Any]]) -> None:
    console = Console(width=190, markup=False)
    timed = [row for row in rows if row["verdict"] == "timed"]
    for job in dict.fromkeys(row["job"] for row in timed):
        times = {
            row["case"]: {name: t / 1e6 for name, t in row["microseconds"].items()}
            for row in timed
            if row["job"] == job
        }
        names = [name for name in GPU if any(name in row for row in times.values())]
        console.print(report.times_table(job, times, names))
    notes = [f"left out: {p}: {why}" for row in timed for p, why in row["left out"].items()]
    notes += [f"{r['verdict']}: {r['job']}: {r['reason']}" for r in rows if r not in timed]
    for note in dict.fromkeys(note.splitlines()[0] for note in notes):
        console.print(note)


def _heading(table: Table, case: Case) -> dict[str, Any]:
    return {"job": f"{table.workload}, {table.dtype}", "case": str(case)}


def _measure_all(backends: Sequence[str], tables: Iterable[Table]) -> None:
    contenders = [*map(_OURS_ON.__getitem__, backends), *(c for c in GPU if not c.startswith(OURS))]
    libraries = {name: importlib.import_module(name.removesuffix("-cuda")) for name in backends}
    torch, cupy = libraries.get("torch-cuda"), libraries.get("cupy")
    finish = (torch.cuda if torch else libraries["cupy"].cuda.Device()).synchronize
    for table in tables:
        for case in table.cases:
            children.record(**measured(table, case, contenders, finish))
            # Each library's pool keeps from the others what it has freed.
            if torch:
                torch.cuda.empty_cache()
            if cupy:
                cupy.get_default_memory_pool().free_all_blocks()


if __name__ == "__main__":
    _measure_all(sys.argv[1:], gpu_tables())
