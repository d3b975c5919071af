"""A short tour: softmax and its backward along several dims, on each library that is installed."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from unisoftmax import (
    entropy,
    explain,
    fuse,
    log_softmax,
    softmax,
    softmax_backward,
    value_and_grad,
)

np.set_printoptions(precision=4, floatmode="maxprec")
SCORES = np.array(
    [[[-3.9, 0.8, 0.9], [-1.8, 0.3, 0.8]], [[0.2, 0.2, 1.3], [1.0, 1.1, -0.7]]], np.float32
)


def libraries() -> dict[str, Callable[[Any], Any]]:
    modules = {"NumPy": "numpy", "PyTorch": "torch", "JAX": "jax.numpy"}
    found = {name: module for name, module in modules.items() if find_spec(module.split(".")[0])}
    if find_spec("cupy") and import_module("cupy").is_available():
        found["CuPy"] = "cupy"
    return {name: import_module(module).asarray for name, module in found.items()}


@fuse
def capped_entropy(x: Any, cap: float) -> Any:
    return entropy(cap * np.tanh(x / cap))


def main() -> None:
    print(f"x has shape {SCORES.shape}. Each slice along `dim` sums to 1.")
    for dim in (0, 1, -1, (1, 2)):
        print(f"\nsoftmax(x, dim={dim})[0] =\n{softmax(SCORES, dim=dim)[0]}")

    print("\nThe same calls on each library, and the gradient of y[0, 0, 0] to x[0, 0]:")
    grad = np.zeros_like(SCORES)
    grad[0, 0, 0] = 1
    for asarray in libraries().values():
        x = asarray(SCORES)
        y = softmax(x, dim=-1)
        gradient = softmax_backward(asarray(grad), y, dim=-1)
        print(f"  {np.array(gradient[0, 0].tolist())}  {explain(softmax, x, dim=-1)}")

    print("\nLarger arrays take other kernels:")
    for shape, dim in [((256, 1000), -1), ((4, 21, 64, 64), 1), ((1, 50257), -1)]:
        print(
            f"  {shape}, dim={dim}: {explain(softmax, np.zeros(shape, np.float32), dim=dim).reason}"
        )

    print("\nYour own function around ours, as one kernel, and with its gradient:")
    print(" ", explain(capped_entropy, np.zeros((256, 1000), np.float32), 30.0))
    print(" ", *value_and_grad(capped_entropy)(SCORES[0, 0], 2.0))

    print("\nWhere other libraries give 0 or NaN:")
    saturated = np.array([30, 0], np.float32)
    print("  log_softmax([30, 0]) =", log_softmax(saturated))
    print("  its softmax's gradient =", softmax_backward([1, 0], softmax(saturated)))
    print("  a wholly masked row =", softmax(saturated, mask=[False, False]))


if __name__ == "__main__":
    main()
