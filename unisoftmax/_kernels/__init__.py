"""Kernels generated from the formulas. This layer sees addresses, strides and types only."""

from typing import NamedTuple

from .._graph.nodes import Graph
from .layout import Layout


class Kernel(NamedTuple):
    """What a compiler is asked for. A launch takes the graph's inputs, then its outputs."""

    graph: Graph
    results: tuple[str, ...]
    layout: Layout
    # For each argument of a launch: int, float, object for an array, or None to skip it.
    kinds: tuple[type | None, ...]


class Unavailable(Exception):
    """No kernel can be had here, and the portable path runs instead."""
