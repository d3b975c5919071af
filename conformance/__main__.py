"""The command line."""

from __future__ import annotations

import argparse
import contextlib
import io
import math
import os
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from . import backends, subjects
from .checks import LEVELS, select
from .report.page import to_html
from .report.summary import Report
from .runner import Plan
from .workers import Worker, run_plan


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    try:
        from .report import terminal
    except ImportError as error:
        parser.exit(2, f"{error}: the command needs the extra `conformance`\n")
    if options.subject not in subjects.NAMES:
        sys.path.insert(0, os.getcwd())  # As `python -m` does, and an installed script does not.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    start, worker = time.perf_counter(), Worker(options.subject, options.tolerance, options.timeout)
    with _unwinding_on_sigterm(), contextlib.closing(worker):
        try:
            checks, name = select(options.level, options.check), worker.start()
            plan = Plan.of(name, partial(worker.survey, subject=name), options.backend, checks)
        except (ValueError, backends.Unavailable) as error:
            parser.error(str(error))
        with terminal.progress(len(plan.cells)) as advance:
            records = run_plan(plan, worker, advance)
    report = Report(plan, options.level, records, time.perf_counter() - start, options.tolerance)
    for path, render in (options.json, Report.to_json), (options.html, to_html):
        if path:
            path.write_text(render(report), encoding="utf-8")
    terminal.show(report)
    if report.exit_status == 2:
        print("No check ran.", file=sys.stderr)
    return report.exit_status


@contextlib.contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """So that the workers are ended too."""
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="unisoftmax-conformance",
        description="Check a softmax against its error bounds, and that back ends agree.",
        epilog="Exit status: 0 all passed; 1 a check failed; 2 wrong usage, a subject or a named "
        "back end that cannot run, or no check ran.",
    )
    parser.add_argument(
        "--backend",
        action="append",
        choices=backends.NAMES,
        metavar="NAME",
        help=f"one of {', '.join(backends.NAMES)}; may be repeated (default: all that can run)",
    )
    parser.add_argument(
        "--subject",
        default=subjects.DEFAULT,
        metavar="NAME|MODULE[:NAME]",
        help=f"one of {', '.join(subjects.NAMES)}, or your own module, object or function "
        "(default: unisoftmax, on both of its paths)",
    )
    parser.add_argument(
        "--level",
        choices=LEVELS,
        default="full",
        help="core is what any softmax owes its users; full, the default, is unisoftmax's contract",
    )
    parser.add_argument(
        "--check",
        action="append",
        metavar="PATTERN",
        help="run only the checks that match, such as 'axes.*'; may be repeated",
    )
    parser.add_argument(
        "--tolerance", type=_positive, default=1.0, metavar="FACTOR", help="multiply every bound"
    )
    parser.add_argument(
        "--timeout",
        type=_positive,
        default=600.0,
        metavar="SECONDS",
        help="fail a check that takes longer (default: 600)",
    )
    parser.add_argument("--json", type=_writable, metavar="FILE", help="write every record")
    parser.add_argument("--html", type=_writable, metavar="FILE", help="write a page with a plot")
    return parser


def _positive(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a finite, positive number")


def _writable(name: str) -> Path:
    """Refuse a bad path before the run, not after it."""
    path = Path(name)
    if path.is_dir() or not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"{name} is not a file in an existing folder")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise argparse.ArgumentTypeError(f"{name} is not writable")
    return path


if __name__ == "__main__":
    sys.exit(main())
