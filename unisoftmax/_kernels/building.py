"""Run a compiler, and tell its failures from the caller's own exceptions.

It runs on a thread of its own. No signal handler runs there, and its stack is neither small nor
nearly used up. So what is raised there is the compiler's, and what is raised here the caller's.
"""

import inspect
import os
import sys
import threading
import warnings
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from .. import _loading
from . import Unavailable

T = TypeVar("T")

_STACK_BYTES = 16 * 2**20
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep

_built: dict[Hashable, Any] = {}
_failed: dict[Hashable, str] = {}


class _Builder(threading.Thread):
    def __init__(self, key: Hashable, build: Callable[[], Any]) -> None:
        super().__init__(name="unisoftmax compiler", daemon=False)
        self._key, self._build, self.done = key, build, threading.Event()
        self.error: Exception | None = None

    def run(self) -> None:
        try:
            with _loading.lock:
                if self._key not in _built and self._key not in _failed:
                    _built[self._key] = self._build()
        except Exception as error:
            self.error = error
        finally:
            self.done.set()

    def wait(self) -> None:
        if self._is_started():
            self.done.wait()
            self.join()
        else:
            self.run()

    def _is_started(self) -> bool:
        if sys.is_finalizing() or isinstance(threading.current_thread(), _Builder):
            return False
        with _loading.lock:  # The size holds for the whole process.
            before = threading.stack_size(_STACK_BYTES)
            try:
                self.start()
            except RuntimeError as error:
                if isinstance(error, RecursionError):
                    raise
                return False  # At exit, or at the limit on threads.
            finally:
                threading.stack_size(before)
        return True


def once(key: Hashable, what: str, build: Callable[[], T]) -> T:
    """What `build` gave the first time. If it fails, that warns once and stays `Unavailable`."""
    if key not in _built and key not in _failed:
        builder = _Builder(key, build)
        builder.wait()
        if isinstance(error := builder.error, MemoryError):
            raise error  # It may pass.
        if error is not None:
            is_expected = isinstance(error, Unavailable)
            _failed[key] = str(error) if is_expected else f"{what} failed: {error!r}"
            if not is_expected:
                message = f"unisoftmax is using its slower portable path: {_failed[key]}"
                warnings.warn(message, RuntimeWarning, stacklevel=_callers_level())
    if key in _failed:
        raise Unavailable(_failed[key])
    result: T = _built[key]
    return result


def is_built(key: Hashable) -> bool:
    return key in _built


def _callers_level() -> int:
    frame, level = inspect.currentframe(), 0
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    return level
