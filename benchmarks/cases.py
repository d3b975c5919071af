"""The shapes that are timed."""

from typing import NamedTuple

import numpy as np


class Case(NamedTuple):
    shape: tuple[int, ...]
    axis: int = -1
    order: tuple[int, ...] | None = None  # The axes in memory, slowest first, if not as in C.

    def __str__(self) -> str:
        axis = "" if self.axis == -1 else f", axis {self.axis}"
        layout = (
            "" if not self.order else ", channels-last" if self.order[0] == 0 else ", transposed"
        )
        return f"{self.shape}{axis}{layout}"


GRID = [
    Case((43264, 2)),
    Case((65536, 10)),
    Case((16384, 64)),
    Case((256, 1000)),
    Case((12, 512, 512)),
    Case((4096, 4096)),
    Case((1, 50257)),
    Case((64, 128256)),
    Case((4, 21, 256, 256), 1),
    Case((2048, 2048), 0),
]
LAYOUTS = [
    Case((1000, 3000), -1, (1, 0)),
    Case((4, 21, 256, 256), 1, (0, 2, 3, 1)),
    Case((1, 2**24)),
]
TINY = [Case((4, 10))]
SMALL = [*TINY, Case((32, 100)), Case((16, 1000)), Case((128, 256))]

GPU_GRID = [
    *(
        Case((2**27 // n, n))
        for n in (2, 10, 128, 1000, 4096, 4097, 16384, 32768, 50257, 128256, 262144)
    ),
    Case((32, 128256)),
    Case((2, 2**24)),
    Case((24, 21, 512, 512), 1),
    Case((16384, 8192), 0),
]


def fresh(seed: int) -> list[Case]:
    """Shapes that nothing was tuned to: short, middling and long rows, and columns."""
    rng = np.random.default_rng(seed)

    def between(low: float, high: float) -> int:
        return int(np.exp(rng.uniform(np.log(low), np.log(high))))

    lengths = [between(3, 40), between(40, 3000), between(3000, 200_000)]
    rows = [Case((max(1, between(2e5, 8e6) // length), length)) for length in lengths]
    return [*rows, Case((between(2, 8), between(3, 200), between(500, 10_000)), 1)]
