"""What is imported or compiled on first use, in the middle of someone else's program."""

import importlib
import os
import threading
from typing import Any

FIRST_PROCESS = os.getpid()  # Any other that has this package is a fork.

# Held while importing or compiling, and across a fork, so that no child inherits either half done.
lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )


def module(name: str, package: str | None) -> Any:
    with lock:
        return importlib.import_module(name, package)
