"""Ways to start from nothing."""

import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import unisoftmax
from unisoftmax._backends.numpy import NUMPY
from unisoftmax._call import dispatch
from unisoftmax._kernels import building

ROOT = Path(__file__).parent.parent


def forget_calls():
    for remembered in (dispatch._seen, NUMPY._runners, building._failed):
        remembered.clear()


def run_python(program, *options, returncode=0, **environment):
    """Run a program in a new interpreter, with warnings as errors, and give what it printed."""
    done = subprocess.run(
        [sys.executable, "-W", "error", *options, "-c", textwrap.dedent(program)],
        env={**os.environ, "PYTHONPATH": str(ROOT), **environment},
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert done.returncode == returncode, done.stdout + done.stderr
    return done.stdout.strip()


def threads_after_compiling(*explained):
    """How many threads the process has once a call's kernel is there, and its compiler has left."""
    before = len(os.listdir("/proc/self/task"))
    unisoftmax.explain(*explained)
    while len(os.listdir("/proc/self/task")) > before:
        time.sleep(0.001)
    return before
