"""A vocabulary-parallel model on two processes: only per-slice values travel."""

from datetime import timedelta

import numpy as np
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Replicate, Shard, distribute_tensor
from torch.distributed.tensor.debug import CommDebugMode

import unisoftmax as us
from conformance import oracle
from tests.definitions import CASES, Example
from tests.fresh import run_python

ROWS, LENGTH = 6, 1001
NAMES = ["softmax", "log_softmax", "logsumexp", "cross_entropy"]


def test_two_processes(tmp_path):
    program = f"""
        import torch.multiprocessing
        from tests.torch.test_dtensor import on_one_rank
        torch.multiprocessing.spawn(on_one_rank, ({str(tmp_path / "store")!r},), nprocs=2)
    """
    assert run_python(program, "-W", "default", GLOO_SOCKET_IFNAME="lo").count("checked") == 2 * 16


def on_one_rank(rank, store):
    dist.init_process_group("gloo", f"file://{store}", timedelta(seconds=100), 2, rank)
    mesh = init_device_mesh("cpu", (2,))
    for name in NAMES:
        for dimension in (0, 1):
            for dtype in ("float32", "float64"):
                check(name, mesh, dimension, dtype)
                print("checked", flush=True)
    check_against_plain_tensors(mesh)
    for dimension in (0, 1):
        check_losses_and_measures(mesh, dimension)
    for name in CASES:
        for dimension in (0, 1):
            check_a_function_from_outside(Example(name, (ROWS, LENGTH), 1), mesh, dimension)
    dist.destroy_process_group()


def check_a_function_from_outside(example, mesh, dimension):
    """Only `x` is sharded. Other operands are plain tensors, and so are their gradients."""
    x, *others = map(torch.from_numpy, example.operands)
    x = distribute_tensor(x, mesh, [Shard(dimension)], src_data_rank=None)
    operands = [operand.requires_grad_() for operand in (x, *others)]
    results = [result.full_tensor() for result in example(*operands)]
    example.check(result.detach().numpy() for result in results)
    to_x, *rest = torch.autograd.grad(results, operands, list(map(torch.from_numpy, example.grads)))
    example.check_gradients([gradient.numpy() for gradient in (to_x.full_tensor(), *rest)])


def check(name, mesh, dimension, dtype):
    rng = np.random.default_rng(0)
    host, grad = (3 * rng.normal(size=(2, ROWS, LENGTH))).astype(dtype)
    mask, is_full = rng.random(LENGTH) < 0.9, "softmax" in name
    labels = (rng.integers(LENGTH, size=ROWS),) if name == "cross_entropy" else ()
    grad = grad if is_full else grad[:, 0].copy()
    whole, per_row = Shard(dimension), Replicate() if dimension else Shard(0)

    def spread(array, placement):
        return distribute_tensor(torch.from_numpy(array), mesh, [placement], src_data_rank=None)

    x = spread(host, whole).requires_grad_()
    with CommDebugMode() as counted:
        result = getattr(us, name)(x, *(spread(array, per_row) for array in labels), mask=mask)
        result.backward(spread(grad, whole if is_full else per_row))

    counts = {str(op).split(".")[-1]: count for op, count in counted.get_comm_counts().items()}
    # One for the forward, and one for the backward.
    assert counts == ({"all_reduce": 2} if dimension else {}), (name, counts)
    assert (x.grad.placements, result.placements) == ((whole,), (whole if is_full else per_row,))
    result = result.full_tensor().detach().numpy()
    getattr(oracle, name)(host, *labels, mask=mask).check(result)
    backward = getattr(oracle, f"{name}_backward")
    expected = backward(grad, result) if is_full else backward(grad, host, *labels, mask=mask)
    expected.check(x.grad.full_tensor())


def check_losses_and_measures(mesh, dimension):
    rng = np.random.default_rng(0)
    host, other = rng.normal(size=(2, ROWS, LENGTH))
    labels, weight = rng.integers(3, size=ROWS), rng.random(LENGTH)
    loss = {"weight": weight, "label_smoothing": 0.1, "ignore_index": 0, "reduction": "mean"}
    for name, args, options, rounds in [
        ("cross_entropy", [labels], loss, 1),
        ("logsumexp", [], {"weights": weight}, 1),
        ("entropy", [], {"temperature": 0.7}, 1),
        ("kl_divergence", [other], {}, 2),
    ]:
        plain = torch.tensor(host, requires_grad=True)
        x = distribute_tensor(plain.detach(), mesh, [Shard(dimension)], src_data_rank=None)
        with CommDebugMode() as counted:
            result = getattr(us, name)(x.requires_grad_(), *args, **options)
        assert not dimension or counted.get_total_counts() == rounds, name
        result = result.full_tensor()
        getattr(oracle, name)(host, *args, **options).check(result.detach().numpy())
        torch.autograd.backward([result.sum(), getattr(us, name)(plain, *args, **options).sum()])
        torch.testing.assert_close(x.grad.full_tensor(), plain.grad, rtol=1e-9, atol=0)


def check_against_plain_tensors(mesh):
    """Second derivatives, a learned temperature, an empty shard, integers and torch.compile."""

    def loss(x, temperature, target):
        scores = us.log_softmax(x, temperature=temperature)
        return us.cross_entropy(scores * x, target).sum()

    def derivatives(function, args, twice):
        first = torch.autograd.grad(function(*args), args, create_graph=twice)
        return torch.autograd.grad(sum((g * g).sum() for g in first), args) if twice else first

    torch.manual_seed(0)
    plain = [torch.rand(shape, dtype=torch.float64).add(0.5) for shape in [(3, 7), (3, 1), (3, 7)]]
    plain = [tensor.requires_grad_() for tensor in plain]
    placements = Shard(1), Replicate(), Shard(1)
    sharded = [distribute_tensor(t, mesh, [p]) for t, p in zip(plain, placements, strict=True)]
    compiled = torch.compile(loss, fullgraph=True, backend="aot_eager")
    for function, twice in [(loss, False), (loss, True), (compiled, False)]:
        found = [gradient.full_tensor() for gradient in derivatives(function, sharded, twice)]
        torch.testing.assert_close(found, derivatives(loss, plain, twice), rtol=1e-10, atol=0)

    y = us.softmax(sharded[0])
    torch.testing.assert_close(
        us.softmax_jacobian(y).full_tensor(),
        us.softmax_jacobian(y.full_tensor()),
        rtol=1e-14,
        atol=0,
    )
    for x in (torch.rand(3, 1), torch.tensor([[2**60, 2**60 + 1, 0]])):
        mask = [True] * x.shape[1]
        found = us.logsumexp(distribute_tensor(x, mesh, [Shard(1)]), mask=mask).full_tensor()
        torch.testing.assert_close(found, us.logsumexp(x), rtol=1e-6, atol=0)
