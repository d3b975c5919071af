"""What is imported or compiled on first use, in the middle of someone else's program."""

import importlib
import os
import sys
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


def imported(name: str) -> Any:
    """A module that the program has imported, or None. Another thread may be halfway through."""
    found = sys.modules.get(name)
    return None if getattr(getattr(found, "__spec__", None), "_initializing", False) else found


def is_dynamo_tracing() -> bool:
    # Dynamo is imported only when it is first used, so by then PyTorch itself is whole.
    return "torch._dynamo" in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling()
