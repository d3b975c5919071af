"""A softmax classifier, trained with the explicit backward: no autodiff is needed."""

from typing import Any

from array_api_compat import array_namespace

from unisoftmax import cross_entropy, cross_entropy_backward


def train(features: Any, labels: Any, weights: Any, steps: int, rate: float) -> tuple[Any, Any]:
    """The weights after gradient descent on the mean loss, and each example's loss then."""
    transposed = array_namespace(features).matrix_transpose(features)
    for _ in range(steps):
        logits_grad = cross_entropy_backward(1 / features.shape[0], features @ weights, labels)
        weights = weights - rate * (transposed @ logits_grad)
    return weights, cross_entropy(features @ weights, labels)
