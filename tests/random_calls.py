"""Random calls of every function, on guarded memory, judged by the oracle.

A recipe fixes what kernels are compiled for; each of its calls has a shape and values of its own.
"""

from math import prod
from typing import NamedTuple

import ml_dtypes  # noqa: F401  (gives NumPy its bfloat16)
import numpy as np
from hypothesis import strategies as st

import unisoftmax
from conformance import oracle
from conformance.checks._inputs import WITH_OUT
from tests.guarded import guarded, surroundings

FLOATS = ["float32", "float64", "float16", "bfloat16"]
FUNCTIONS = [
    f"{name}{suffix}"
    for name in ("softmax", "log_softmax", "logsumexp", "cross_entropy")
    for suffix in ("", "_backward")
] + ["entropy", "kl_divergence"]
STYLES = ["dense", "dense", "dense", "permuted", "stepped", "reversed", "padded", "misaligned"]
LENGTHS = [1, 2, 3, 7, 10, 16, 17, 24, 31, 32, 33, 64, 65, 129, 1000, 1031, 4097, 9217, 40001]


class Recipe(NamedTuple):
    function: str
    dtype: str
    result: str | None
    mask: bool
    temperature: str | None
    labels: str | None
    out: str | None
    styles: tuple[str, str]
    seed: int
    weighted: bool = False
    smoothing: float = 0.0
    reduction: str = "none"


recipes = st.builds(
    Recipe,
    st.sampled_from(FUNCTIONS),
    st.sampled_from(FLOATS),
    st.sampled_from([None] * 8 + FLOATS),
    st.booleans(),
    st.sampled_from([None, "number", "array"]),
    st.sampled_from([None, "int64", "int32", "uint8"]),
    st.sampled_from([None, "apart", "in place", "overlapping"]),
    st.tuples(st.sampled_from([*STYLES, "broadcast"]), st.sampled_from([*STYLES, "broadcast"])),
    st.integers(0, 2**32),
    st.booleans(),
    st.sampled_from([0.0, 0.1]),
    st.sampled_from(["none", "none", "sum", "mean"]),
)


class Call:
    def __init__(self, recipe, number, most_entries):
        self.recipe, self.rng = recipe, np.random.default_rng([recipe.seed, number])
        self.shape, self.axis = self._shape_and_axis(most_entries)
        axes = range(len(self.shape)) if self.axis is None else np.atleast_1d(self.axis)
        self.kept = tuple(1 if i in axes else n for i, n in enumerate(self.shape))
        self.reduced = tuple(n for i, n in enumerate(self.shape) if i not in axes)
        self.options = {"axis": self.axis, "dtype": recipe.result}
        self.first, self.args = self._arguments()
        self.expected = getattr(oracle, recipe.function)(*self.args, **self.options)

    def check(self, fused):
        """Make the call. It may overwrite its input."""
        function, out = getattr(unisoftmax, self.recipe.function), self._out()
        options = self.options if out is None else {**self.options, "out": out}
        path = unisoftmax.explain(function, *self.args, **options)
        assert path.fused == fused, path
        given = [a for a in (*self.args, *self.options.values()) if isinstance(a, np.ndarray)]
        inputs = [a for a in given if out is None or a.base is not out.base]
        before = [a.tobytes() for a in inputs]
        around = None if out is None else surroundings(out)
        result = function(*self.args, **options)
        verdict = self.expected.judge(result)
        assert not verdict.fault, f"{verdict.fault}; {self.shape}, axis {self.axis}; {path}"
        assert [a.tobytes() for a in inputs] == before
        if out is not None:
            assert result is out
            assert np.array_equal(surroundings(out), around)

    def _shape_and_axis(self, most_entries):
        rng = self.rng
        length = rng.choice([n for n in LENGTHS if n <= most_entries])
        shape = [int(length + rng.integers(40) * (length > 32 and rng.random() < 0.5))]
        for _ in range(rng.integers(4)):
            size = int(rng.choice([1, 2, 3, 8, 9, 16, 17, 40, 131, 600]))
            shape.append(size if prod(shape) * size <= most_entries else 1)
        order = rng.permutation(len(shape)) if rng.random() < 0.6 else np.arange(len(shape))[::-1]
        axis, shape = int(np.argmin(order)), tuple(shape[i] for i in order)
        has_labels = self.recipe.labels and "cross" in self.recipe.function
        if (
            has_labels
            or (self.recipe.weighted and "cross" in self.recipe.function)
            or rng.random() < 0.8
        ):
            return shape, axis
        return shape, None if rng.random() < 0.3 else tuple({axis, int(rng.integers(len(shape)))})

    def _arguments(self):
        recipe, rng, name = self.recipe, self.rng, self.recipe.function
        x = self._logits()
        if recipe.temperature:
            values = rng.uniform(0.3, 3, self._broadcastable(self.kept))
            is_number = recipe.temperature == "number"
            self.options["temperature"] = (
                float(values.flat[0]) if is_number else self._placed(values)
            )
        if "softmax_backward" in name:
            y = getattr(oracle, name.removesuffix("_backward"))(x, self.axis).value
            y = self._placed(y, style=recipe.styles[0].replace("broadcast", "dense"))
            return y, (self._placed(rng.normal(size=self.shape)), y)
        if recipe.mask:
            self.options["mask"] = self._placed(
                rng.random(self._broadcastable(self.shape)) < 0.8, bool
            )
        x = self._placed(x, style=recipe.styles[0])
        others, result = [], self.reduced
        if "cross" in name:
            others, result = [self._target()], result if recipe.reduction == "none" else ()
            self.options |= {"label_smoothing": recipe.smoothing, "reduction": recipe.reduction}
            if recipe.weighted:
                self.options["weight"] = self._placed(rng.random(self.shape[self.axis]))
        elif "logsumexp" in name and recipe.weighted:
            weights = rng.uniform(-0.5, 2, self._broadcastable(self.shape)).clip(min=0)
            self.options["weights"] = self._placed(weights)
        elif name == "kl_divergence":
            others = [self._placed(x + rng.normal(size=self.shape) * rng.choice([1e-3, 1]))]
        grad = [self._placed(rng.normal(size=result))] if "backward" in name else []
        return x, (*grad, x, *others)

    def _logits(self):
        rng = self.rng
        x = rng.normal(size=self.shape) * rng.choice([0.1, 3, 20]) + rng.choice([0, 0, -500, 1e4])
        if rng.random() < 0.3:
            x[rng.random(self.shape) < 0.3] = -np.inf
        if rng.random() < 0.2:
            x.flat[rng.integers(x.size)] = rng.choice([np.nan, np.inf])
        return x.astype(self.recipe.dtype)

    def _target(self):
        rng = self.rng
        if not self.recipe.labels:
            return self._placed(rng.random(self.shape) * (rng.random(self.shape) < 0.7))
        if rng.random() < 0.5:
            self.options["ignore_index"] = 0
        return self._placed(
            rng.integers(-1, self.shape[self.axis] + 1, self.reduced), self.recipe.labels
        )

    def _out(self):
        kind, first, dtype = self.recipe.out, self.first, self.expected.dtype
        if not kind or self.recipe.function not in WITH_OUT:
            return None
        if kind == "apart" or dtype != first.dtype.name or self.recipe.styles[0] == "broadcast":
            return self._placed(
                np.zeros(self.shape), dtype, self.recipe.styles[1].replace("broadcast", "dense")
            )
        return first if kind == "in place" else np.flip(first)

    def _broadcastable(self, shape):
        sizes = [n if self.rng.random() < 0.7 else 1 for n in shape]
        return tuple(sizes[self.rng.integers(len(sizes)) if self.rng.random() < 0.3 else 0 :])

    def _placed(self, values, dtype=None, style=None):
        rng, values, style = self.rng, np.asarray(values), style or self.recipe.styles[1]
        order = rng.permutation(values.ndim) if style == "permuted" else range(values.ndim)
        strides, step = [0] * values.ndim, 2 if style == "stepped" else 1
        for i in reversed(order):
            strides[i], step = int(step), step * values.shape[i] + 3 * (style == "padded")
        if style in ("reversed", "broadcast") and strides:
            strides[rng.integers(values.ndim)] *= -1 if style == "reversed" else 0
        at_end, misaligned = rng.random() < 0.5, style == "misaligned"
        array = guarded(values.shape, strides, dtype or self.recipe.dtype, at_end, misaligned)
        array[...] = values.astype(array.dtype)
        return array


def guard_results(monkeypatch):
    """Put new results against unreadable pages too."""
    from unisoftmax._backends.numpy import NUMPY

    def allocator(like, shape, strides, dtype):
        return lambda _: guarded(shape, strides, dtype, at_end=sum(shape) % 2)

    monkeypatch.setattr(NUMPY, "allocator", allocator)
