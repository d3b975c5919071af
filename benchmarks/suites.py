"""What is timed against what."""

from collections.abc import Sequence
from typing import NamedTuple

from . import cases
from .cases import Case
from .workloads import WORKLOADS

CPU = ("ours NumPy", "ours PyTorch", "SciPy", "PyTorch", "JAX", "ONNX", "XNNPACK", "floor")
GPU = (
    "ours PyTorch",
    "ours CuPy",
    "PyTorch",
    "compiled",
    "JAX",
    "CuPy",
    "torch floor",
    "cupy floor",
)


class Table(NamedTuple):
    workload: str
    dtype: str
    cases: Sequence[Case]
    contenders: Sequence[str]  # The first is held against the peers.
    device: str = "cpu"


def tables(seed: int) -> dict[str, list[Table]]:
    grid = [*cases.GRID, *cases.fresh(seed)]
    forward, others = (
        ["softmax", "log_softmax"],
        [name for name in list(WORKLOADS)[2:] if "_with_" not in name],
    )
    on_jax = ("ours JAX", "ours JAX formula", "JAX")
    return {
        "headline": [Table(name, "float32", grid, CPU) for name in forward],
        "functions": [Table(name, "float32", grid, CPU) for name in others],
        "types": [Table("softmax", t, grid, CPU) for t in ("float64", "float16", "bfloat16")],
        "layouts": [
            Table(name, "float32", cases.LAYOUTS, CPU) for name in ("softmax", "softmax_backward")
        ],
        "reuse": [
            Table(name, "float32", cases.GRID[5:6], ("ours with out", *CPU)) for name in forward
        ],
        "tiny": [
            Table(name, "float32", cases.TINY, (*CPU, "ours JAX")) for name in (*forward, *others)
        ],
        "portable": [Table(name, "float32", grid, ("ours portable", "SciPy")) for name in forward],
        "jax": [
            Table(name, "float32", grid, on_jax)
            for name in (*forward, "softmax_with_gradient", "cross_entropy")
        ],
        "compiled": [
            Table(name, "float32", [*cases.SMALL, *cases.GRID], ("ours compiled", "compiled"))
            for name in ("softmax", "cross_entropy")
        ],
    }


def gpu_tables() -> list[Table]:
    """Those with targets come first, in case the time runs out."""
    two = [cases.GPU_GRID[4], cases.GPU_GRID[9]]
    jobs = [
        ("softmax", "float32", [*cases.TINY, *cases.GPU_GRID]),
        ("masked", "bfloat16", [Case((8, 32, 2048, 2048))]),
        ("cross_entropy", "bfloat16", [Case((4096, 128256))]),
        ("softmax", "bfloat16", cases.GPU_GRID),
        *((name, "float32", two) for name in list(WORKLOADS)[1:]),
        *(("softmax", dtype, two) for dtype in ("float16", "float64")),
    ]
    return [Table(name, dtype, shapes, GPU, "cuda") for name, dtype, shapes in jobs]
