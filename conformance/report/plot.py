"""softmax's error against slice length, as inline SVG."""

from __future__ import annotations

import math
from collections.abc import Mapping
from html import escape
from itertools import product

from ..trials.record import Record

_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#8c6d31", "#7b5cd6")

_DIRECTIONS = ("rows", "columns")
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 504, 34, 274
_LOWEST, _HIGHEST = -2, 2  # Decades of error over bound. Points outside are drawn at the edge.
_EDGES = {_LOWEST: "≤ ", _HIGHEST: "≥ "}
_LONGEST = 6.2  # Decades of length.


def colour(column: int) -> str:
    return _COLOURS[column % len(_COLOURS)]


def error_plot(columns: Mapping[str, list[Record]], dtype: str) -> str:
    """For each back end, a line for rows and one for columns: the worst error in each octave."""
    parts = [f'<text x="{_LEFT}" y="18" class="title">{dtype}</text>']
    for decade in range(int(_LONGEST) + 1):
        x, power = _x(10**decade), f'<tspan dy="-5" font-size="9">{decade}</tspan>'
        parts.append(f'<path class="grid" d="M{x} {_TOP}V{_BOTTOM}"/>')
        parts.append(f'<text x="{x}" y="{_BOTTOM + 18}" text-anchor="middle">10{power}</text>')
    for decade in range(_LOWEST, _HIGHEST + 1):
        y, tick = _y(10.0**decade), _EDGES.get(decade, "") + f"{10**decade:g}"
        parts.append(f'<path class="{"grid" if decade else "bound"}" d="M{_LEFT} {y}H{_RIGHT}"/>')
        parts.append(f'<text x="{_LEFT - 6}" y="{y + 4}" text-anchor="end">{tick}</text>')
    middle = (_LEFT + _RIGHT) / 2
    parts += [
        f'<text x="{_RIGHT}" y="{_y(1) - 5}" text-anchor="end">the bound</text>',
        f'<text x="{middle}" y="{_BOTTOM + 38}" text-anchor="middle">slice length</text>',
        '<text transform="translate(12 154) rotate(-90)" text-anchor="middle">error / bound</text>',
    ]
    for (number, (name, records)), along in product(enumerate(columns.items()), _DIRECTIONS):
        points = _worst_by_octave(records, dtype, along)
        line = " ".join(f"{_x(length)},{_y(ratio)}" for ratio, length in points)
        radius = 2 + (len(columns) - 1 - number) / 2  # Shrinking, so that equal points all show.
        parts.append(f'<g class="{along}" color="{colour(number)}"><polyline points="{line}"/>')
        parts += [
            f'<circle cx="{_x(length)}" cy="{_y(ratio)}" r="{radius}">'
            f"<title>{escape(name)}, {along}: {ratio:.3g} at length {length}</title></circle>"
            for ratio, length in points
        ]
        parts.append("</g>")
    described = f"{dtype} error against slice length"
    return f'<svg viewBox="0 0 520 320" role="img" aria-label="{described}">{"".join(parts)}</svg>'


def _worst_by_octave(records: list[Record], dtype: str, along: str) -> list[tuple[float, int]]:
    octaves: dict[int, list[tuple[float, int]]] = {}
    for record in records:
        for point in record.measurements if record.check.startswith("accuracy.") else ():
            # An exact result says nothing.
            if (point.dtype, point.along) == (dtype, along) and point.ratio > 1e-4:
                octaves.setdefault(point.length.bit_length(), []).append(
                    (point.ratio, point.length)
                )
    return [max(octaves[octave]) for octave in sorted(octaves)]


def _x(length: int) -> float:
    return round(_LEFT + (_RIGHT - _LEFT) * math.log10(length) / _LONGEST, 1)


def _y(ratio: float) -> float:
    decade = math.log10(min(max(ratio, 10.0**_LOWEST), 10.0**_HIGHEST))
    return round(_BOTTOM - (_BOTTOM - _TOP) * (decade - _LOWEST) / (_HIGHEST - _LOWEST), 1)
