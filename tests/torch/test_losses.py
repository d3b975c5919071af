"""Every combination of options against PyTorch's own loss, in float64."""

import itertools

import pytest
import torch
import torch.nn.functional as F

import unisoftmax as us
from unisoftmax._backends.torch.backend import BACKEND

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")


def arrays(shape, soft):
    generator = torch.Generator().manual_seed(0)
    x = 3 * torch.randn(shape, dtype=torch.float64, generator=generator)
    weight = torch.rand(shape[1], dtype=torch.float64, generator=generator)
    labels = torch.randint(shape[1], x[:, 0].shape, generator=generator)
    labels.view(-1)[0] = 2
    target = torch.rand(shape, dtype=torch.float64, generator=generator) if soft else labels
    return x.requires_grad_(), target.requires_grad_(soft), weight


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
@pytest.mark.parametrize("target", ["labels", "ignoring", "probabilities"])
@pytest.mark.parametrize("shape", [(9, 7), (3, 40, 4, 5)])
def test_values_and_gradients(shape, target, reduction):
    ignored = {"ignore_index": 2} if target == "ignoring" else {}
    x, target, weight = arrays(shape, target == "probabilities")
    leaves = [x, target] if target.requires_grad else [x]
    for given, smoothing, temperature in itertools.product([None, weight], [0, 0.1, 1], [1, 0.7]):
        options = {"weight": given, "label_smoothing": smoothing, "reduction": reduction, **ignored}
        theirs = F.cross_entropy(x / temperature, target, **options)
        gradients = torch.autograd.grad(theirs.sum(), leaves)
        options |= {"dim": 1, "temperature": temperature}
        ours = us.cross_entropy(x, target, **options)
        with torch.no_grad():
            value, together = us.value_and_grad(us.cross_entropy)(x, target, **options)
            explicit = us.cross_entropy_backward(1.0, x, target, **options)
        found = [ours, value, together, explicit, *torch.autograd.grad(ours.sum(), leaves)]
        for one, true in zip(found, [theirs, theirs, *gradients[:1] * 2, *gradients], strict=True):
            torch.testing.assert_close(one, true, rtol=1e-12, atol=1e-14 * true.abs().max().item())


def test_the_two_departures():
    x = torch.tensor([[1.0, 2.0, -torch.inf]], requires_grad=True)
    smoothed = us.cross_entropy(x, [0], label_smoothing=0.1, reduction="mean")
    torch.testing.assert_close(
        smoothed, F.cross_entropy(x[:, :2], torch.tensor([0]), label_smoothing=0.1)
    )
    nothing = us.cross_entropy(x, [-100], ignore_index=-100, reduction="mean")
    assert (nothing.item(), torch.autograd.grad(nothing, x)[0].tolist()) == (0, [[0, 0, 0]])


@pytest.mark.parametrize(
    "loss",
    [
        lambda x, labels: us.cross_entropy(x, labels, label_smoothing=0.1, reduction="mean"),
        lambda x, labels: us.logsumexp(x).sum(),
        lambda x, labels: us.kl_divergence(x.detach().flip(0), x).sum(),
    ],
    ids=["cross_entropy", "logsumexp", "kl_divergence"],
)
def test_a_backward_takes_no_reduction_again_unless_it_is_to_be_differentiated(loss, monkeypatch):
    x, labels, _ = arrays((40, 1000), soft=False)
    value, reductions, run = loss(x, labels), [], BACKEND.runner
    (careful,) = torch.autograd.grad(value, x, create_graph=True)

    def watched(task, operands):
        reductions.extend(task.graph.reductions)
        return run(task, operands)

    monkeypatch.setattr(BACKEND, "runner", watched)
    torch.testing.assert_close(torch.autograd.grad(value, x)[0], careful, rtol=1e-12, atol=0)
    assert not reductions
    assert careful.requires_grad


@pytest.mark.parametrize("dynamic", [False, True])
def test_compiled_with_a_smoothing_that_changes(dynamic):
    def step(x, labels, weight, smoothing):
        options = {"weight": weight, "label_smoothing": smoothing, "reduction": "mean"}
        return us.value_and_grad(us.cross_entropy)(x, labels, **options)

    compiled = torch.compile(step, fullgraph=True, dynamic=dynamic, backend="aot_eager")
    for rows, smoothing in (9, 0.1), (9, 0.2), (12, 0.3):
        x, labels, weight = arrays((rows, 7), soft=False)
        theirs = F.cross_entropy(x, labels, weight, label_smoothing=smoothing)
        expected = theirs, *torch.autograd.grad(theirs, x)
        torch.testing.assert_close(compiled(x.detach(), labels, weight, smoothing), expected)
