"""Which path runs, what it costs in memory and kernels, and what happens when it cannot."""

import shutil
import tracemalloc
import weakref
from functools import partial

import numpy as np
import pytest

import unisoftmax as us
from conformance import oracle
from conformance.checks._inputs import call_for
from tests.definitions import CASES, Example
from tests.fresh import ROOT, forget_calls, run_python
from unisoftmax._backends.numpy import NUMPY
from unisoftmax._call.public import function_of
from unisoftmax._functions.definition import define
from unisoftmax._functions.roles import Full, Values
from unisoftmax._kernels import building
from unisoftmax._kernels.cpu import plan, target
from unisoftmax._kernels.cpu.runtime import entry

LAYOUTS = {
    "short rows": ((5000, 10), 1),
    "rows": ((37, 1000), 1),
    "rows in 8 tiles": ((1, 200_000), 1),
    "short columns": ((3, 2, 500), 1),
    "columns": ((3, 21, 500), 1),
    "columns in 2 tiles": ((10_000, 20), 0),
}


@pytest.mark.parametrize("case", LAYOUTS)
def test_each_layout_takes_its_case(case):
    shape, axis = LAYOUTS[case]
    path = us.explain(us.softmax, np.zeros(shape, "float32"), axis)
    assert str(path).startswith(f"softmax on NumPy: fused (llvmlite kernel for {case},")


@pytest.mark.parametrize("case", LAYOUTS)
@pytest.mark.parametrize("name", CASES)
def test_functions_from_outside_the_package_run_fused(name, case, monkeypatch):
    monkeypatch.setattr(NUMPY.evaluator, "run", lambda *_: pytest.fail("it ran portable"))
    example = Example(name, *LAYOUTS[case])
    example.check(example(*example.operands))


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [((400_000, 10), 1), ((4000, 1000), 1), ((32, 128_256), 1), ((2000, 2000), 0)],
)
def test_no_memory_beyond_the_result(shape, axis, dtype):
    x, mask = np.ones(shape, dtype), np.ones(shape[1], bool)
    labels = np.zeros(shape[1 - axis], int)
    calls = {
        partial(us.softmax, x, axis, mask=mask, temperature=0.5): 1.01,
        partial(us.softmax, x.T, 1 - axis): 1.01,
        partial(us.cross_entropy_backward, 1.0, x, labels, axis): 1.01,
        partial(us.softmax_backward, x, x, axis, out=np.empty_like(x)): 0.01,
        partial(us.softmax, x, axis, out=x): 0.01,
    }
    for call, share in calls.items():
        call()
        tracemalloc.start()
        call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak <= share * x.nbytes, call


def test_a_thousand_shapes_share_few_kernels(monkeypatch):
    variants = set()
    monkeypatch.setattr(plan, "_compiled", lambda variant: variants.add(variant) or 0)
    rng = np.random.default_rng(0)
    for shape in np.exp(rng.uniform(0, 9, (1000, 2))).astype(int):
        assert us.explain(us.softmax, np.empty(shape, "float32"), int(rng.integers(2))).fused
    forget_calls()
    assert len(variants) <= 2 * plan.SHORT_LENGTH + 12  # Many short slices compile for each length.


def test_small_arrays_of_every_length_share_two_kernels(monkeypatch):
    variants = set()
    monkeypatch.setattr(plan, "_compiled", lambda variant: variants.add(variant) or 0)
    monkeypatch.setattr(building, "is_built", lambda variant: False)
    forget_calls()
    for length in range(1, 51):
        for batch in (), (100,):
            assert us.explain(us.softmax, np.empty((*batch, length))).fused
    forget_calls()
    assert len(variants) == 2


@pytest.mark.parametrize("length", [1, 2, 3, 7, 11, 16, 32, 100, 1000])
@pytest.mark.parametrize("name", ["log_softmax", "softmax_backward", "cross_entropy_backward"])
def test_a_row_has_the_same_bits_in_every_kernel_that_may_run_it(name, length, monkeypatch):
    """Alone it takes one for any length. In a batch it takes its own length's, or a pipeline."""
    monkeypatch.setattr(building, "is_built", lambda variant: False)
    forget_calls()
    x = 4 * np.random.default_rng(0).standard_normal((2100, length), "float32")
    x[::3, 0], x[1::5, -1] = 30, -np.inf
    arrays = list(call_for(name, x).arrays.values())
    whole = getattr(us, name)(*arrays)
    for start in range(0, 2100, 131):
        part = getattr(us, name)(*(array[start : start + 2] for array in arrays))
        assert part.tobytes() == whole[start : start + 2].tobytes()


def test_a_small_array_that_keeps_coming_gets_its_own_kernel(monkeypatch):
    cases, compiled = [], plan._compiled
    monkeypatch.setattr(plan, "_compiled", lambda v: cases.append(v.case) or compiled(v))
    monkeypatch.setattr(building, "is_built", lambda variant: False)
    forget_calls()
    x = np.random.default_rng(0).normal(size=(1024, 5))
    assert len({us.softmax(x).tobytes() for _ in range(1100)}) == 1
    assert cases == ["any short", "short"]


@pytest.mark.parametrize("length", [40, 20_000])
def test_a_row_takes_the_careful_form_only_if_it_needs_it(length):
    @function_of
    @define(x=Values(), gives=[Full()])
    def marked(xp, along, x):
        return along.shortcut(x * 0 + along.sum(x), along.max(x) < 5, x * 0 - 1)

    x = np.ones((50, length))
    x[[3, 20, 49], 7] = 9
    expected = np.where(x.max(1) < 5, -1, x.sum(1))
    np.testing.assert_array_equal(marked(x), np.broadcast_to(expected[:, None], x.shape))
    with us.portable():
        np.testing.assert_array_equal(marked(x)[:, 0], x.sum(1))


@pytest.mark.parametrize(
    ("build", "mark"), [("neon", "fmla"), ("avx512", "zmm"), ("avx2", "ymm"), ("sse2", "mulps")]
)
@pytest.mark.parametrize("case", ["short rows", "rows", "columns"])
def test_every_build_is_vector_code_that_calls_nothing(build, mark, case, monkeypatch):
    variants = []
    us.softmax([0.0])  # The runtime must be built for the real processor.
    monkeypatch.setattr(target, "host", lambda: target.BUILDS[build])
    monkeypatch.setattr(plan, "_compiled", lambda variant: variants.append(variant) or 0)
    forget_calls()
    shape, axis = LAYOUTS[case]
    us.explain(us.log_softmax, np.empty(shape, "float16"), axis, mask=np.empty(shape, bool))
    forget_calls()
    assembly = target.assembly(partial(plan.emit, *variants), target.BUILDS[build])
    instructions = {line.split()[0] for line in assembly.splitlines() if line.strip()}
    assert mark in assembly
    assert not instructions & {"callq", "bl", "blr"}


def test_the_thread_pool_compiles_for_aarch64():
    neon = target.BUILDS["neon"]
    assert "isb" in target.assembly(lambda module: entry.emit(module, neon), neon)


def test_the_switch_for_a_process():
    program = """
        import sys, unisoftmax as us
        print(us.explain(us.softmax, [1.0]), "llvmlite" in sys.modules)
    """
    assert run_python(program, UNISOFTMAX_FUSE="0").endswith("portable (UNISOFTMAX_FUSE=0) False")


def test_without_llvmlite_the_portable_path_runs_quietly():
    program = """
        import sys
        sys.modules["llvmlite"] = None
        import unisoftmax as us
        print(us.explain(us.softmax, [0, 0]), us.softmax([0, 0]))
    """
    assert run_python(program).endswith("portable (llvmlite is not installed) [0.5 0.5]")


def test_copied_into_another_package_under_another_name(tmp_path):
    shutil.copytree(ROOT / "unisoftmax", tmp_path / "library" / "vendored")
    program = """
        import sys
        sys.modules["unisoftmax"] = None
        from library import vendored as us
        print(us.softmax([0, 0]), us.explain(us.softmax, [0, 0]).fused)
    """
    assert run_python(program, PYTHONPATH=str(tmp_path)) == "[0.5 0.5] True"


def test_a_remembered_call_is_not_mistaken_for_a_like_one():
    x = np.float32([[1, 2, 3], [4, 6, 8]])
    for temperature in (
        0.5,
        1.0,
        2.0,
        2,
        1,
        1e-60,
        1e60,
        np.float64(1),
        np.float64(3),
        np.float32(4),
    ):
        oracle.softmax(x, 1, temperature=temperature).check(
            us.softmax(x, 1, temperature=temperature)
        )
    for ignored in (0, 2, 2**70):
        labels = np.array([0, 2])
        expected = oracle.cross_entropy(
            x, labels, ignore_index=ignored % 3 if ignored < 3 else None
        )
        expected.check(us.cross_entropy(x, labels, ignore_index=ignored))
    for ignored in (np.int64(-1), np.int64(2)):  # The first is beyond the labels' type.
        labels = np.uint8([0, 2])
        expected = oracle.cross_entropy(x, labels, ignore_index=int(ignored))
        expected.check(us.cross_entropy(x, labels, ignore_index=ignored))
    for options in ({"axis": True}, {"axis": 1.0}, {"temperature": True}, {"mask": 1.0}):
        with pytest.raises(TypeError):
            us.softmax(x, **{"axis": 1, **options})
    for temperature in (0.0, -1.0, np.inf, np.nan):
        with pytest.raises(ValueError, match="finite and positive"):
            us.softmax(x, 1, temperature=temperature)
    out = us.softmax(x, out=np.empty_like(x))
    out.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        us.softmax(x, out=out)


def test_empty_lists_are_labels_and_masks():
    assert us.cross_entropy(np.zeros((0, 3)), []).shape == (0,)
    assert us.logsumexp([], mask=[]) == -np.inf


def test_a_remembered_call_keeps_no_array_alive():
    for axis in (0, (0, 2)):
        x = np.ones((5, 6, 71))
        references = [weakref.ref(x), weakref.ref(us.softmax(x, axis, out=np.empty_like(x)))]
        del x
        assert [reference() for reference in references] == [None, None]


def test_explain_refuses_other_functions():
    with pytest.raises(TypeError, match="unisoftmax's array functions"):
        us.explain(np.exp, [1.0])
