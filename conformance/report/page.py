"""The report as one self-contained HTML page."""

from __future__ import annotations

from html import escape
from importlib import resources
from string import Template

from ..trials.record import Record
from .plot import colour, error_plot
from .summary import Report, cell, label, path_of


def to_html(report: Report) -> str:
    template = Template(resources.files(__package__).joinpath("page.html").read_text("utf-8"))
    columns = report.columns
    return template.substitute(
        title=escape(report.title),
        verdict="failed" if report.exit_status else "passed",
        summary=escape(report.summary),
        notes="".join(
            f"<li>{escape(note)}</li>" for note in (report.advice, *report.notes) if note
        ),
        legend="".join(
            f'<li><i style="background:{colour(number)}"></i>{escape(name)}</li>'
            for number, name in enumerate(columns)
        ),
        plots="".join(error_plot(columns, dtype) for dtype in ("float32", "float64")),
        headers="".join(
            f'<th scope="col">{escape(column[0].backend)}<small>{path_of(column)}</small></th>'
            for column in columns.values()
        ),
        rows="\n".join(_row(row) for row in report.rows),
        failures="\n".join(map(_failure, report.failures)) or "<p>None.</p>",
    )


def _row(records: tuple[Record, ...]) -> str:
    first = records[0]
    heading = f'<th scope="row">{escape(first.check)}<small>{escape(first.reason)}</small></th>'
    return f"<tr>{heading}{''.join(map(_cell, records))}</tr>"


def _cell(record: Record) -> str:
    text = escape(cell(record))
    if record.failed:
        text = f'<a href="#{_anchor(record)}">{text}</a>'
    hint = escape(record.detail or f"{record.cases} cases")
    return f'<td class="{record.status.value.replace(" ", "-")}" title="{hint}">{text}</td>'


def _failure(record: Record) -> str:
    return (
        f'<section id="{_anchor(record)}"><h3>{escape(record.check)} on {escape(label(record))}'
        f"<small>{record.failures} of {record.cases} cases. {escape(record.reason)}</small></h3>"
        f"<p>{escape(record.detail)}</p><pre>{escape(record.snippet or '')}</pre></section>"
    )


def _anchor(record: Record) -> str:
    return escape(f"{label(record)}-{record.check}".replace(" ", "-"))
