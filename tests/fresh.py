"""Ways to start from nothing."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

from unisoftmax import _dispatch
from unisoftmax._backends import NUMPY, fusing

ROOT = Path(__file__).parent.parent


def forget_calls():
    for remembered in (_dispatch._seen, NUMPY._runners, fusing._broken_compilers):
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
