"""Tables and the chart."""

from collections.abc import Iterable, Mapping, Sequence
from math import nan
from pathlib import Path
from statistics import geometric_mean

from rich import box
from rich.table import Table

from .contenders import OURS

Times = Mapping[str, Mapping[str, float]]  # Seconds, by case and then by contender.


def text_table(title: str, rows: Iterable[Mapping[str, str]]) -> Table:
    rows = list(rows)
    names = list(dict.fromkeys(name for row in rows for name in row))
    table = Table(title=title, title_justify="left", box=box.MARKDOWN)
    for name in names:
        table.add_column(name, justify="left" if name == "case" else "right")
    for row in rows:
        table.add_row(*(row.get(name, "") for name in names))
    return table


def times_table(title: str, times: Times, contenders: Sequence[str]) -> Table:
    """Worst first. A blank is a peer that lacks the job, or got it wrong."""
    ours = contenders[0]
    leads = {case: lead(row, ours) for case, row in times.items()}
    rows = [
        {
            "case": case,
            **{
                name: f"{times[case][name] * 1e6:,.1f}"
                for name in contenders
                if name in times[case]
            },
            "best peer / ours": f"{leads[case]:.2f}",
        }
        for case in sorted(leads, key=leads.__getitem__)
    ]
    means = {"case": "mean, over ours", "best peer / ours": f"{geometric_mean(leads.values()):.2f}"}
    for name in contenders[1:]:
        # PyTorch is held against our time on tensors, and CuPy against ours on its arrays.
        base = f"{OURS} {name}" if f"{OURS} {name}" in contenders else ours
        if ratios := [row[name] / row[base] for row in times.values() if name in row]:
            means[name] = f"{geometric_mean(ratios):.2f}"
    return text_table(f"{title}, µs", [*rows, means])


def lead(row: Mapping[str, float], ours: str) -> float:
    """Over the best of the libraries. XNNPACK, which allocates no result, has its own column."""
    peers = [
        t
        for name, t in row.items()
        if not name.startswith((OURS, "XNNPACK")) and "floor" not in name
    ]
    return min(peers, default=nan) / row[ours]


def chart(path: Path, title: str, times: Times, ours: str) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure((8, 1.3 + 0.27 * len(times)), layout="constrained")
    axes = figure.add_subplot(
        xscale="log", title=title, xlabel="time as a multiple of unisoftmax's"
    )
    for name, marker in zip(("SciPy", "PyTorch", "JAX", "ONNX", "CuPy"), "osD^v", strict=True):
        points = [(row[name] / row[ours], i) for i, row in enumerate(times.values()) if name in row]
        if points:
            axes.plot(
                *zip(*points, strict=True), marker, label=name.replace("ONNX", "ONNX Runtime")
            )
    axes.axvline(1, color="black", label="unisoftmax")
    axes.set_yticks(range(len(times)), list(times))
    axes.set_xticks([1, 2, 5, 10, 20, 50], ["1x", "2x", "5x", "10x", "20x", "50x"])
    axes.invert_yaxis()
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right center", frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "unisoftmax"}):
        figure.savefig(path, metadata={"Date": None})
