"""Generated code runs inside other people's processes, and must not crash or hang them."""

import contextvars
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

import unisoftmax
from tests.fresh import run_python

SET_UP = """
        import itertools, multiprocessing, os, signal, threading, time
        import numpy as np, unisoftmax as us
        from conformance import oracle
        from tests.fresh import threads_after_compiling
        x = np.random.default_rng(0).normal(size=(300, 1000)).astype("float32")
"""
CORES = len(os.sched_getaffinity(0))


def test_importing_loads_no_compiler_and_no_framework():
    program = """
        import sys, numpy
        before = {name.partition(".")[0] for name in sys.modules}
        import unisoftmax
        after = {name.partition(".")[0] for name in sys.modules}
        print(after - before - sys.stdlib_module_names)
    """
    assert run_python(program) == "{'unisoftmax'}"


def test_sixteen_threads_call_and_compile_at_once():
    program = """
        from concurrent.futures import ThreadPoolExecutor
        jobs = list(itertools.product(("softmax", "logsumexp"), (x[:, :3], x), (0, 1))) * 2
        start = threading.Barrier(16)
        def work(job):
            name, part, axis = job
            start.wait()
            assert us.explain(getattr(us, name), part, axis).fused
            results = [getattr(us, name)(part, axis) for _ in range(100)]
            getattr(oracle, name)(part, axis).check(results[0])
            return all(np.array_equal(result, results[0]) for result in results)
        print(sum(ThreadPoolExecutor(16).map(work, jobs)))
    """
    assert run_python(SET_UP + program) == "16"


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_worker_processes_after_use(method):
    program = f"""
        y = us.softmax(x)
        with multiprocessing.get_context({method!r}).Pool(2) as pool:
            results = pool.map(us.softmax, [x] * 4)
        print(all(np.array_equal(result, y) for result in [*results, us.softmax(x)]))
    """
    # Python 3.12 warns of any fork in a process with threads.
    assert run_python(SET_UP + program, "-W", "ignore::DeprecationWarning") == "True"


def test_forking_while_other_threads_compute_and_compile():
    program = """
        y, stop = us.softmax(x), threading.Event()
        def compute():
            while not stop.is_set():
                us.softmax(x)
        def compile_kernels():
            for length in range(1, 17):
                us.log_softmax(x[:, :length])
        threads = [threading.Thread(target=target) for target in (compute, compile_kernels)]
        for thread in threads:
            thread.start()
        failures = 0
        for _ in range(8):
            if (child := os.fork()) == 0:
                signal.alarm(60)
                us.logsumexp(x[:, :2])
                os._exit(not np.array_equal(us.softmax(x), y))
            failures += os.waitpid(child, 0)[1] != 0
        stop.set()
        print(failures)
    """
    assert run_python(SET_UP + program, "-W", "ignore::DeprecationWarning") == "0"


def test_after_ctrl_c_no_worker_is_still_writing():
    program = """
        large = np.tile(x, (100, 1))
        out = us.softmax(large)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for delay in np.linspace(0.001, 0.03, 10):
            try:
                signal.setitimer(signal.ITIMER_REAL, delay)
                while True:
                    us.softmax(large, out=out)
            except KeyboardInterrupt:
                out[::-1] = -1
                time.sleep(0.02)
                assert (out == -1).all()
        oracle.softmax(x).check(us.softmax(x))
        print("intact")
    """
    assert run_python(SET_UP + program) == "intact"


def test_calls_at_interpreter_exit():
    program = """
        import atexit, collections
        class Last:
            def __del__(self, softmax=us.softmax, x=x, write=os.write):
                write(1, b" %d" % round(sum(softmax(x).ravel().tolist())))
        atexit.register(lambda: print(us.explain(us.log_softmax, x).fused, end="", flush=True))
        us.softmax(x)
        endless = map(us.softmax, itertools.repeat(x))
        threading.Thread(target=collections.deque, args=(endless, 0), daemon=True).start()
        last = Last()
    """
    assert run_python(SET_UP + program) == "True 300"


def test_the_first_call_of_all_at_interpreter_exit():
    program = """
        import atexit
        atexit.register(lambda: print(round(us.softmax(x).sum()), us.explain(us.softmax, x).fused))
    """
    assert run_python(SET_UP + program) == "300 True"


def test_a_failed_allocation_is_a_memory_error_and_nothing_more():
    program = """
        import _testcapi
        huge = np.broadcast_to(x[0], (2**40, 1000))
        out = us.softmax(x)
        rows = x[:9]
        us.softmax(rows)
        try:
            us.softmax(huge)
        except MemoryError:
            print("refused")
        failures = 0
        for survivors in range(40):  # Fail each of a call's allocations in turn, its scratch too.
            try:
                _testcapi.set_nomemory(survivors, survivors + 1)
                us.softmax(rows)
            except MemoryError:
                failures += 1
            finally:
                _testcapi.remove_mem_hooks()
        print(failures > 0, us.explain(us.softmax, x).fused, np.array_equal(us.softmax(x), out))
    """
    assert run_python(SET_UP + program).split() == ["refused", "True", "True", "True"]


def test_nothing_is_written_to_disk(tmp_path):
    program = f"""
        os.chdir({str(tmp_path)!r})
        print(us.explain(us.softmax, x).fused, round(us.softmax(x).sum()))
    """
    tmp_path.chmod(0o555)
    home = {name: str(tmp_path) for name in ("HOME", "TMPDIR", "XDG_CACHE_HOME")}
    assert run_python(SET_UP + program, **home) == "True 300"
    assert not list(tmp_path.iterdir())


def test_memory_does_not_grow_over_a_million_calls():
    program = """
        import resource, sys
        small, mask = x[:2, :20].copy(), np.ones(20, bool)
        def calls(count):
            for i in range(count):
                us.softmax(small, mask=mask, temperature=1.5 + i)
            for length in range(17, 17 + count // 200):  # More shapes than are remembered.
                us.softmax(x.ravel()[:length])
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, sys.getrefcount(small)
        (before, references), after = calls(500_000), calls(1_000_000)
        print(after[0] - before < 2048, after[1] == references)
    """
    assert run_python(SET_UP + program) == "True True"


@pytest.mark.parametrize(("limit", "threads"), [("1", 1), ("1,4", 1), ("", CORES), ("999", CORES)])
def test_threads_follow_omp_num_threads(limit, threads):
    program = """
        large = np.tile(x, (20, 1))
        before = threads_after_compiling(us.softmax, large)
        us.softmax(large)
        print(len(os.listdir("/proc/self/task")) - before + 1)
    """
    assert run_python(SET_UP + program, OMP_NUM_THREADS=limit) == str(threads)


def test_threads_follow_a_change_of_affinity():
    program = """
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        before = threads_after_compiling(us.softmax, x)
        us.softmax(x)
        print(len(os.listdir("/proc/self/task")) - before)
    """
    assert run_python(SET_UP + program) == "0"


def test_threads_follow_threadpoolctl():
    program = """
        from threadpoolctl import threadpool_limits
        before = threads_after_compiling(us.softmax, x)
        with threadpool_limits(1):
            threads_after_compiling(us.softmax, x)
            us.softmax(x)
            print(len(os.listdir("/proc/self/task")) - before)
        us.softmax(x)
        print(len(os.listdir("/proc/self/task")) > before)
    """
    assert run_python(SET_UP + program).split() == ["0", str(CORES > 1)]


@pytest.mark.parametrize(
    ("group", "files", "expected"),
    [
        ("0::/", {"cpu.max": "100000 100000"}, 1),
        ("0::/pod/app", {"pod/cpu.max": "50000 100000", "pod/app/cpu.max": "max 100000"}, 1),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, 8),
        ("4:cpu:/docker/1", {"cpu/cpu.cfs_quota_us": "2000", "cpu/cpu.cfs_period_us": "1000"}, 2),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "1000"}, 8),
    ],
)
def test_threads_follow_a_containers_quota(group, files, expected, tmp_path):
    for name, text in {"groups": group, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    program = f"""
        from unisoftmax._backends import cores
        os.sched_getaffinity = lambda _: range(8)
        cores._GROUPS, cores._GROUP_FOLDER = {str(tmp_path / "groups")!r}, {str(tmp_path)!r}
        large = np.tile(x, (20, 1))
        before = threads_after_compiling(us.softmax, large)
        us.softmax(large)
        print(len(os.listdir("/proc/self/task")) - before + 1)
    """
    assert run_python(SET_UP + program, OMP_NUM_THREADS="") == str(expected)


def test_a_worker_that_inherits_a_portable_block_does_not_stay_portable():
    """Free-threaded Python starts each thread in a copy of its starter's context."""
    with unisoftmax.portable():
        inherited = contextvars.copy_context()
        assert not on_a_thread(inherited.run, unisoftmax.explain, unisoftmax.softmax, [0.0]).fused
    assert on_a_thread(inherited.run, unisoftmax.explain, unisoftmax.softmax, [0.0]).fused


def on_a_thread(*job):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(*job).result()


def test_more_threads_than_cores_give_the_same_bits():
    program = """
        from unisoftmax._backends import cores
        layouts = [((300, -1), 1), ((300, -1), 0), ((1, -1), 1), ((-1, 20), 0), ((-1, 5), 1)]
        calls = list(itertools.product((us.softmax, us.logsumexp), layouts)) * 20
        def results(threads):
            cores.usable = lambda: threads
            return [f(x.reshape(shape), axis).tobytes() for f, (shape, axis) in calls]
        print(results(1) == results(3) == results(16), len(os.listdir("/proc/self/task")) >= 16)
    """
    assert run_python(SET_UP + program) == "True True"


def test_the_callers_floating_point_mode_is_kept():
    program = """
        us.softmax(x)
        print(np.float32(1e-38) / np.float32(4) > 0)
    """
    assert run_python(SET_UP + program) == "True"


@pytest.mark.parametrize("name", unisoftmax.__all__)
def test_public_names_pickle(name):
    assert pickle.loads(pickle.dumps(getattr(unisoftmax, name))) is getattr(unisoftmax, name)


@pytest.mark.parametrize("name", ["numpy.ma", "torch", "torch.fx", "jax", "dask.array"])
def test_a_call_while_another_thread_is_importing_a_library(name):
    program = f"""
        import importlib.machinery, importlib.util, sys
        halfway = importlib.util.module_from_spec(importlib.machinery.ModuleSpec({name!r}, None))
        halfway.__spec__._initializing = True
        sys.modules[{name!r}] = halfway
        class Unknown: pass
        with us.portable():
            print(us.softmax([[1, 1]], mask=[True, True]))
        try:
            us.softmax(Unknown())
        except TypeError:
            print("refused")
    """
    assert run_python(SET_UP + program).split() == ["[[0.5", "0.5]]", "refused"]
