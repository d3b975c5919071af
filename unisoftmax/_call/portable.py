"""The public switch."""

from collections.abc import Iterator
from contextlib import contextmanager

from .._backends.lookup import portable_scope
from .._switch import switch_off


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
    with switch_off(), portable_scope():
        yield
