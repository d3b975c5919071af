"""Variants of softmax as ordinary array-API code. On NumPy, PyTorch and CuPy each is one kernel."""

from math import pi
from typing import Any

from array_api_compat import array_namespace

from unisoftmax import cross_entropy, entropy, fuse, kl_divergence, log_softmax, logsumexp, softmax


@fuse
def attention_weights(scores: Any, bias: Any, keep: Any, sink: Any, cap: float = 30.0) -> Any:
    """Capped and biased. The sink is one more logit a row, which takes weight from the rest."""
    xp = array_namespace(scores)
    logits = cap * xp.tanh((scores + bias) / cap)
    total = logsumexp(logits, mask=keep, keepdims=True)
    return softmax(logits, mask=keep) * xp.exp(total - xp.logaddexp(total, sink))


@fuse
def loss_with_z_loss(logits: Any, labels: Any, strength: float = 1e-4) -> Any:
    """The mean loss, and a penalty that keeps the logits' normaliser near 0."""
    xp = array_namespace(logits)
    return xp.mean(cross_entropy(logits, labels) + strength * logsumexp(logits) ** 2)


@fuse
def token_statistics(logits: Any, tokens: Any, temperature: float = 1.0) -> tuple[Any, Any]:
    """The log-probability of each sampled token, and the entropy of the policy there."""
    loss = cross_entropy(logits, tokens, temperature=temperature)
    return -loss, entropy(logits, temperature=temperature)


@fuse
def jensen_shannon(x: Any, other: Any) -> Any:
    """The mean divergence of two softmaxes from their mixture."""
    mixture = array_namespace(x).logaddexp(log_softmax(x), log_softmax(other))
    return (kl_divergence(x, mixture) + kl_divergence(other, mixture)) / 2


@fuse
def e_step(points: Any, means: Any, variances: Any, log_weights: Any) -> tuple[Any, Any]:
    """For a Gaussian mixture on the line: each point's responsibilities and its log-likelihood."""
    xp = array_namespace(points)
    distances = (points[:, None] - means) ** 2 / variances
    joint = log_weights - 0.5 * (distances + xp.log(2 * pi * variances))
    return softmax(joint), logsumexp(joint)


@fuse
def sinkhorn_step(cost: Any, potential: Any, log_marginal: Any, blur: float, axis: int) -> Any:
    """One side's potential from the other's, which lies along `axis` of the cost matrix."""
    potential = array_namespace(cost).expand_dims(potential, axis=1 - axis)
    return blur * (log_marginal - logsumexp(potential - cost, axis, temperature=blur))
