"""Functions under `fuse`, beside the same written with each framework's own operations."""

from collections.abc import Callable, Iterator
from functools import partial
from math import inf, log, pi
from statistics import geometric_mean
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from examples import fused as ours

from .contenders import compiled_by_torch
from .timing import side_by_side

SHAPES = [(4, 10), (64, 100), (100, 900), (256, 1000), (30_000, 12), (3000, 700), (48, 50257)]


class Recipe(NamedTuple):
    # Of x and o (logits), m (a mask), t (labels), r (one a row), c (one a column), v (the same,
    # positive) and s (one a row, with its axis kept).
    arrays: str
    ours: Callable[..., Any]
    native: Callable[..., Any]  # Of a framework's functions, and the arrays.


def _attention(f: Any, scores: Any, bias: Any, keep: Any, sink: Any) -> Any:
    logits = f.where(keep, 30 * f.tanh((scores + bias) / 30), -inf)
    return f.softmax(f.concat([logits, sink], -1), -1)[:, :-1]


def _z_loss(f: Any, logits: Any, labels: Any) -> Any:
    total = f.logsumexp(logits, -1)
    return (total - f.take(logits, labels[:, None], -1)[:, 0] + 1e-4 * total**2).mean()


def _statistics(f: Any, logits: Any, tokens: Any) -> Any:
    logs = f.log_softmax(logits / 0.7, -1)
    return f.take(logs, tokens[:, None], -1)[:, 0], -(f.exp(logs) * logs).sum(-1)


def _jensen_shannon(f: Any, x: Any, other: Any) -> Any:
    p, q = f.log_softmax(x, -1), f.log_softmax(other, -1)
    mixture = f.logaddexp(p, q) - log(2)
    return (f.exp(p) * (p - mixture) + f.exp(q) * (q - mixture)).sum(-1) / 2


def _e_step(f: Any, points: Any, means: Any, variances: Any, log_weights: Any) -> Any:
    distances = (points[:, None] - means) ** 2 / variances
    joint = log_weights - 0.5 * (distances + f.log(2 * pi * variances))
    total = f.logsumexp(joint, -1)
    return f.exp(joint - total[:, None]), total


def _sinkhorn(f: Any, cost: Any, potential: Any, log_marginal: Any) -> Any:
    return 0.5 * (log_marginal - f.logsumexp((potential - cost) / 0.5, -1))


RECIPES = {
    "attention_weights": Recipe("xoms", ours.attention_weights, _attention),
    "loss_with_z_loss": Recipe("xt", ours.loss_with_z_loss, _z_loss),
    "token_statistics": Recipe("xt", partial(ours.token_statistics, temperature=0.7), _statistics),
    "jensen_shannon": Recipe("xo", ours.jensen_shannon, _jensen_shannon),
    "e_step": Recipe("rcvc", ours.e_step, _e_step),
    "sinkhorn_step": Recipe("xcr", partial(ours.sinkhorn_step, blur=0.5, axis=1), _sinkhorn),
}


def fused() -> Iterator[dict[str, str]]:
    """fuse, µs. Ratios: PyTorch or JAX, torch.compile, and the undecorated function, over ours"""
    ratios: dict[str, list[float]] = {}
    for name, recipe in RECIPES.items():
        for shape in SHAPES:
            times = side_by_side(_checked(_calls(recipe, _arrays(recipe.arrays, shape))))
            tensor = times["tensor"]
            found = {
                "best peer": min(times["PyTorch"], times["JAX"]) / tensor,
                "vs compiled": times["compiled"] / tensor,
                "undecorated": times["plain PyTorch"] / tensor,
                "on NumPy": times["plain NumPy"] / times["array"],
            }
            for key, ratio in found.items():
                ratios.setdefault(key, []).append(ratio)
            shown = {key: f"{time * 1e6:,.1f}" for key, time in times.items() if "plain" not in key}
            yield {"case": f"{name} {shape}", **shown, **{k: f"{r:.2f}" for k, r in found.items()}}
    yield {"case": "mean", **{key: f"{geometric_mean(r):.2f}" for key, r in ratios.items()}}
    yield {"case": "worst", **{key: f"{min(r):.2f}" for key, r in ratios.items()}}


def _calls(recipe: Recipe, arrays: list[Any]) -> dict[str, Callable[[], Any]]:
    import jax
    import torch

    jnp, shared = jax.numpy, ("where", "tanh", "exp", "log", "logaddexp")
    on_torch = SimpleNamespace(
        **{name: getattr(torch, name) for name in (*shared, "softmax", "log_softmax", "logsumexp")},
        concat=torch.cat,
        take=torch.take_along_dim,
    )
    on_jax = SimpleNamespace(
        **{name: getattr(jnp, name) for name in shared},
        **{name: getattr(jax.nn, name) for name in ("softmax", "log_softmax", "logsumexp")},
        concat=jnp.concatenate,
        take=jnp.take_along_axis,
    )
    tensors, on_device = [torch.tensor(a) for a in arrays], [jnp.asarray(a) for a in arrays]
    native, jitted = partial(recipe.native, on_torch), jax.jit(partial(recipe.native, on_jax))
    decorated = getattr(recipe.ours, "func", recipe.ours)
    plain = partial(decorated.__wrapped__, **getattr(recipe.ours, "keywords", {}))  # type: ignore[union-attr]
    return {
        "array": partial(recipe.ours, *arrays),
        "tensor": partial(recipe.ours, *tensors),
        "plain NumPy": partial(plain, *arrays),
        "plain PyTorch": partial(plain, *tensors),
        "PyTorch": partial(native, *tensors),
        "JAX": lambda: jax.block_until_ready(jitted(*on_device)),
        "compiled": partial(compiled_by_torch(native), *tensors),
    }


def _checked(calls: dict[str, Callable[[], Any]]) -> dict[str, Callable[[], Any]]:
    def flat(results: Any) -> Any:
        return np.concatenate(
            [np.ravel(r) for r in (results if type(results) is tuple else [results])]
        )

    expected = flat(calls["PyTorch"]())
    for name, call in calls.items():
        if abs(flat(call()) - expected).max() > 1e-4 * abs(expected).max():
            raise AssertionError(f"{name} disagrees with PyTorch")
    return calls


def _arrays(letters: str, shape: tuple[int, int]) -> list[Any]:
    rng, (rows, columns) = np.random.default_rng(0), shape
    shapes = {"x": shape, "o": shape, "r": (rows,), "c": (columns,), "s": (rows, 1)}
    others = {
        "m": rng.random(shape) < 0.8,
        "t": rng.integers(columns, size=rows),
        "v": rng.uniform(0.5, 2, columns).astype(np.float32),
    }
    return [
        others[letter] if letter in others else 3 * rng.standard_normal(shapes[letter], np.float32)
        for letter in letters
    ]
