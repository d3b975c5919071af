"""A segmentation head: one distribution over the channels of each pixel."""

from typing import Any

from unisoftmax import cross_entropy, softmax

UNLABELLED = 255


def head(logits: Any, labels: Any, channels: int = 1) -> tuple[Any, Any]:
    """Class probabilities and each pixel's loss. Pass `channels=-1` for NHWC.

    An NCHW tensor stored channels-last is read where it is, and its result is stored the same way.
    """
    return softmax(logits, dim=channels), cross_entropy(
        logits, labels, dim=channels, ignore_index=UNLABELLED
    )
