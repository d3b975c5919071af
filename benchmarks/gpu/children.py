"""Processes that record as they go, so that a crash or the deadline loses only what was to come."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

ROOT = Path(__file__).parents[2]
_RECORDS = "UNISOFTMAX_RECORDS"


class Ending(NamedTuple):
    status: int | None  # None if the time ran out.
    records: list[Any]
    output: str  # Its last lines.


def record(**fields: Any) -> None:
    """In the child."""
    with open(os.environ[_RECORDS], "a") as file:
        print(json.dumps(fields), file=file)


def run(command: Sequence[str], deadline: float) -> Ending:
    with TemporaryDirectory() as folder:
        records, output = Path(folder, "records"), Path(folder, "output")
        records.touch()
        # Left to itself, JAX takes three quarters of the device's memory.
        settings = {_RECORDS: str(records), "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
        with output.open("w") as file:
            child = subprocess.Popen(
                command,
                cwd=ROOT,
                env=os.environ | settings,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )
        try:
            status = child.wait(max(0, deadline - time.monotonic()))
        except subprocess.TimeoutExpired:
            status = None
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)  # With the compilers that it has started.
            child.wait()
        whole_lines = records.read_text().split("\n")[:-1]
        last = output.read_text(errors="replace")[-4000:]
        return Ending(status, [json.loads(line) for line in whole_lines], last)
