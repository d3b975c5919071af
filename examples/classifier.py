"""A softmax classifier, trained on any array library: no autodiff is needed."""

from typing import Any

from array_api_compat import array_namespace

from unisoftmax import cross_entropy, value_and_grad

loss_and_gradient = value_and_grad(cross_entropy)


def train(features: Any, labels: Any, weights: Any, steps: int, rate: float) -> tuple[Any, Any]:
    """The weights after gradient descent, and the mean loss at its last step."""
    transposed = array_namespace(features).matrix_transpose(features)
    for _ in range(steps):
        loss, logits_grad = loss_and_gradient(features @ weights, labels, reduction="mean")
        weights = weights - rate * (transposed @ logits_grad)
    return weights, loss
