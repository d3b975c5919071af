"""`torch.fx.symbolic_trace` keeps each call whole."""

import pickle

import torch

import unisoftmax as us


class Head(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.temperature = torch.nn.Parameter(torch.tensor(0.7))

    def forward(self, x, labels):
        y = us.softmax(x, dim=0, mask=x > -1, temperature=self.temperature)
        size, sign = us.logsumexp([x, -x], (0, 2), weights=[[[1.0]], [[-1.0]]], return_sign=True)
        loss = us.cross_entropy(x, labels, label_smoothing=0.1, reduction="mean")
        return us.softmax_backward(x, y), us.softmax_jacobian(y), size * sign, loss


def test_a_traced_module_gives_the_same_values_and_gradients():
    model, given = Head(), (torch.linspace(-2, 3, 12).reshape(3, 4), torch.tensor([0, 3, 1]))
    traced = torch.fx.symbolic_trace(model)
    assert {us.softmax, us.cross_entropy} <= {node.target for node in traced.graph.nodes}
    torch.testing.assert_close(
        pickle.loads(pickle.dumps(traced))(*given), model(*given), rtol=0, atol=0
    )
    gradients = (torch.autograd.grad(m(*given)[0][0, 0], m.temperature) for m in (traced, model))
    torch.testing.assert_close(*gradients)
