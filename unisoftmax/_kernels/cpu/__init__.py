"""SIMD kernels for arrays in host memory, built with llvmlite, which loads on first use."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from .. import Request, Unavailable, building


def launcher(
    request: Request,
    team: Callable[[], tuple[int, int]],
    address_of: Callable[[Any], int] | None = None,
) -> tuple[Callable[..., None], str]:
    """`team` gives the threads allowed now, and GOMP_parallel's address or 0 for our own pool.

    Without `address_of`, arrays must offer the buffer protocol.
    """
    plan = building.once("llvmlite", "llvmlite", _loaded)
    arguments = plan.entry.argument_codes(request.passed_as, address_of)

    @cache
    def bound(threads: int, openmp: int) -> tuple[Callable[..., None], str]:
        chosen = plan.CpuPlan(request, threads)
        return plan.entry.bind(*chosen.job(openmp), arguments), str(chosen)

    if request.layout.slices * request.layout.axis.size < 2 * plan.ENTRIES_PER_THREAD:
        return bound(1, 0)
    return (lambda *operands: bound(*team())[0](*operands)), bound(*team())[1]


def _loaded() -> Any:
    """The planner, once the compiler has shown that it can work at all."""
    if find_spec("llvmlite") is None:
        raise Unavailable("llvmlite is not installed")
    plan = import_module(".plan", __package__)
    plan.entry.method()
    return plan
