"""One step of distilling distilgpt2 into its first four layers, beside the same in plain PyTorch.

The loss is a smoothed cross-entropy, the divergence from the teacher at a temperature, and a small
reward for entropy. `language_model.py` runs it.
"""

import copy
import statistics
import time
from collections.abc import Callable
from itertools import accumulate
from typing import Any

import torch
import torch.nn.functional as F

from unisoftmax import cross_entropy, entropy, explain, fuse, kl_divergence

SMOOTHING, HEAT, REWARD = 0.1, 2.0, 0.01


def our_loss(student: Any, teacher: Any, labels: Any) -> Any:
    hard = cross_entropy(student, labels, label_smoothing=SMOOTHING, reduction="mean")
    soft = kl_divergence(teacher, student, temperature=HEAT).mean()
    return hard + HEAT**2 * soft - REWARD * entropy(student).mean()


def plain_loss(student: Any, teacher: Any, labels: Any) -> Any:
    hard = F.cross_entropy(student, labels, label_smoothing=SMOOTHING)
    logs = [F.log_softmax(logits / HEAT, -1) for logits in (student, teacher)]
    soft = F.kl_div(*logs, reduction="batchmean", log_target=True)
    own = F.log_softmax(student, -1)
    return hard + HEAT**2 * soft + REWARD * (own.exp() * own).sum(-1).mean()


LOSSES = {"plain PyTorch": plain_loss, "ours": our_loss, "ours, fused": fuse(our_loss)}


def compare_distillation(teacher: Any, tokens: Any) -> None:
    student = copy.deepcopy(teacher)
    del student.transformer.h[4:]
    labels, parameters = tokens[:, 1:].flatten(), list(student.parameters())

    def logits_of(model: Any) -> Any:
        return model(tokens[:, :-1], use_cache=False).logits.flatten(0, 1)

    with torch.no_grad():
        taught, learned = logits_of(teacher), logits_of(student).requires_grad_()
    assert explain(LOSSES["ours, fused"], learned, taught, labels).fused
    exact = plain_loss(learned.double(), taught.double(), labels)
    (exact_gradient,) = torch.autograd.grad(exact, learned)

    print(f"A distillation step on logits of shape {tuple(learned.shape)}")
    for name, loss in LOSSES.items():

        def alone(loss: Callable[..., Any] = loss) -> Any:
            return torch.autograd.grad(loss(learned, taught, labels), learned)[0]

        def whole(loss: Callable[..., Any] = loss) -> Any:
            return torch.autograd.grad(loss(logits_of(student), taught, labels), parameters)

        error = float((alone() - exact_gradient).norm() / exact_gradient.norm())
        assert error < (1e-4 if loss is plain_loss else 1e-6), error
        print(
            f"  {name:14} the loss and its gradient: {_cost(alone)}, {error:.0e} from float64; "
            f"the whole step: {_cost(whole)}"
        )


def _cost(step: Callable[[], Any]) -> str:
    """The median time, and the most memory that the step's tensors hold at once."""
    seconds = []
    for _ in range(5):
        start = time.perf_counter()
        step()
        seconds.append(time.perf_counter() - start)
    with torch.profiler.profile(profile_memory=True) as profile:
        step()
    events = [e for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"]
    peak = max(accumulate(e.nbytes() for e in sorted(events, key=lambda e: e.start_ns())))
    return f"{statistics.median(seconds) * 1e3:.0f} ms and {peak / 1e6:.0f} MB"
