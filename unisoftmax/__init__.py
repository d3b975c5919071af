"""One accurate, fast softmax for NumPy, PyTorch, JAX, CuPy and any array-API library."""

from typing import TYPE_CHECKING, Any

from . import _loading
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
from ._call.portable import portable

if TYPE_CHECKING:
    from ._call.fuse import fuse
    from ._call.value_and_grad import value_and_grad
else:

    def __getattr__(name: str) -> Any:
        """The tracer would be a third of the import's time, so it waits until it is asked for."""
        if name not in ("fuse", "value_and_grad"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(_loading.module(f"._call.{name}", __name__), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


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
