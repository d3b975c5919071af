"""A segmentation head: one distribution over the channels of each pixel."""

from typing import Any

from unisoftmax import cross_entropy, softmax

UNLABELLED = 255


def head(logits: Any, labels: Any, channels: int = 1) -> tuple[Any, Any]:
    """Class probabilities, and the mean loss of the labelled pixels. Pass `channels=-1` for NHWC.

    An NCHW tensor stored channels-last is read where it is, and its result is stored the same way.
    """
    loss = cross_entropy(logits, labels, dim=channels, ignore_index=UNLABELLED, reduction="mean")
    return softmax(logits, dim=channels), loss
