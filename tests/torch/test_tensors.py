"""Tensors that are not plain memory, and the types that autocast asks for."""

import pytest
import torch

import unisoftmax as us


def test_an_unfolded_out_is_refused():
    with pytest.raises(ValueError, match="out overlaps itself"):
        us.softmax(torch.eye(3), out=torch.zeros(5).unfold(0, 3, 1))
