"""What the driver says of a device decides which kernel it gets, if any."""

import numpy as np
import pytest

import unisoftmax as us
from conformance import oracle
from unisoftmax._kernels.gpu import Hardware, compiler, driver

X = np.random.default_rng(0).normal(size=(500, 40)).astype("float32")


@pytest.fixture
def compiles_to(monkeypatch):
    """Gives the kernels, in the order that they are compiled, these shared and spilled bytes."""

    def set_needs(*needs):
        left = iter(needs)
        monkeypatch.setattr(
            compiler,
            "compiled",
            lambda text, aligned, _: compiler.Binary("", (text, aligned), *next(left)),
        )

    return set_needs


def path_of_a_checked_call(x=X):
    oracle.softmax(x, 0).check(us.softmax(x, 0))
    return us.explain(us.softmax, x, 0).reason


def test_a_t4_gets_kernels(mock_driver):
    mock_driver.capability, mock_driver.shared_bytes, mock_driver.version = (7, 5), 2**16, 12040
    assert path_of_a_checked_call() == "Triton kernel for columns"
    assert driver.gpu(0).hardware == Hardware(75, mock_driver.l2_bytes, 2**16, 12)


def test_an_older_gpu_runs_the_formula(mock_driver):
    mock_driver.capability = 7, 0
    assert path_of_a_checked_call() == "kernels need compute capability 7.5, and this GPU has 7.0"


@pytest.mark.parametrize("too_much", [(2**20, 0), (0, 500)], ids=["shared memory", "spills"])
def test_a_kernel_that_does_not_fit_gets_smaller_tiles(too_much, compiles_to):
    compiles_to(too_much, too_much, (0, 0))
    assert path_of_a_checked_call() == "Triton kernel for columns in 2 tiles, lagged"


def test_where_all_spill_the_least_is_taken(compiles_to):
    compiles_to((0, 900), (0, 800), (0, 200), (0, 300))
    assert path_of_a_checked_call() == "Triton kernel for columns in 2 tiles, lagged"


def test_where_none_fits_the_formula_runs(compiles_to):
    compiles_to(*[(2**20, 0)] * 4)
    assert path_of_a_checked_call() == "no kernel fits the shared memory of this GPU"


def test_an_unaligned_kernel_that_does_not_fit_is_not_launched(compiles_to, mock_driver):
    compiles_to((0, 0), (2**20, 0))
    path_of_a_checked_call(X.ravel()[1:-39].reshape(-1, 40))
    assert not mock_driver.launches
