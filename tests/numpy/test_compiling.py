"""A kernel is compiled in the middle of someone else's program, and on whatever machine."""

import re

import llvmlite.binding as llvm
import numpy as np
import pytest

import unisoftmax as us
from conformance import oracle
from tests.fresh import forget_calls, run_python
from unisoftmax._kernels import building
from unisoftmax._kernels.cpu import plan, target

X = np.float32([[1, 2, 3], [4, 6, 8]])


@pytest.fixture
def uncompiled(monkeypatch):
    us.softmax([0.0])
    monkeypatch.setattr(
        building, "_built", {key: building._built[key] for key in ("llvmlite", "entry")}
    )
    forget_calls()
    yield
    forget_calls()


def failing(error):
    def emit(variant, module):
        raise error

    return emit


@pytest.mark.usefixtures("uncompiled")
def test_a_kernel_that_fails_to_compile_warns_once_and_takes_no_other_with_it(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(plan, "emit", failing(RuntimeError("no code today")))
        with pytest.warns(RuntimeWarning, match="no code today") as caught:
            results = us.softmax(X), us.softmax(X, 1)
    assert [warning.filename for warning in caught] == [__file__]
    oracle.softmax(X).check(results[0])
    assert "no code today" in us.explain(us.softmax, X).reason
    assert us.explain(us.log_softmax, X).fused


@pytest.mark.usefixtures("uncompiled")
def test_a_lack_of_memory_reaches_the_caller_and_switches_nothing_off(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(plan, "emit", failing(MemoryError()))
        with pytest.raises(MemoryError):
            us.softmax(X)
    assert us.explain(us.softmax, X).fused


@pytest.mark.usefixtures("uncompiled")
def test_a_kernel_that_fails_only_at_a_later_launch_gives_way_to_the_formula(monkeypatch):
    x = np.random.default_rng(0).normal(size=(1, 40_000)).astype("float32")
    threads = iter([1, 2])
    monkeypatch.setattr("unisoftmax._backends.cores.usable", lambda: next(threads))
    assert us.explain(us.softmax, x).fused
    monkeypatch.setattr(plan, "_compiled", lambda _: building.once("k", "it", lambda: 1 / 0))
    with pytest.warns(RuntimeWarning, match="ZeroDivisionError"):
        oracle.softmax(x).check(us.softmax(x))


def test_an_exception_from_a_signal_handler_reaches_the_caller():
    program = """
        import os, signal, threading, unisoftmax as us
        from unisoftmax._kernels.cpu import plan
        handled, emit = threading.Event(), plan.emit
        def handler(*_):
            handled.set()
            raise TimeoutError
        def interrupted(*args):
            if not handled.is_set():
                signal.pthread_kill(threading.main_thread().ident, signal.SIGALRM)
                handled.wait()
            emit(*args)
        signal.signal(signal.SIGALRM, handler)
        plan.emit = interrupted
        try:
            us.softmax([0.0, 1.0])
        except TimeoutError:
            print("raised", us.explain(us.softmax, [0.0, 1.0]).fused)
    """
    assert run_python(program) == "raised True"


def test_a_call_near_the_recursion_limit_switches_nothing_off():
    program = """
        import unisoftmax as us
        def deepest():
            try:
                return deepest()
            except RecursionError:
                return us.softmax([0.0, 0.0])
        print(deepest(), us.explain(us.softmax, [0.0, 0.0]).fused)
    """
    assert run_python(program) == "[0.5 0.5] True"


def test_the_first_call_on_a_thread_with_a_small_stack():
    program = """
        import threading, numpy as np, unisoftmax as us
        x = np.zeros((300, 1000), "float32")
        threading.stack_size(64 * 1024)
        work = lambda: print(round(us.softmax(x).sum()), us.explain(us.log_softmax, x, 0).fused)
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
        print(threading.stack_size())
    """
    assert run_python(program).split() == ["300", "True", "65536"]


def test_a_fork_during_another_threads_first_call():
    program = """
        import os, signal, sys, threading, time, unisoftmax as us
        importing = threading.Event()
        class Slow:
            def find_spec(self, name, *_):
                if name == "llvmlite.ir" and not importing.is_set():
                    importing.set()
                    time.sleep(0.3)
        sys.meta_path.insert(0, Slow())
        threading.Thread(target=us.softmax, args=([0.0, 1.0],)).start()
        importing.wait()
        if os.fork() == 0:
            signal.alarm(30)
            os._exit(not us.explain(us.softmax, [0.0, 1.0]).fused)
        print(os.wait()[1])
    """
    assert run_python(program, "-W", "ignore::DeprecationWarning") == "0"


def test_where_executable_memory_is_forbidden_the_formula_runs():
    program = """
        import ctypes, warnings, unisoftmax as us
        if ctypes.CDLL(None).prctl(65, 1, 0, 0, 0):  # PR_SET_MDWE, as systemd sets it.
            print("too old")
        with warnings.catch_warnings(record=True, action="always") as caught:
            print(us.softmax([0, 0]), us.explain(us.log_softmax, [0, 0]).fused, len(caught))
    """
    if (printed := run_python(program)).startswith("too old"):
        pytest.skip("this Linux cannot forbid executable memory")
    assert printed == "[0.5 0.5] False 1"


def pretend(monkeypatch, triple, cpu, features):
    monkeypatch.delenv("UNISOFTMAX_CPU", raising=False)
    monkeypatch.setattr(llvm, "get_process_triple", lambda: triple)
    monkeypatch.setattr(llvm, "get_host_cpu_name", lambda: cpu)
    monkeypatch.setattr(llvm, "get_host_cpu_features", lambda: llvm.FeatureMap(features))
    variants, found = [], target.host.__wrapped__()
    monkeypatch.setattr(target, "host", lambda: found)
    monkeypatch.setattr(plan, "_compiled", lambda variant: variants.append(variant) or 0)
    us.explain(us.softmax, np.empty((40, 1000), "float16"))
    return target.assembly(lambda module: plan.emit(*variants, module), found)


@pytest.mark.usefixtures("uncompiled")
@pytest.mark.parametrize(
    ("cpu", "features"),
    [("generic", {"neon": True, "sve2": True}), ("neoverse-v2", {"neon": True})],
    ids=["sve2 without sve", "masked sve"],
)
def test_arm_kernels_use_no_sve(cpu, features, monkeypatch):
    assembly = pretend(monkeypatch, "aarch64-unknown-linux-gnu", cpu, features)
    assert "fmla" in assembly
    assert not re.search(r"\b[zp]\d+[./]", assembly)


@pytest.mark.usefixtures("uncompiled")
def test_avx2_without_f16c_converts_halves_by_itself(monkeypatch):
    features = {"sse2": True, "avx2": True, "f16c": False, "fma": False}
    assembly = pretend(monkeypatch, "x86_64-unknown-linux-gnu", "haswell", features)
    assert "ymm" in assembly
    assert not re.search("call|vcvtph2ps|vfmadd", assembly)
    assert target.runnable_builds() == ["sse2"]
