"""Tensors that are not plain memory, and the types that autocast asks for."""

import pytest
import torch
import torch.nn.functional as F

import unisoftmax as us


def test_an_unfolded_out_is_refused():
    with pytest.raises(ValueError, match="out overlaps itself"):
        us.softmax(torch.eye(3), out=torch.zeros(5).unfold(0, 3, 1))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.float64])
def test_under_autocast_each_function_has_the_type_of_pytorchs_own(dtype):
    x, labels = torch.tensor([[0, 40.25, 40.25]], dtype=dtype), torch.tensor([0])
    assert (
        us.cross_entropy(x, labels).dtype == dtype
    )  # This call must not be mistaken for the next.
    with torch.autocast("cpu"):
        for target in labels, torch.eye(1, 3, dtype=dtype):
            theirs = F.cross_entropy(x, target, reduction="none")
            torch.testing.assert_close(us.cross_entropy(x, target), theirs, rtol=1e-6, atol=0)
        for name in "softmax", "log_softmax", "logsumexp":
            assert getattr(us, name)(x).dtype == getattr(torch, name)(x, -1).dtype


@pytest.mark.parametrize("nbytes", [0, 64])
@pytest.mark.parametrize(
    "view", [lambda x: x, lambda x: x[1:], lambda x: x.T, lambda x: x[:2, ::2]]
)
def test_a_tensor_whose_storage_has_shrunk_is_refused(view, nbytes):
    x = view(torch.ones(4, 20))
    us.softmax(x)
    x.untyped_storage().resize_(nbytes)
    for call in (lambda: us.softmax(x), lambda: us.softmax(torch.ones(x.shape), out=x)):
        with pytest.raises(ValueError, match="reaches past its storage"):
            call()
