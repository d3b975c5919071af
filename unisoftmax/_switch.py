"""Whether generated kernels may run."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import current_thread

_FOR_PROCESS = "UNISOFTMAX_FUSE=0" if os.environ.get("UNISOFTMAX_FUSE") == "0" else ""


class _PortableBlock:
    def __init__(self) -> None:
        self.thread, self.is_open = current_thread(), True


_block: ContextVar[_PortableBlock | None] = ContextVar("portable", default=None)


def switched_off() -> str:
    """The reason why fusion is off, or ""."""
    block = _block.get()
    # A thread may inherit its starter's context, and as a pool's worker outlive the block.
    if block is not None and (block.is_open or block.thread is current_thread()):
        return "inside portable()"
    return _FOR_PROCESS


@contextmanager
def switch_off() -> Iterator[None]:
    token = _block.set(block := _PortableBlock())
    try:
        yield
    finally:
        block.is_open = False
        _block.reset(token)
