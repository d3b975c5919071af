"""Our functions inside training code, where PyTorch's own work."""

import contextlib

import pytest
import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import unisoftmax as us

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")

LOSSES = {
    "cross_entropy": (us.cross_entropy, lambda x, t: F.cross_entropy(x, t, reduction="none")),
    "logsumexp": (lambda x, t: us.logsumexp(x), lambda x, t: torch.logsumexp(x, -1).clone()),
}


class Subclass(torch.Tensor):
    pass


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()
    torch.manual_seed(0)


def assert_same_gradient(ours, theirs, x):
    found, expected = ((y, *torch.autograd.grad(y.sum(), x)) for y in (ours(x), theirs(x)))
    torch.testing.assert_close(found, expected, rtol=1e-12, atol=0)


def logits(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)


@pytest.mark.parametrize(
    "way", ["eager", "compiled", "portable", "subclass", "empty", "torch.func"]
)
@pytest.mark.parametrize("name", LOSSES)
def test_a_loss_may_be_changed_in_place(name, way):
    x = logits(0 if way == "empty" else 4, 5)
    labels, (ours, theirs) = torch.arange(len(x)), LOSSES[name]

    def doubled(x):
        loss = ours(x.as_subclass(Subclass) if way == "subclass" else x, labels)
        loss *= 2
        return loss.as_subclass(torch.Tensor) if way == "subclass" else loss

    step = {
        "compiled": torch.compile(doubled, fullgraph=True, backend="aot_eager"),
        "torch.func": lambda x: torch.func.vjp(doubled, x)[0],
    }.get(way, doubled)
    with us.portable() if way == "portable" else contextlib.nullcontext():
        assert_same_gradient(step, lambda x: 2 * theirs(x, labels), x)


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "logsumexp"])
def test_a_checkpoint_whose_forward_alone_is_counted(name):
    def counted(x):
        with FlopCounterMode(display=False):
            return checkpoint(lambda x: getattr(us, name)(x).sin(), x, use_reentrant=False)

    assert_same_gradient(counted, lambda x: getattr(torch, name)(x, -1).sin(), logits(4, 5))


@pytest.mark.parametrize("compiler", ["aot_eager", "inductor"])
def test_a_batch_whose_size_depends_on_the_labels(compiler):
    labels = torch.tensor([1, -1, 4, 0, -1])

    def loss(function, x):
        # With two masks, Inductor fails on the gradient of PyTorch's own loss too.
        kept = labels >= 0
        return function(x[kept], labels[kept if compiler == "inductor" else labels >= 0]).sum()

    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        ours = torch.compile(lambda x: loss(us.cross_entropy, x), fullgraph=True, backend=compiler)
        assert_same_gradient(ours, lambda x: loss(LOSSES["cross_entropy"][1], x), logits(5, 7))


@pytest.mark.parametrize("size", [4, 64])
def test_a_compiled_result_keeps_channels_last_beside_a_contiguous_mask(size):
    x = torch.randn(4, 5, size, size).contiguous(memory_format=torch.channels_last)
    mask = torch.rand(x.shape) < 0.8
    found = torch.compile(lambda x: us.softmax(x, 1, mask=mask), fullgraph=True)(x)
    assert found.stride() == x.stride()
    torch.testing.assert_close(found, us.softmax(x, 1, mask=mask), rtol=1e-5, atol=0)


def test_functionalize_keeps_the_saturated_entry():
    top = torch.func.grad(torch.func.functionalize(lambda x: us.softmax(x)[0]))
    expected = torch.tensor([1.0, -1.0]) * torch.tensor(-30.0).exp()
    torch.testing.assert_close(top(torch.tensor([30.0, 0.0])), expected, rtol=1e-5, atol=0)


def derivatives(function, count):
    x = torch.tensor([0.3, -1.0, 2.0], dtype=torch.float64, requires_grad=True)
    found = [function(x)]
    for _ in range(count):
        found += torch.autograd.grad(found[-1][0], x, create_graph=True)
    return found


def test_autograd_and_torch_func_go_to_any_order():
    expected = derivatives(lambda x: torch.softmax(x, 0), 4)
    torch.testing.assert_close(derivatives(us.softmax, 4), expected, rtol=1e-11, atol=0)
    x = torch.tensor([0.3, -1.0, 2.0], dtype=torch.float64)
    third = torch.func.jacfwd(torch.func.jacfwd(torch.func.jacfwd(us.softmax)))(x)
    torch.testing.assert_close(third[0, 0, 0], expected[3], rtol=1e-11, atol=0)


def test_an_exported_program_has_two_derivatives_and_no_wrong_third():
    class Module(torch.nn.Module):
        def forward(self, x):
            return us.softmax(x)

    exported = torch.export.export(Module(), (torch.zeros(3, dtype=torch.float64),)).module()
    *found, third = derivatives(exported, 3)
    expected = derivatives(lambda x: torch.softmax(x, 0), 2)
    torch.testing.assert_close(found, expected, rtol=1e-12, atol=0)
    assert not third.isfinite().all()
