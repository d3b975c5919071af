"""Time unisoftmax beside its peers. Every result is checked before it is timed."""

import argparse
import json
import os
import random
from pathlib import Path

SUITES = [
    "headline",
    "functions",
    "types",
    "layouts",
    "reuse",
    "tiny",
    "portable",
    "jax",
    "compiled",
]
COSTS = [
    "start",
    "lengths",
    "memory",
    "scaling",
    "profile",
    "shapes",
    "model",
    "steps",
    "fused",
    "exported",
]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    names = [*SUITES, *COSTS]
    parser.add_argument(
        "suites",
        nargs="*",
        metavar="SUITE",
        help=f"any of {', '.join(names)}; default: all",
    )
    parser.add_argument("--threads", type=int, help="for every library; default: all cores")
    parser.add_argument(
        "--seed", type=int, default=random.randrange(10**6), help="of the fresh shapes"
    )
    parser.add_argument("--json", type=Path, help="save the times here")
    parser.add_argument("--chart", type=Path, help="draw the first table here")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(names):
        parser.error(f"no such suite: {', '.join(sorted(unknown))}")
    # Libraries size their pools as they load, so these come before the imports.
    if options.threads:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
        os.environ["OMP_NUM_THREADS"] = str(options.threads)
    os.environ["JAX_PLATFORMS"] = "cpu"
    run(options.suites or [*SUITES, *COSTS], options.seed, options.json, options.chart)


def run(names: list[str], seed: int, json_path: Path | None, chart_path: Path | None) -> None:
    from rich.console import Console
    from rich.progress import track

    from . import costs, report, suites, timing
    from .contenders import Contest

    console, progress = Console(width=170, markup=False), Console(stderr=True)
    console.print(f"{len(os.sched_getaffinity(0))} threads; fresh shapes from --seed {seed}")
    saved: dict[str, report.Times] = {}
    for name in names:
        if name in costs.COSTS:
            rows = track(
                costs.COSTS[name](), name, console=progress, transient=True, auto_refresh=False
            )
            console.print(report.text_table(costs.COSTS[name].__doc__ or name, rows))
        for table in suites.tables(seed).get(name, ()):
            title, times = f"{name}: {table.workload}, {table.dtype}", {}
            for case in track(
                table.cases, title, console=progress, transient=True, auto_refresh=False
            ):
                contest = Contest(table.workload, case, table.dtype)
                times[str(case)] = timing.side_by_side(contest.checked(table.contenders))
                for peer, reason in contest.left_out.items():
                    console.print(f"{peer} is left out at {case}: {reason}")
            console.print(report.times_table(title, times, table.contenders))
            if chart_path and not saved:
                report.chart(
                    chart_path, f"{table.workload}, {table.dtype}", times, table.contenders[0]
                )
            saved[title] = times
    if json_path:
        json_path.write_text(json.dumps(saved, indent=1))


if __name__ == "__main__":
    main()
