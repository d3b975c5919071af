"""Sample the next token for a batch of requests, each with its own temperature."""

from typing import Any

from array_api_compat import array_namespace

from unisoftmax import log_softmax


def sample(logits: Any, temperatures: Any, allowed: Any, uniform: Any) -> Any:
    """One token a row, by the Gumbel-max trick. `uniform` holds a random number for each logit.

    A tiny temperature is safe, and gives the best allowed token.
    """
    xp = array_namespace(logits)
    scores = log_softmax(logits, mask=allowed, temperature=temperatures[:, None])
    return xp.argmax(scores - xp.log(-xp.log(uniform)), axis=-1)
