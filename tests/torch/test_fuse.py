"""`fuse` among PyTorch's modes."""

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck

import unisoftmax as us
from examples import fused as examples

X = torch.randn(600, 600, generator=torch.Generator().manual_seed(0))


def test_the_backward_is_one_node_that_saves_no_temporary():
    x, bias = X.clone().requires_grad_(), X[0].clone().requires_grad_()
    y = us.fuse(lambda x, bias: us.softmax(30 * torch.tanh((x + bias) / 30)))(x, bias)
    assert {type(node).__name__ for node, _ in y.grad_fn.next_functions} == {"AccumulateGrad"}
    saved = {tensor.data_ptr() for tensor in y.grad_fn.saved_tensors if tensor is not None}
    assert saved <= {x.data_ptr(), bias.data_ptr(), y.data_ptr()}


@pytest.mark.usefixtures("fuse_at_any_size")
def test_gradients_to_second_order():
    def function(scores, bias, sink):
        return examples.attention_weights(scores, bias, X[0, :5] < 0.5, sink, cap=2.0)

    given = [part.double().requires_grad_() for part in (X[:3, :5], X[4, :5], X[:3, 6:7])]
    assert us.explain(us.fuse(function), *given).fused
    assert gradcheck(function, given)
    assert gradgradcheck(function, given)


def test_a_captured_parameter_gets_its_gradient():
    scale = torch.nn.Parameter(torch.tensor(2.0))
    function = us.fuse(lambda x: us.logsumexp(scale * x))
    assert us.explain(function, X).fused
    found, expected = (
        torch.autograd.grad(f(X).sum(), scale) for f in (function, function.__wrapped__)
    )
    torch.testing.assert_close(found, expected)


def test_no_grad_inside_the_function_holds():
    @us.fuse
    def distilled(x):
        with torch.no_grad():
            teacher = x * 2
        return us.kl_divergence(teacher, x)

    x = X.clone().requires_grad_()
    assert "no_grad" in us.explain(distilled, x).reason
    found, expected = (
        torch.autograd.grad(f(x).sum(), x) for f in (distilled, distilled.__wrapped__)
    )
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


def test_a_captured_tensor_is_still_changed_in_place():
    total = torch.zeros_like(X)

    @us.fuse
    def accumulating(x):
        running = total
        running += x
        return running * 2

    accumulating(X)
    torch.testing.assert_close(total, X, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("autocast", [False, True])
def test_halves_are_rounded_and_typed_as_by_pytorch(dtype, autocast):
    def function(x, bias, labels):
        logits = x * 11.3 + bias
        return logits, us.cross_entropy(logits, labels, reduction="mean")

    given = X.to(dtype), X[0].to(dtype), torch.arange(600)
    with torch.autocast("cpu", dtype, enabled=autocast):
        assert us.explain(us.fuse(function), *given).fused
        (logits, loss), (true_logits, true_loss) = us.fuse(function)(*given), function(*given)
    assert torch.equal(logits, true_logits)
    torch.testing.assert_close(loss, true_loss)
