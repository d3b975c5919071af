"""Whole jitted JAX steps, where a call that XLA cannot join to its neighbours has a price."""

from collections.abc import Callable, Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import unisoftmax as us

from .timing import side_by_side


def _native_loss(x: Any, labels: Any) -> Any:
    return jax.nn.logsumexp(x, -1) - jnp.take_along_axis(x, labels[:, None], -1)[:, 0]


NATIVE = SimpleNamespace(
    softmax=lambda x, mask: jax.nn.softmax(x, where=mask),
    logsumexp=jax.nn.logsumexp,
    cross_entropy=_native_loss,
)


def attention(api: Any, q: Any, k: Any, v: Any) -> Any:
    causal = jnp.tri(q.shape[-2], dtype=bool)
    return (api.softmax(q @ k.mT * q.shape[-1] ** -0.5, mask=causal) @ v).sum()


def classifier(api: Any, weights: Any, bias: Any, features: Any) -> Any:
    labels = jnp.arange(len(features)) % len(bias)
    return api.cross_entropy((features @ weights + bias) / 0.7, labels).mean()


def crf(api: Any, transitions: Any, emissions: Any) -> Any:
    def advance(scores: Any, emitted: Any) -> tuple[Any, None]:
        return api.logsumexp(scores[:, :, None] + transitions, 1) + emitted, None

    return api.logsumexp(jax.lax.scan(advance, emissions[0], emissions[1:])[0], -1).sum()


STEPS: list[tuple[Callable[..., Any], list[tuple[int, ...]]]] = [
    (attention, [(2, 4, 64, 32)] * 3),
    (attention, [(4, 8, 512, 64)] * 3),
    (classifier, [(64, 10), (10,), (128, 64)]),
    (classifier, [(256, 8000), (8000,), (256, 256)]),
    (crf, [(5, 5), (200, 1, 5)]),
    (crf, [(9, 9), (100, 8, 9)]),
    (crf, [(32, 32), (100, 32, 32)]),
]


def steps() -> Iterator[dict[str, str]]:
    """Jitted steps, in µs: the value alone, and with its gradients."""
    rng = np.random.default_rng(0)
    for step, shapes in STEPS:
        arrays = [jnp.asarray(rng.standard_normal(shape, np.float32) / 2) for shape in shapes]
        for name, transform in ("value", _value), ("with gradients", _with_gradients):
            jitted = {"ours": partial(step, us), "native": partial(step, NATIVE)}
            calls = {k: partial(_waited, jax.jit(transform(f)), arrays) for k, f in jitted.items()}
            for ours, native in zip(*(jax.tree.leaves(c()) for c in calls.values()), strict=True):
                np.testing.assert_allclose(ours, native, atol=1e-3 * abs(native).max())
            times = side_by_side(calls)
            yield {
                "case": f"{step.__name__} {shapes[-1]}, {name}",
                **{key: f"{time * 1e6:,.0f}" for key, time in times.items()},
                "native / ours": f"{times['native'] / times['ours']:.2f}",
            }


def _value(step: Callable[..., Any]) -> Callable[..., Any]:
    return step


def _with_gradients(step: Callable[..., Any]) -> Any:
    return jax.value_and_grad(step, (0, 1))


def _waited(function: Callable[..., Any], arrays: list[Any]) -> Any:
    return jax.block_until_ready(function(*arrays))
