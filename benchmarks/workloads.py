"""Each job, as unisoftmax does it and as each peer's users would.

A peer is a function of its library, the axis and the job's arrays.
"""

from collections.abc import Callable
from math import inf, prod
from typing import Any, NamedTuple

import numpy as np

import unisoftmax as us

TEMPERATURE = 0.7
Job = Callable[..., Any]


class Workload(NamedTuple):
    # Of x, g (a gradient), y, l (its logarithm), p (a saturated y), m (a mask), t (labels),
    # s (one g a slice), o (other logits) and w (weights).
    arrays: str
    ours: Job
    scipy: Job  # Given NumPy and scipy.special, or CuPy and its twin.
    torch: Job
    jax: Job
    floor: Job  # Moves the same bytes once. Given NumPy, PyTorch or CuPy.
    onnx: tuple[str, ...] = ()
    # Ours, for a framework to differentiate. `torch` is then the loss alone too.
    loss: Job | None = None


def _copy(xp: Any, x: Any, *_: Any) -> Any:
    return x.clone() if hasattr(x, "clone") else x.copy(order="K")


def _add(xp: Any, a: Any, b: Any) -> Any:
    return a + b


def _read(xp: Any, *arrays: Any) -> Any:
    return [array.max() for array in arrays]


def _loss_workload(smoothing: float, reduction: Any) -> Workload:
    """The loss and its gradient."""

    def ours(axis: int, x: Any, t: Any) -> Any:
        return us.cross_entropy(x, t, axis, label_smoothing=smoothing, reduction=reduction)

    def scipy(xp: Any, special: Any, axis: int, x: Any, t: Any) -> Any:
        t, logs = xp.expand_dims(t, axis), special.log_softmax(x, axis)
        chosen, gradient = xp.take_along_axis(logs, t, axis), xp.exp(logs)
        xp.put_along_axis(gradient, t, xp.expm1(chosen) + smoothing, axis)
        if smoothing:
            chosen = (1 - smoothing) * chosen + smoothing * logs.mean(axis, keepdims=True)
            gradient -= smoothing / x.shape[axis]
        if reduction == "mean":
            gradient /= t.size
        return gradient

    def torch(torch: Any, axis: int, x: Any, t: Any) -> Any:
        x = x.movedim(axis, 1) if axis == 0 or x.ndim == 2 else x
        if axis == -1:
            x, t = x.flatten(0, -2), t.flatten()
        return torch.nn.functional.cross_entropy(
            x, t, label_smoothing=smoothing, reduction=reduction
        )

    def jax(jax: Any, axis: int, x: Any, t: Any) -> Any:
        def loss(x: Any) -> Any:
            chosen = jax.numpy.take_along_axis(x, jax.numpy.expand_dims(t, axis), axis).squeeze(
                axis
            )
            chosen = (1 - smoothing) * chosen + smoothing * x.mean(axis) if smoothing else chosen
            losses = jax.nn.logsumexp(x, axis) - chosen
            return losses.mean() if reduction == "mean" else losses.sum()

        return jax.value_and_grad(loss)(x)

    return Workload("xt", us.value_and_grad(ours, 1), scipy, torch, jax, _copy, loss=ours)


def _entropy(exp: Job, logs: Any, axis: int) -> Any:
    return -(exp(logs) * logs).sum(axis)


def _divergence(exp: Job, log_softmax: Job, axis: int, x: Any, other: Any) -> Any:
    logs = log_softmax(x, axis)
    return (exp(logs) * (logs - log_softmax(other, axis))).sum(axis)


def pulled_back(jax: Any, function: Job, x: Any, g: Any) -> Any:
    y, pull_back = jax.vjp(function, x)
    return y, *pull_back(g)


def _plain_backward(axis: int, g: Any, y: Any) -> Any:
    return y * (g - (g * y).sum(axis, keepdims=True))


WORKLOADS = {
    "softmax": Workload(
        "x",
        lambda axis, x: us.softmax(x, axis),
        lambda xp, special, axis, x: special.softmax(x, axis),
        lambda torch, axis, x: torch.softmax(x, axis),
        lambda jax, axis, x: jax.nn.softmax(x, axis),
        _copy,
        ("Softmax",),
    ),
    "log_softmax": Workload(
        "x",
        lambda axis, x: us.log_softmax(x, axis),
        lambda xp, special, axis, x: special.log_softmax(x, axis),
        lambda torch, axis, x: torch.log_softmax(x, axis),
        lambda jax, axis, x: jax.nn.log_softmax(x, axis),
        _copy,
        ("LogSoftmax",),
    ),
    "logsumexp": Workload(
        "x",
        lambda axis, x: us.logsumexp(x, axis),
        lambda xp, special, axis, x: special.logsumexp(x, axis),
        lambda torch, axis, x: torch.logsumexp(x, axis),
        lambda jax, axis, x: jax.nn.logsumexp(x, axis),
        _read,
        ("ReduceLogSumExp",),
    ),
    "masked": Workload(
        "xm",
        lambda axis, x, m: us.softmax(x, axis, mask=m, temperature=TEMPERATURE),
        lambda xp, special, axis, x, m: special.softmax(xp.where(m, x / TEMPERATURE, -inf), axis),
        lambda torch, axis, x, m: torch.softmax(torch.where(m, x / TEMPERATURE, -inf), axis),
        lambda jax, axis, x, m: jax.nn.softmax(jax.numpy.where(m, x / TEMPERATURE, -inf), axis),
        _copy,
        ("Div", "Where", "Softmax"),
    ),
    "softmax_backward": Workload(
        "gy",
        lambda axis, g, y: us.softmax_backward(g, y, axis),
        lambda xp, special, axis, g, y: _plain_backward(axis, g, y),
        lambda torch, axis, g, y: torch._softmax_backward_data(g, y, axis, y.dtype),
        lambda jax, axis, g, y: _plain_backward(axis, g, y),
        _add,
    ),
    "log_softmax_backward": Workload(
        "gl",
        lambda axis, g, y: us.log_softmax_backward(g, y, axis),
        lambda xp, special, axis, g, y: g - xp.exp(y) * g.sum(axis, keepdims=True),
        lambda torch, axis, g, y: torch._log_softmax_backward_data(g, y, axis, y.dtype),
        lambda jax, axis, g, y: g - jax.numpy.exp(y) * g.sum(axis, keepdims=True),
        _add,
    ),
    "logsumexp_backward": Workload(
        "xs",
        lambda axis, x, s: us.logsumexp_backward(s, x, axis, keepdims=True),
        lambda xp, special, axis, x, s: special.softmax(x, axis) * s,
        lambda torch, axis, x, s: torch.softmax(x, axis).mul_(s),
        lambda jax, axis, x, s: jax.nn.softmax(x, axis) * s,
        _copy,
    ),
    "cross_entropy": _loss_workload(0.0, "none"),
    "smoothed_mean_loss": _loss_workload(0.1, "mean"),
    "entropy": Workload(
        "x",
        lambda axis, x: us.entropy(x, axis),
        lambda xp, special, axis, x: _entropy(xp.exp, special.log_softmax(x, axis), axis),
        lambda torch, axis, x: _entropy(torch.exp, x.log_softmax(axis), axis),
        lambda jax, axis, x: _entropy(jax.numpy.exp, jax.nn.log_softmax(x, axis), axis),
        _read,
    ),
    "kl_divergence": Workload(
        "xo",
        lambda axis, x, o: us.kl_divergence(x, o, axis),
        lambda xp, special, *given: _divergence(xp.exp, special.log_softmax, *given),
        lambda torch, *given: _divergence(torch.exp, torch.log_softmax, *given),
        lambda jax, *given: _divergence(jax.numpy.exp, jax.nn.log_softmax, *given),
        _read,
    ),
    "weighted_logsumexp": Workload(
        "xw",
        lambda axis, x, w: us.logsumexp(x, axis, weights=w),
        lambda xp, special, axis, x, w: special.logsumexp(x, axis, b=w),
        lambda torch, axis, x, w: torch.logsumexp(x + w.log(), axis),
        lambda jax, axis, x, w: jax.nn.logsumexp(x, axis, b=w),
        _read,
    ),
    "softmax_with_gradient": Workload(
        "xg",
        lambda axis, x, g: us.softmax_backward(g, us.softmax(x, axis), axis),
        lambda xp, special, axis, x, g: _plain_backward(axis, g, special.softmax(x, axis)),
        lambda torch, axis, x, g: torch._softmax_backward_data(g, x.softmax(axis), axis, x.dtype),
        lambda jax, axis, x, g: pulled_back(jax, lambda x: jax.nn.softmax(x, axis), x, g),
        _add,
    ),
}
WORKLOADS["saturated_backward"] = WORKLOADS["softmax_backward"]._replace(arrays="gp")


def host_arrays(letters: str, shape: tuple[int, ...], axis: int) -> list[Any]:
    rng = np.random.default_rng(0)
    kept = list(shape)
    kept[axis] = 1

    def normal(shape: Any) -> Any:
        drawn = min(prod(shape), 2**24 + 43)  # A GPU's arrays would take seconds each to draw.
        return np.resize(rng.standard_normal(drawn, np.float32), shape)

    def mask() -> Any:
        keep = (
            rng.random(shape[-2:] if axis == -1 else shape[axis:]) < 0.8
        )  # Shared, as in attention.
        keep[(..., 0) if axis == -1 else 0] = True
        return keep

    def saturated() -> Any:
        x = normal(shape)
        np.put_along_axis(x, rng.integers(shape[axis], size=kept), np.log(shape[axis]) + 6, axis)
        return us.softmax(x, axis)

    makers: dict[str, Callable[[], Any]] = {
        "x": lambda: normal(shape) * 3,
        "o": lambda: normal(shape) * 3,
        "w": lambda: rng.random(shape, np.float32) + 0.1,
        "g": lambda: normal(shape),
        "y": lambda: us.softmax(normal(shape), axis),
        "l": lambda: us.log_softmax(normal(shape), axis),
        "p": saturated,
        "m": mask,
        "t": lambda: rng.integers(shape[axis], size=kept).squeeze(axis),
        "s": lambda: normal(kept),
    }
    return [makers[letter]() for letter in letters]
