"""Time several calls side by side."""

import statistics
import time
from collections.abc import Callable, Mapping

ROUNDS = 2
_BATCH_SECONDS = 0.02


def side_by_side(
    calls: Mapping[str, Callable[[], object]], finish: Callable[[], object] = lambda: None
) -> dict[str, float]:
    """Seconds a call: the median of warmed batches, taken in turns. `finish` waits for a device."""
    batches: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(ROUNDS):
        for name, call in calls.items():
            _wait_for_idle_threads()
            count = 1
            while (seconds := _batch(call, count, finish)) < _BATCH_SECONDS / 4:
                count *= 2
            count = max(1, round(count * _BATCH_SECONDS / 2 / seconds))
            batches[name] += [_batch(call, count, finish) / count for _ in range(3)]
    return {name: statistics.median(times) for name, times in batches.items()}


def _batch(call: Callable[[], object], count: int, finish: Callable[[], object]) -> float:
    finish()
    start = time.perf_counter()
    for _ in range(count):
        call()
    finish()
    return time.perf_counter() - start


def _wait_for_idle_threads() -> None:
    """The last library's workers keep spinning for a while, and would slow the next one."""
    for _ in range(500):
        used = time.process_time()
        time.sleep(0.005)
        if time.process_time() - used < 0.001:
            return
