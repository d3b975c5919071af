"""distilgpt2 on a paragraph: its logits on every library, the model on our functions, and a
distillation step.

It downloads distilbert/distilgpt2 (350 MB) from Hugging Face, and fails if anything disagrees.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from distillation import compare_distillation
from tour import libraries
from transformers import AttentionInterface, AutoModelForCausalLM, AutoTokenizer
from unisoftmax_conformance import oracle

from unisoftmax import cross_entropy, explain, softmax, softmax_backward

MODEL = "distilbert/distilgpt2"
PARAGRAPH = (
    "The ferry left the harbour an hour before dawn. Most of the passengers slept, but a few stood "
    "at the rail and watched the lights of the town sink into the water. By the time the sun came "
    "up there was nothing to see in any direction, and the cook had begun to fry onions."
)


def compare_libraries(logits: Any) -> None:
    grad = np.random.default_rng(0).standard_normal(logits.shape, np.float32)
    expected, reference = oracle.softmax(logits), softmax(logits)
    print(f"Logits of shape {logits.shape}; errors as a share of the bound, against the oracle")
    for name, asarray in libraries().items():
        x = asarray(logits)
        y = softmax(x)
        y, gradient = _on_host(y), _on_host(softmax_backward(asarray(grad), y))
        verdicts = expected.judge(y), oracle.softmax_backward(grad, y).judge(gradient)
        assert not any(verdict.fault for verdict in verdicts), verdicts
        ulps = np.max(abs(y - reference) / np.spacing(reference))
        print(
            f"  {name:8} softmax {verdicts[0].ratio:.2f}, backward {verdicts[1].ratio:.2f}, "
            f"{ulps:.0f} ulps from NumPy's; {explain(softmax, x)}"
        )


def our_attention(
    module: Any, query: Any, key: Any, value: Any, attention_mask: Any, **_: Any
) -> tuple[Any, Any]:
    scores = query @ key.mT
    causal = torch.ones(scores.shape[-2:], dtype=torch.bool).tril()
    options = {"mask": causal, "temperature": query.shape[-1] ** 0.5}
    assert explain(softmax, scores, **options).fused
    weights = softmax(scores, **options)
    return (weights @ value).transpose(1, 2), weights


def our_loss(model: Any, tokens: Any) -> Any:
    return cross_entropy(model(tokens).logits[:, :-1], tokens[:, 1:], reduction="mean")


def original_loss(model: Any, tokens: Any) -> Any:
    return model(tokens, labels=tokens).loss


def float64_loss(model: Any, tokens: Any) -> Any:
    return torch.nn.functional.cross_entropy(model.double()(tokens).logits[0, :-1], tokens[0, 1:])


def differentiated(
    attention: str, loss_of: Callable[..., Any], tokens: Any
) -> tuple[float, list[Any]]:
    model = AutoModelForCausalLM.from_pretrained(MODEL, attn_implementation=attention).eval()
    loss = loss_of(model, tokens)
    return loss.item(), list(torch.autograd.grad(loss, list(model.parameters())))


def compare_training(tokens: Any) -> None:
    """Float32 rounding is measured: it is how far the original is from itself in float64."""
    AttentionInterface.register("unisoftmax", our_attention)
    ours = differentiated("unisoftmax", our_loss, tokens)
    original = differentiated("eager", original_loss, tokens)
    exact = differentiated("sdpa", float64_loss, tokens)

    def distance(gradients: list[Any], others: list[Any]) -> float:
        return max(float((a - b).norm() / b.norm()) for a, b in zip(gradients, others, strict=True))

    rounding, apart = distance(original[1], exact[1]), distance(ours[1], original[1])
    print(f"Loss: ours {ours[0]:.7f}, the original {original[0]:.7f}, in float64 {exact[0]:.7f}")
    print(
        f"Gradients, worst parameter: ours are {apart:.1e} from the original's and "
        f"{distance(ours[1], exact[1]):.1e} from float64's; "
        f"the original's are {rounding:.1e} from it"
    )
    assert abs(ours[0] / exact[0] - 1) <= 16 * np.finfo(np.float32).eps
    assert distance(ours[1], exact[1]) <= rounding


def _on_host(array: Any) -> Any:
    return array.get() if hasattr(array, "get") else np.asarray(array)


def main() -> None:
    tokens = AutoTokenizer.from_pretrained(MODEL)(PARAGRAPH, return_tensors="pt").input_ids
    with torch.no_grad():
        compare_libraries(AutoModelForCausalLM.from_pretrained(MODEL)(tokens).logits[0].numpy())
    compare_training(tokens)
    batch = torch.cat([tokens.roll(shift, 1) for shift in range(8)])
    compare_distillation(AutoModelForCausalLM.from_pretrained(MODEL).eval(), batch)


if __name__ == "__main__":
    main()
