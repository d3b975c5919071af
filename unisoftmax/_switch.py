"""Whether generated kernels may run."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# The reason why fusion is off, or "".
switched_off = ContextVar(
    "switched_off", default="UNISOFTMAX_FUSE=0" if os.environ.get("UNISOFTMAX_FUSE") == "0" else ""
)


@contextmanager
def portable() -> Iterator[None]:
    """Run no generated kernels in this block: the formulas run on the array's own library.

    It holds for the current thread or task. To do the same for a whole process, set
    ``UNISOFTMAX_FUSE=0`` before importing unisoftmax.

    Examples
    --------
    >>> from unisoftmax import explain, portable, softmax
    >>> with portable():
    ...     explain(softmax, [1.0, 2.0]).fused
    False
    """
    token = switched_off.set("inside portable()")
    try:
        yield
    finally:
        switched_off.reset(token)
