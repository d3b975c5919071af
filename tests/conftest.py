"""Folders whose library is missing are reported as not run. Named outright, they fail."""

import os
from importlib.util import find_spec

import pytest
from hypothesis import HealthCheck, Phase, settings

from conformance import backends

settings.register_profile(
    "seeded",
    phases=[Phase.explicit, Phase.generate],  # Shrinking would compile a kernel for every try.
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

_NEEDS = {
    "docs": ["torch", "jax", "dask", "tensorflow", "scipy", "pandas", "xarray"],
    "benchmarks": ["scipy"],
    "torch": ["torch"],
    "jax": ["jax"],
    "dask": ["dask", "distributed"],
    "tensorflow": ["tensorflow"],
    "containers": ["pandas", "xarray", "polars", "pyarrow", "dask"],
    "export/test_onnx.py": ["torch", "onnxscript", "onnxruntime"],
    "export/test_tflite.py": ["tensorflow", "ai_edge_litert"],
    "triton_offline": ["triton", "cuda"],
    "harness/test_peers.py": ["torch", "jax"],
    "harness/test_own_subjects.py": ["scipy"],
    "harness/test_scipy.py": ["scipy"],
    "harness/test_keras.py": ["tensorflow", "keras"],
}
_NOT_RUN = {
    path: f"{', '.join(missing)} not installed"
    for path, modules in _NEEDS.items()
    if (missing := [module for module in modules if not find_spec(module)])
}
_NOT_RUN["triton_interpreter"] = "it changes how Triton runs, so name it and run it alone"
_NOT_RUN["installs"] = "it builds environments, so name it"
_NOT_RUN["huge"] = "it needs 12 GB of memory, so name it"
collect_ignore = list(_NOT_RUN)


def pytest_addoption(parser):
    parser.addoption("--backend", action="append", help="default: every back end that can run")
    parser.addoption("--cases", type=int, help="how many random calls each stress test makes")


def pytest_configure(config):
    config.backends = config.getoption("backend") or []
    for name in () if config.backends else backends.NAMES:
        try:
            config.backends.append(backends.load(name).name)
        except backends.Unavailable as reason:
            _NOT_RUN[f"back end {name}"] = str(reason)


def pytest_generate_tests(metafunc):
    if "backend" in metafunc.fixturenames:
        metafunc.parametrize("backend", metafunc.config.backends, indirect=True)


def pytest_terminal_summary(terminalreporter, config):
    if all(os.path.basename(arg.rstrip("/")) == "tests" for arg in config.args):
        for what, reason in _NOT_RUN.items():
            terminalreporter.line(f"not run: {what}: {reason}")


@pytest.fixture
def backend(request):
    loaded = backends.load(request.param)
    with loaded.scope():
        yield loaded


@pytest.fixture
def fuse_at_any_size(monkeypatch):
    monkeypatch.setattr("unisoftmax._call.fuse.ENTRIES_A_STEP", 0)
