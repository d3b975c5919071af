"""Run the device tests, compute-sanitizer and the benchmark, offline, and write one file."""

import argparse
import json
import sys
import time
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from conformance import backends

from . import timings, verdicts

_SHARE_FOR_TESTS = 0.45  # The benchmark comes after them, with the device to itself.
_SECONDS_TO_CLOSE = 15
_LIBRARIES = ("numpy", "torch", "jax", "cupy", "triton", "cuda-bindings", "nvidia-cuda-nvrtc")


def main() -> int:
    start = time.monotonic()
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("gpu-report.json"))
    parser.add_argument("--minutes", type=float, default=8, help="it ends by then; default: 8")
    parser.add_argument("--only", choices=["tests", "timings"], help="give these all the time")
    options = parser.parse_args()
    seconds = 60 * options.minutes - _SECONDS_TO_CLOSE

    found, absent = _devices()
    versions = {d.name: d.version for d in distributions() if d.name.lower().startswith(_LIBRARIES)}
    report: dict[str, Any] = {"versions": versions, "back ends": found, "not run": absent}

    def save(**parts: Any) -> None:
        report.update(parts, seconds=round(time.monotonic() - start))
        options.output.write_text(json.dumps(report, indent=1))

    save(tests=[], timings=[])  # A path that cannot be written fails now, not at the end.
    if found and options.only != "timings":
        share = 1 if options.only else _SHARE_FOR_TESTS
        save(tests=verdicts.run(verdicts.jobs_for(list(found)), start + share * seconds))
    if found and options.only != "tests":
        save(timings=timings.run(list(found), start + seconds))

    for name, reason in absent.items():
        print(f"not run: {name}: {reason}")
    verdicts.show(report["tests"])
    timings.show(report["timings"])
    print(f"Written to {options.output}, after {report['seconds']} s")
    outcomes = {part["verdict"] for part in (*report["tests"], *report["timings"])}
    if "failed" in outcomes or outcomes <= {"not run"}:
        return 1
    return 2 if "out of time" in outcomes else 0  # Those tests may have hung.


def _devices() -> tuple[dict[str, str], dict[str, str]]:
    """The back ends that have a GPU, with its name; and the others, with the reason."""
    found: dict[str, str] = {}
    absent: dict[str, str] = {}
    for name in "torch-cuda", "cupy":
        try:
            backends.load(name)
        except backends.Unavailable as reason:
            absent[name] = str(reason)
            continue
        if name == "cupy":
            properties = sys.modules["cupy"].cuda.runtime.getDeviceProperties(0)
            found[name] = properties["name"].decode()
        else:
            found[name] = sys.modules["torch"].cuda.get_device_name()
    return found, absent


if __name__ == "__main__":
    sys.exit(main())
