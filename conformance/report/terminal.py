"""Progress and the report, in a terminal."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator

from rich import box
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.syntax import Syntax
from rich.table import Column, Table
from rich.text import Text

from ..trials.record import Record, Status
from .summary import Report, cell, label, path_of

_STYLES = {
    Status.PASSED: "green",
    Status.FAILED: "bold red",
    Status.NOT_OFFERED: "yellow",
    Status.NOT_RUN: "dim",
}
_LOG_WIDTH = 160  # A log has no edge, and a wrapped table is hard to search.


@contextlib.contextmanager
def progress(total: int) -> Iterator[Callable[[Record], None]]:
    """A progress bar, and the function to call with each finished record."""
    console = Console(stderr=True)
    columns = *Progress.get_default_columns()[:2], MofNCompleteColumn()
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("starting", total=total)
        yield lambda record: bar.update(task, advance=1, description=f"{record.check:32}")


def show(report: Report) -> None:
    # Markup is off because names and messages come from the subject.
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = _LOG_WIDTH
    console.print(report.title, style="bold")
    if report.columns:
        console.print(_matrix(report))
        console.print("A percentage is the largest error as a share of its bound.\n", style="dim")
    shown = set()
    for record in report.failures:
        counts = f"{record.failures} of {record.cases} cases"
        console.print(f"FAILED {record.check} on {label(record)} ({counts})", style="bold red")
        console.print(f"{record.reason}\n{record.detail}\n", soft_wrap=True)
        if record.snippet and record.check not in shown:
            shown.add(record.check)
            # Unwrapped and unpadded, so that it can be pasted.
            code = Syntax("", "python", theme="ansi_dark").highlight(record.snippet)
            console.print(code, soft_wrap=True)
    for note in report.notes:
        console.print(note, soft_wrap=True)
    if report.failures:
        console.print("\nFailed:", style="bold red")
        console.print("\n".join(f"  {line}" for line in report.failed_checks), soft_wrap=True)
    if report.advice:
        console.print(report.advice, soft_wrap=True)
    console.print(report.summary, style="bold red" if report.exit_status else "bold green")


def _matrix(report: Report) -> Table:
    headers = [
        Column(Text(f"{column[0].backend}\n{path_of(column)}".strip()), overflow="fold")
        for column in report.columns.values()
    ]
    table = Table(Column("check", no_wrap=True), *headers, box=box.SIMPLE_HEAD, pad_edge=False)
    for row in report.rows:
        table.add_row(row[0].check, *(Text(cell(each), _STYLES[each.status]) for each in row))
    return table
