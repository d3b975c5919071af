from tests.fresh import run_python


def test_forked_workers_and_a_data_loader_after_openmp_has_run():
    program = """
        import multiprocessing, os, torch, unisoftmax as us
        x = torch.randn(300, 1000)
        y = us.softmax(x)
        def compare(_):
            same = us.softmax(x).numpy().tobytes() == y.numpy().tobytes()
            return same, len(os.listdir("/proc/self/task"))
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(all(same for same, _ in pool.map_async(compare, range(4)).get(60)))
        def in_worker(_):
            before = len(os.listdir("/proc/self/task"))
            same, after = compare(None)
            return same, after - before
        options = {"num_workers": 2, "collate_fn": in_worker, "timeout": 60}
        loader = torch.utils.data.DataLoader(range(4), **options)
        print(set(map(tuple, loader)))
    """
    assert run_python(program, "-W", "ignore").splitlines() == ["True", "{(True, 0)}"]


def test_tensors_run_on_pytorchs_own_threads():
    program = """
        import os, torch, unisoftmax as us
        from tests.fresh import threads_after_compiling
        x = torch.randn(300, 1000)
        def new_threads(count, job):
            torch.set_num_threads(count)
            before = threads_after_compiling(us.softmax, x)
            return job(x), len(os.listdir("/proc/self/task")) - before
        (alone, none), (y, started) = new_threads(1, us.softmax), new_threads(5, us.softmax)
        print(none, started, new_threads(5, torch.exp)[1])
        torch.set_flush_denormal(True)
        print(torch.equal(alone, y), torch.equal(us.softmax(x), y))
    """
    assert run_python(program).splitlines() == ["0 4 0", "True True"]


def test_a_call_that_needs_few_threads_does_not_end_the_rest_of_the_team():
    program = """
        import os, torch, unisoftmax as us
        from tests.fresh import threads_after_compiling
        torch.set_num_threads(8)
        x, large, seen = torch.randn(32, 1024), torch.randn(1000, 1000), set()
        threads_after_compiling(us.softmax, x)
        large.exp()
        before = set(os.listdir("/proc/self/task"))
        for _ in range(20):
            us.softmax(x), large.exp()
            seen.update(os.listdir("/proc/self/task"))
        print(len(seen - before))
    """
    assert run_python(program) == "0"


def test_the_tracer_may_first_be_asked_for_inside_a_compiled_function():
    program = """
        import sys, torch, unisoftmax as us
        assert "unisoftmax._tracing" not in sys.modules
        step = lambda x: us.value_and_grad(us.logsumexp)(x)[1]
        print(torch.compile(step, fullgraph=True, backend="aot_eager")(torch.zeros(2)).tolist())
    """
    assert run_python(program, "-W", "ignore").endswith("[0.5, 0.5]")
