"""What a resolver makes of our requirements, from wheels alone, for other machines."""

import subprocess
import sys
from pathlib import Path

import pytest
from packaging.version import Version

PROJECT = Path(__file__).parents[2] / "pyproject.toml"


def resolved(platform, python="3.12", extras=()):
    command = [sys.executable, "-m", "uv", "pip", "compile", PROJECT, "--only-binary=:all:"]
    command += [f"--python-platform={platform}", f"--python-version={python}"]
    command += ["--no-header", "--no-annotate", *(f"--extra={name}" for name in extras)]
    pins = subprocess.check_output(command, text=True).split()
    return {name: Version(version) for name, version in (pin.split("==") for pin in pins)}


@pytest.mark.parametrize(
    ("platform", "python", "has_llvmlite"),
    [
        ("x86_64-manylinux_2_28", "3.14", True),
        ("aarch64-manylinux_2_28", "3.11", True),
        ("aarch64-apple-darwin", "3.14", True),
        ("x86_64-apple-darwin", "3.13", True),
        ("x86_64-apple-darwin", "3.14", False),
        ("x86_64-pc-windows-msvc", "3.14", True),
        ("aarch64-pc-windows-msvc", "3.12", True),
        ("aarch64-pc-windows-msvc", "3.11", False),
        ("i686-pc-windows-msvc", "3.12", False),
    ],
)
def test_llvmlite_is_asked_for_where_it_has_a_wheel(platform, python, has_llvmlite):
    assert ("llvmlite" in resolved(platform, python)) == has_llvmlite


@pytest.mark.parametrize("beside", [[], ["torch"]], ids=["alone", "beside PyTorch"])
@pytest.mark.parametrize(
    ("cuda", "nvrtc"), [(12, "nvidia-cuda-nvrtc-cu12"), (13, "nvidia-cuda-nvrtc")]
)
def test_cupy_comes_with_its_compiler_and_ours(cuda, nvrtc, beside):
    found = resolved("x86_64-manylinux_2_28", extras=[f"cupy-cuda{cuda}", *beside])
    assert found[nvrtc].major == cuda
    assert {f"cupy-cuda{cuda}x", "triton", "cuda-bindings", *beside} <= found.keys()


def test_every_extra_at_once():
    assert {"torch", "cupy-cuda12x", "jax"} <= resolved(
        "x86_64-manylinux_2_28", extras=["all"]
    ).keys()
