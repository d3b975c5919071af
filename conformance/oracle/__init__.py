"""The true value and the entrywise bound of every function, for inputs of any size.

Each function takes NumPy arrays and the arguments of its namesake in unisoftmax, and returns an
`Expected`. `dtype` is a name or a NumPy type. Nothing here is shared with the library.

>>> x = np.array([0, -30], np.float32)
>>> log_softmax(x).check(np.array([-9.357623e-14, -30], np.float32))
"""

from .expected import Expected, Verdict
from .functions import (
    log_softmax,
    log_softmax_backward,
    softmax,
    softmax_backward,
    softmax_jacobian,
    temperature_gradient,
)
from .losses import cross_entropy, cross_entropy_backward, target_gradient
from .measures import entropy, entropy_gradient, kl_divergence, kl_divergence_gradients
from .sums import logsumexp, logsumexp_backward, weights_gradient

__all__ = [
    "Expected",
    "Verdict",
    "cross_entropy",
    "cross_entropy_backward",
    "entropy",
    "entropy_gradient",
    "kl_divergence",
    "kl_divergence_gradients",
    "log_softmax",
    "log_softmax_backward",
    "logsumexp",
    "logsumexp_backward",
    "softmax",
    "softmax_backward",
    "softmax_jacobian",
    "target_gradient",
    "temperature_gradient",
    "weights_gradient",
]
