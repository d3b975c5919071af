"""The E-step of a Gaussian mixture with diagonal covariances."""

from math import pi
from typing import Any

from array_api_compat import array_namespace

from unisoftmax import fuse, logsumexp, softmax


def e_step(points: Any, means: Any, variances: Any, log_weights: Any) -> tuple[Any, Any]:
    """Each point's responsibilities and its log-likelihood, also where every density underflows."""
    # Two kernels, since one reduces along the features and the other along the components.
    return _normalized(_log_densities(points, means, variances), log_weights)


@fuse
def _log_densities(points: Any, means: Any, variances: Any) -> Any:
    xp = array_namespace(points)
    gaps = points[:, None, :] - means
    return -0.5 * xp.sum(gaps * gaps / variances + xp.log(2 * pi * variances), axis=-1)


@fuse
def _normalized(log_densities: Any, log_weights: Any) -> tuple[Any, Any]:
    joint = log_densities + log_weights
    return softmax(joint), logsumexp(joint)
