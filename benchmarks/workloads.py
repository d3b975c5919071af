"""Each job, as unisoftmax does it and as each peer's users would.

A peer is a function of its library, the axis and the job's arrays.
"""

from collections.abc import Callable
from math import inf
from typing import Any, NamedTuple

import numpy as np

import unisoftmax as us

TEMPERATURE = 0.7
Job = Callable[..., Any]


class Workload(NamedTuple):
    # Of x, g (a gradient), y, l (its logarithm), p (a saturated y), m (a mask), t (labels) and
    # s (one g a slice).
    arrays: str
    ours: Job
    scipy: Job  # Given NumPy and scipy.special, or CuPy and its twin.
    torch: Job
    jax: Job
    floor: Job  # Moves the same bytes once. Given NumPy, PyTorch or CuPy.
    onnx: tuple[str, ...] = ()


def _copy(xp: Any, x: Any, *_: Any) -> Any:
    return x.clone() if hasattr(x, "clone") else x.copy(order="K")


def _add(xp: Any, a: Any, b: Any) -> Any:
    return a + b


def _read(xp: Any, x: Any) -> Any:
    return x.max()


def _ours_loss(axis: int, x: Any, t: Any) -> Any:
    us.cross_entropy(x, t, axis)
    return us.cross_entropy_backward(1.0, x, t, axis)


def _scipy_loss(xp: Any, special: Any, axis: int, x: Any, t: Any) -> Any:
    t, logs = xp.expand_dims(t, axis), special.log_softmax(x, axis)
    chosen, gradient = xp.take_along_axis(logs, t, axis), xp.exp(logs)
    xp.put_along_axis(gradient, t, xp.expm1(chosen), axis)
    return gradient


def _torch_loss(torch: Any, axis: int, x: Any, t: Any) -> Any:
    x = x.movedim(axis, 1) if axis == 0 or x.ndim == 2 else x
    if axis == -1:
        x, t = x.flatten(0, -2), t.flatten()
    return torch.nn.functional.cross_entropy(x, t, reduction="none")


def _jax_loss(jax: Any, axis: int, x: Any, t: Any) -> Any:
    def loss(x: Any) -> Any:
        chosen = jax.numpy.take_along_axis(x, jax.numpy.expand_dims(t, axis), axis)
        return (jax.nn.logsumexp(x, axis) - chosen.squeeze(axis)).sum()

    return jax.value_and_grad(loss)(x)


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
    # The loss and its gradient. PyTorch's side gives the loss, and autograd the gradient.
    "cross_entropy": Workload("xt", _ours_loss, _scipy_loss, _torch_loss, _jax_loss, _copy),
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
        return rng.standard_normal(shape, np.float32)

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
        "g": lambda: normal(shape),
        "y": lambda: us.softmax(normal(shape), axis),
        "l": lambda: us.log_softmax(normal(shape), axis),
        "p": saturated,
        "m": mask,
        "t": lambda: rng.integers(shape[axis], size=kept).squeeze(axis),
        "s": lambda: normal(kept),
    }
    return [makers[letter]() for letter in letters]
