"""One accurate, fast softmax for NumPy, PyTorch, JAX, CuPy and any array-API library."""

from ._api import (
    cross_entropy,
    cross_entropy_backward,
    entropy,
    kl_divergence,
    log_softmax,
    log_softmax_backward,
    logsumexp,
    logsumexp_backward,
    softmax,
    softmax_backward,
    softmax_jacobian,
)
from ._call.explain import Explanation, explain
from ._call.fuse import fuse
from ._call.portable import portable
from ._call.value_and_grad import value_and_grad

__version__ = "0.2.0.dev0"

__all__ = [
    "Explanation",
    "cross_entropy",
    "cross_entropy_backward",
    "entropy",
    "explain",
    "fuse",
    "kl_divergence",
    "log_softmax",
    "log_softmax_backward",
    "logsumexp",
    "logsumexp_backward",
    "portable",
    "softmax",
    "softmax_backward",
    "softmax_jacobian",
    "value_and_grad",
]
