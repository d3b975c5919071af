"""`nox` runs the default sessions, and `nox --list` shows the optional ones too."""

import os
from pathlib import Path

import nox

nox.needs_version = ">=2026.12.24"
nox.options.allow_parallel = True

PROJECT = nox.project.load_toml("pyproject.toml")
EVERY_BACKEND = "tests/backends"


def install(session: nox.Session, *groups: str) -> None:
    needs = nox.project.dependency_groups(PROJECT, *groups)
    session.install("--no-compile", "--quiet", *PROJECT["project"]["dependencies"], *needs)
    # What is imported is then compiled once, and not in each process that a test starts.
    session.env["PYTHONDONTWRITEBYTECODE"] = None


def pytest(session: nox.Session, *arguments: str) -> None:
    session.run("pytest", "-q", "-rfE", "-p", "no:cacheprovider", *arguments, *session.posargs)


def test_backend(session: nox.Session, name: str) -> None:
    own = [] if name == "strict" else [f"tests/{name}"]
    pytest(session, f"--backend={name}", EVERY_BACKEND, *own)


def test_triton(session: nox.Session, *options: str) -> None:
    pytest(session, "--backend=numpy", "tests/triton_interpreter", *options)
    pytest(session, "--backend=numpy", "tests/triton_offline")


@nox.session
@nox.parametrize("backend", ["torch", "numpy", "jax", "tensorflow", "dask", "strict"])
def backend(session: nox.Session, backend: str) -> None:
    """One back end, in an environment that holds no other."""
    install(session, "test", *([] if backend == "numpy" else [backend]))
    test_backend(session, backend)


@nox.session
def together(session: nox.Session) -> None:
    """That all CPU back ends agree; the harness's own tests; and the manual's snippets."""
    install(session, "test", "scipy", "strict", "torch", "jax", "dask", "tensorflow", "containers")
    names = ["numpy", "strict", "torch", "jax", "dask", "tensorflow"]
    # Every other check needs one back end, and has run in its own session.
    backends = [f"--backend={name}" for name in names]
    session.run("python", "-m", "conformance", "--check=agreement.*", *backends)
    pytest(session, "--backend=numpy", "tests/harness", "tests/docs", "tests/benchmarks")


@nox.session
def interop(session: nox.Session) -> None:
    """pandas, xarray, polars and Arrow; export to ONNX Runtime and TFLite."""
    install(session, "test", "containers", "export")
    pytest(session, "--backend=numpy", "tests/containers", "tests/export")


@nox.session
def triton(session: nox.Session) -> None:
    """The GPU's kernels without a GPU: interpreted, and compiled for sm_75 to sm_120."""
    install(session, "test", "triton")
    test_triton(session)


@nox.session
def lint(session: nox.Session) -> None:
    """ruff on all code, and mypy on the source, and it and pyright on a typed user's program."""
    install(session, "lint")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    session.run("mypy", "unisoftmax/_api.py")  # Its stub hides it from the run above.
    session.run("mypy", "tests/typed_usage.py")
    session.run("pyright", "tests/typed_usage.py")


@nox.session(default=False, allow_parallel=False)
def gpu(session: nox.Session) -> None:
    """Tests, compute-sanitizer and timings on a real GPU, with CUDA 13. It fails without one."""
    install(session, "test", "gpu")
    session.run("python", "-m", "benchmarks.gpu", *session.posargs)


@nox.session(default=False)
def stress(session: nox.Session) -> None:
    """100,000 random calls on guarded memory, and arrays past 2^31 entries. Needs 12 GB."""
    install(session, "test")
    session.env["PYTHONMALLOC"] = "debug"  # Guards the kernels' scratch memory too.
    pytest(session, "--backend=numpy", "--cases=25000", "tests/numpy/test_stress.py", "tests/huge")


@nox.session(default=False, python=["3.11", "3.12", "3.13", "3.14"])
def installs(session: nox.Session) -> None:
    """The wheel and a git URL outside the checkout, beside Numba, and without llvmlite."""
    install(session, "test", "uv")
    pytest(session, "--backend=numpy", "tests/installs", "tests/numpy/test_processes.py")


@nox.session(default=False, python="3.11")
@nox.parametrize("backend", ["numpy", "torch", "jax", "dask", "tensorflow", "cuda"])
def oldest(session: nox.Session, backend: str) -> None:
    """The oldest declared version of each dependency."""
    project = PROJECT["project"]
    extras = project["optional-dependencies"]
    declared = [*project["dependencies"], *extras["conformance"], *extras.get(backend, [])]
    pins = [requirement.replace(">=", "==") for requirement in declared]
    needs = nox.project.dependency_groups(PROJECT, "test", *(["dask"] if backend == "dask" else []))
    session.install("--no-compile", "--quiet", *pins, *needs)
    if backend == "cuda":
        # The oldest CuPy calls the CUDA runtime directly, so it cannot be put on host memory.
        test_triton(session, "--ignore=tests/triton_interpreter/test_cupy.py")
    else:
        test_backend(session, backend)


def conda(session: nox.Session, platform: str, *packages: str) -> Path:
    prefix = Path(session.create_tmp(), "python").resolve()
    options = ["--yes", "--quiet", "--override-channels", "--channel=conda-forge"]
    session.run(
        "micromamba", "create", *options, f"--prefix={prefix}", f"--platform={platform}", *packages,
        external=True,
    )  # fmt: skip
    return prefix


def wheels(session: nox.Session, *interpreter: str) -> Path:
    """A folder with the harness's needs, for another interpreter than this one."""
    site = Path(session.create_tmp(), "site").resolve()
    install(session, "uv")
    needs = ["--requirements=pyproject.toml", "--extra=conformance", "ml_dtypes", "threadpoolctl"]
    session.run(
        "uv",
        "pip",
        "install",
        "-q",
        "--only-binary=:all:",
        f"--target={site}",
        *interpreter,
        *needs,
    )
    return site


def harness(session: nox.Session, *python: str | Path, **environment: str) -> None:
    """At the level `core`, or at that named after `--`."""
    command = [*python, "-m", "tests.on_this_platform", *(session.posargs or ["core"])]
    # Through a pipe, since Wine cannot write to every kind of output.
    print(session.run(*command, env=environment, external=True, silent=True))


@nox.session(default=False, tags=["platforms"])
def aarch64(session: nox.Session) -> None:
    """The harness on ARM Linux. Needs micromamba and qemu-user-static."""
    prefix = conda(session, "linux-aarch64", "python=3.12", "sysroot_linux-aarch64=2.28")
    site = wheels(session, "--python-version=3.12", "--python-platform=aarch64-manylinux_2_28")
    sysroot = prefix / "aarch64-conda-linux-gnu/sysroot"
    qemu = ["qemu-aarch64-static", "-cpu", "neoverse-n1", "-L", str(sysroot)]
    harness(session, *qemu, prefix / "bin/python3.12", PYTHONPATH=str(site))


@nox.session(default=False, tags=["platforms"])
def windows(session: nox.Session) -> None:
    """The harness on Windows. Needs micromamba and Wine."""
    prefix = conda(session, "win-64", "python=3.12")
    (prefix / "DLLs/_wmi.pyd").unlink()  # With it, Wine 8 aborts in platform.machine().
    site = wheels(session, "--python-version=3.12", "--python-platform=x86_64-pc-windows-msvc")
    harness(
        session,
        "wine",
        prefix / "python.exe",
        PYTHONPATH=f"Z:{site}",
        WINEPREFIX=str(prefix.with_name("wine")),
        WINEDLLOVERRIDES="ucrtbase=n,b;winedbg.exe=d",
    )


@nox.session(default=False, tags=["platforms"])
@nox.parametrize("processor", ["Nehalem", "SandyBridge"])
def old_x86(session: nox.Session, processor: str) -> None:
    """The harness without AVX, and with AVX but no FMA. Needs qemu-user-static."""
    install(session, "test")
    qemu = ["qemu-x86_64-static", "-cpu", processor]
    # Left to choose for Nehalem, NumPy's OpenBLAS meets an illegal instruction on import.
    harness(session, *qemu, Path(session.bin, "python"), OPENBLAS_CORETYPE="Prescott")


@nox.session(default=False, tags=["platforms"])
def free_threaded(session: nox.Session) -> None:
    """The harness on Python without the GIL. Needs micromamba."""
    python = conda(session, "linux-64", "python=3.14", "python-freethreading") / "bin/python"
    harness(session, python, PYTHONPATH=str(wheels(session, f"--python={python}")), PYTHON_GIL="0")


@nox.session(default=False)
def swapped(session: nox.Session) -> None:
    """SciPy's and scikit-learn's own tests, with our functions in the place of theirs."""
    install(session, "test", "swapped")
    theirs = [
        "scipy.special.tests.test_logsumexp",
        "sklearn.mixture",
        "sklearn.tests.test_naive_bayes",
    ]
    for module in theirs:  # Each package's settings for pytest must be the only ones.
        options = ["-c", os.devnull, "-p", "tests.swapped_in", "-p", "no:cacheprovider"]
        session.run("python", "-m", "pytest", "-q", *options, "--pyargs", module)


@nox.session(default=False)
def model(session: nox.Session) -> None:
    """distilgpt2's logits on each back end, and its training step on our functions."""
    install(session, "test", "model")
    session.install("--no-deps", ".")
    session.run("python", "examples/language_model.py")


@nox.session(default=False, allow_parallel=False)
def benchmarks(session: nox.Session) -> None:
    """Ours beside the peers. Arguments after `--` go to `python -m benchmarks`."""
    install(session, "test", "benchmarks")
    session.run("python", "-m", "benchmarks", *session.posargs)
