"""How many threads a kernel may use on NumPy arrays: no more than any limit on the process."""

import ctypes
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from math import ceil, inf
from pathlib import Path
from typing import Any

_GROUPS, _GROUP_FOLDER = "/proc/self/cgroup", "/sys/fs/cgroup"


def usable() -> int:
    has_affinity = hasattr(os, "sched_getaffinity")
    limits = [len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1, _quota()]
    # joblib and Dask set this in their workers, so as not to oversubscribe.
    asked = (_getenv()(b"OMP_NUM_THREADS") or b"").partition(b",")[0].strip()
    limits.append(int(asked) or inf if asked.isdigit() else inf)
    # threadpoolctl cannot find our pool, so we follow those that it does limit.
    if controller := getattr(sys.modules.get("threadpoolctl"), "ThreadpoolController", None):
        limits += [pool.get_num_threads() or inf for pool in _other_pools(controller)]
    return int(min(limits))


@cache
def _getenv() -> Callable[[bytes], bytes | None]:
    """The C library's, since os.environ takes two microseconds to say that a name is missing."""
    try:
        library = ctypes.CDLL("ucrtbase" if os.name == "nt" else None)
        return ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.c_char_p)(("getenv", library))
    except (OSError, AttributeError):
        return lambda name: os.environ.get(name.decode(), "").encode()


@cache
def _other_pools(controller: Any) -> list[Any]:
    return list(controller().lib_controllers)


@cache
def _quota() -> float:
    """The cores' worth of time that a container may use. A parent group's quota binds too."""
    cores = inf
    with suppress(OSError):
        for line in Path(_GROUPS).read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                group = Path(path.lstrip("/"))
                folders = [
                    Path(_GROUP_FOLDER, controllers, each) for each in (group, *group.parents)
                ]
                cores = min(cores, *map(_quota_in, folders))
    return cores


def _quota_in(folder: Path) -> float:
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # cgroup v2, then v1.
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join((folder / n).read_text() for n in names).split())
            return ceil(quota / period) if quota > 0 else inf
    return inf
