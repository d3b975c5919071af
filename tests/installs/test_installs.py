"""Install as users do, into new environments, and run outside the checkout."""

import subprocess
import sys

import pytest

from tests.fresh import ROOT

MAIN_JOB = """
import numpy as np, unisoftmax as us
from importlib.resources import files
assert "site-packages" in us.__file__ and files(us).joinpath("py.typed").is_file()
y = us.softmax(np.log([1.0, 3.0]))
print(y.round(12), us.softmax_backward([1, 0], y).round(12), us.explain(us.softmax, y).fused)
"""
PRINTED = "[0.25 0.75] [ 0.1875 -0.1875]"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run(
        [
            sys.executable,
            "-m",
            "pip",
            "wheel",
            "-q",
            "--no-deps",
            "-w",
            folder,
            f"git+{ROOT.as_uri()}",
        ],
        check=True,
    )
    return next(folder.glob("*.whl"))


@pytest.fixture
def run(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path], check=True)

    def run(command, *arguments):
        return subprocess.check_output(
            [tmp_path / "bin" / command, *arguments], cwd=tmp_path, text=True
        ).strip()

    return run


@pytest.mark.parametrize("source", ["wheel", "git URL"])
def test_the_main_job_and_the_harness(source, wheel, run):
    run("pip", "install", wheel if source == "wheel" else f"git+{ROOT.as_uri()}")
    run("pip", "install", "unisoftmax[conformance]")  # The extra of what is now installed.
    assert run("python", "-W", "error", "-c", MAIN_JOB) == f"{PRINTED} True"
    assert "passed" in run("unisoftmax-conformance", "--backend", "numpy")


def test_without_llvmlite(wheel, run):
    run("pip", "install", wheel)
    run("pip", "uninstall", "--yes", "llvmlite")
    assert run("python", "-W", "error", "-c", MAIN_JOB) == f"{PRINTED} False"


def test_beside_numba_whichever_compiles_first(wheel, run):
    run("pip", "install", wheel, "numba")
    numba = "import numba, numpy; assert numba.njit(lambda x: x.sum())(numpy.ones(9)) == 9\n"
    for program in (numba + MAIN_JOB, MAIN_JOB + numba):
        assert run("python", "-c", program) == f"{PRINTED} True"
