"""Attention over padded sequences, and its gradient, on any array library."""

from typing import Any

from array_api_compat import array_namespace

from unisoftmax import softmax, softmax_backward


def attention(queries: Any, keys: Any, values: Any, is_token: Any) -> tuple[Any, Any]:
    """The output and the weights. Arrays are (batch, length, width); `is_token` is (batch, length).

    A sequence that is all padding gives zeros, not NaN.
    """
    scores = queries @ array_namespace(keys).matrix_transpose(keys)
    weights = softmax(scores, mask=is_token[:, None, :], temperature=keys.shape[-1] ** 0.5)
    return weights @ values, weights


def attention_backward(
    grad: Any, weights: Any, queries: Any, keys: Any, values: Any
) -> tuple[Any, Any, Any]:
    """The gradients to the queries, keys and values. The weights remember the mask."""
    transposed = array_namespace(keys).matrix_transpose
    scores_grad = softmax_backward(
        grad @ transposed(values), weights, temperature=keys.shape[-1] ** 0.5
    )
    return scores_grad @ keys, transposed(scores_grad) @ queries, transposed(weights) @ grad
