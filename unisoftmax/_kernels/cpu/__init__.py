"""SIMD kernels for arrays in host memory, built with llvmlite, which loads on first use."""

from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from ... import _loading
from .. import Request, Unavailable, building

_FEW_SLICES = 1024
_SLICES_A_COMPILATION = 2**20  # At some 20 ns each.


def launcher(
    request: Request,
    team: Callable[[], tuple[int, int]],
    address_of: Callable[[Any], int] | None = None,
) -> tuple[Callable[..., None], str]:
    """`team` gives the threads allowed now, and GOMP_parallel's address or 0 for our own pool.

    Without `address_of`, arrays must offer the buffer protocol.
    """
    plan, entry = _planner(), building.once("entry", "llvmlite", lambda: _runtime("entry"))
    arguments = entry.argument_codes(request.passed_as, address_of)

    @cache
    def bound(threads: int, openmp: int) -> tuple[Callable[..., None], str]:
        chosen = plan.CpuPlan(request, threads)
        return entry.bind(*chosen.job(openmp), arguments), str(chosen)

    layout = request.layout
    if layout.slices <= _FEW_SLICES and (shared := plan.CpuPlan(request, 1)).defer_compiling():
        launch = entry.bind(*shared.job(0), arguments)
        return _until_worth_compiling(launch, lambda: bound(1, 0)[0], layout.slices), str(shared)
    if layout.slices * layout.axis.size < 2 * plan.ENTRIES_PER_THREAD:
        return bound(1, 0)
    return (lambda *operands: bound(*team())[0](*operands)), bound(*team())[1]


def _until_worth_compiling(
    launch: Callable[..., None], compiled: Callable[[], Callable[..., None]], slices: int
) -> Callable[..., None]:
    """Change kernels once the slower one has cost about as much as compiling the other would."""
    calls_left = _SLICES_A_COMPILATION // slices

    def run(*operands: Any) -> None:
        nonlocal launch, calls_left
        if not (calls_left := calls_left - 1):
            launch = compiled()
        launch(*operands)

    return run


def xla_job(request: Request, threads: int, key: int, nbytes: Sequence[int]) -> tuple[Any, str]:
    """Make a job known under `key`. Gives the handler that XLA is to call, and a description."""
    chosen = _planner().CpuPlan(request, threads)
    xla = building.once("xla", "llvmlite", lambda: _runtime("xla"))
    pairs = zip(request.passed_as, nbytes, strict=True)
    codes = [size if kind is object else xla.NUMBER for kind, size in pairs]
    job = chosen.job(0)
    with _loading.lock:
        xla.register(key, *job, codes)
    return xla.handler(), str(chosen)


def _planner() -> Any:
    """Only once the compiler has shown that it can work at all."""

    def load() -> Any:
        if find_spec("llvmlite") is None:
            raise Unavailable("llvmlite is not installed")
        import_module(".target", __package__).start()
        return import_module(".plan", __package__)

    return building.once("llvmlite", "llvmlite", load)


def _runtime(name: str) -> Any:
    """A way in to the kernels, compiled."""
    module = import_module(f".runtime.{name}", __package__)
    module.handler()
    return module
