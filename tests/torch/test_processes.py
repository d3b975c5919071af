from tests.fresh import run_python


def test_forked_workers_and_a_data_loader_after_openmp_has_run():
    program = """
        import multiprocessing, os, torch, unisoftmax as us
        x = torch.randn(300, 1000)
        y = us.softmax(x)
        def compare(_):
            same = us.softmax(x).numpy().tobytes() == y.numpy().tobytes()
            return same, us.explain(us.softmax, x).reason.endswith("1 thread")
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(all(same for same, _ in pool.map_async(compare, range(4)).get(60)))
        loader = torch.utils.data.DataLoader(range(4), num_workers=2, collate_fn=compare, timeout=60)
        print(set(map(tuple, loader)))
    """
    assert run_python(program, "-W", "ignore").splitlines() == ["True", "{(True, True)}"]


def test_tensors_run_on_pytorchs_own_threads():
    program = """
        import os, torch, unisoftmax as us
        torch.set_num_threads(3)
        x = torch.randn(300, 1000).exp()
        before = len(os.listdir("/proc/self/task"))
        y = us.softmax(x)
        print(us.explain(us.softmax, x).reason.split(", ")[-1], len(os.listdir("/proc/self/task")) - before)
        torch.set_num_threads(1)
        torch.set_flush_denormal(True)
        print(torch.equal(us.softmax(x), y))
    """
    assert run_python(program).splitlines() == ["3 threads 0", "True"]
