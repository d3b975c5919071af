"""The E-step of a Gaussian mixture with diagonal covariances."""

from math import pi
from typing import Any

from array_api_compat import array_namespace

from unisoftmax import logsumexp, softmax


def e_step(points: Any, means: Any, variances: Any, log_weights: Any) -> tuple[Any, Any]:
    """Each point's responsibilities and its log-likelihood, also where every density underflows."""
    xp = array_namespace(points)
    gaps = points[:, None, :] - means
    joint = log_weights - 0.5 * xp.sum(
        gaps * gaps / variances + xp.log(2 * pi * variances), axis=-1
    )
    return softmax(joint), logsumexp(joint)
