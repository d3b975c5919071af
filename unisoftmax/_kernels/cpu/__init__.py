"""SIMD kernels for arrays in host memory, built with llvmlite, which loads on first use."""

from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from typing import Any

from .. import Kernel, Unavailable


def launcher(
    kernel: Kernel,
    team: Callable[[], tuple[int, int]],
    address_of: Callable[[Any], int] | None = None,
) -> tuple[Callable[..., None], str]:
    """`team` gives the threads allowed now, and GOMP_parallel's address or 0 for our own pool.

    Without `address_of`, arrays must offer the buffer protocol.
    """
    if find_spec("llvmlite") is None:
        raise Unavailable("llvmlite is not installed")
    from . import plan
    from .runtime import entry

    graph, results, layout, kinds = kernel
    arguments = entry.argument_codes(kinds, address_of)

    @cache
    def bound(threads: int, openmp: int) -> tuple[Callable[..., None], str]:
        chosen = plan.Plan(graph, results, layout, threads)
        return chosen.bind(arguments, openmp), str(chosen)

    if layout.slices * layout.axis.size < 2 * plan.ENTRIES_PER_THREAD:
        return bound(1, 0)
    return (lambda *operands: bound(*team())[0](*operands)), bound(*team())[1]
