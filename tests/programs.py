"""Random array-API programs around our functions, with their arguments."""

import array_api_compat
import numpy as np

import unisoftmax as us

UNARY = [
    "-{}", "abs({})", "xp.tanh({})", "xp.exp({} / 4)", "xp.expm1({} / 4)", "xp.square({})",
    "xp.log(xp.abs({}) + 0.5)", "xp.log1p(xp.abs({}))", "xp.sqrt(xp.abs({}) + 1)", "xp.sign({})",
    "xp.clip({}, -1.25, 0.75)", "xp.clip({}, max=0.5)", "{} ** 2", "(xp.abs({}) + 1) ** 0.7",
    "{} * 0.3", "2 - {}", "{} / 3", "xp.astype({}, xp.float32)", "xp.astype({}, xp.float64)",
    "xp.where(xp.isfinite({0}), {0}, 1.5)", "xp.where(xp.isnan({0}) | xp.isinf({0}), 0, {0})",
    "xp.zeros_like({0}) + {0}",
]  # fmt: skip
BINARY = [
    "{} + {}", "{} - {}", "{} * {}", "{} / (xp.abs({}) + 1)", "xp.maximum({}, {} + 0.01)",
    "xp.minimum({}, {} + 0.01)", "xp.logaddexp({}, {})", "xp.where(keep, {}, {})",
    "xp.pow(xp.abs({}) + 0.5, xp.tanh({}))", "{} * (counts > 1) + {}", "{} * counts - {}",
]  # fmt: skip
ALONG = [
    "us.softmax({}, axis)", "us.log_softmax({}, axis, temperature=0.7)",
    "us.softmax({} + x, axis, mask=keep)", "us.logsumexp({}, axis, keepdims=kept)",
    "us.entropy({}, axis, keepdims=kept)",
    "us.kl_divergence({0} + x, x - {0}, axis, keepdims=kept)",
    "us.cross_entropy({} + x, labels, axis, label_smoothing=0.1)",
    "us.cross_entropy({} + x, labels, axis, ignore_index=0, reduction='mean')",
    "xp.sum({}, axis=axis, keepdims=kept)", "xp.mean({}, axis=axis, keepdims=kept)",
    "xp.max({}, axis=axis, keepdims=kept)", "xp.min({}, axis=axis, keepdims=kept)",
    "xp.expand_dims(xp.sum({}, axis=axis), axis=axis)",
]  # fmt: skip
AWKWARD = [
    "xp.sum({}, axis=0)", "xp.mean({})", "xp.sum({0}) * 0.5 + xp.sum(x)", "{}[None, ...]",
    "{}[..., None]", "xp.flip({})", "xp.cos({})", "{}[..., ::-1]", "{0} * float(xp.sum(counts))",
    "xp.matrix_transpose({})", "xp.cumulative_sum({}, axis=-1)",
]  # fmt: skip
SHAPES = [(6, 6), (20, 20), (5, 5, 5), (3, 40), (33, 4), (2, 18, 19), (1, 30), (7, 1), (50,)]


class RandomProgram:
    """`function(*arguments)`. The first three arguments are floats."""

    def __init__(self, seed, dtypes=("float32", "float64"), special=True):
        self._rng = rng = np.random.default_rng(seed)
        shape = self._pick(SHAPES)
        axis = int(rng.integers(len(shape))) - len(shape)
        main = self._pick(dtypes)
        floats = [
            rng.normal(size=size).astype(self._pick(dtypes) if rng.random() < 0.2 else main)
            for size in (shape, self._broadcasting(shape), self._broadcasting(shape))
        ]
        if special and rng.random() < 0.3:
            floats[0].flat[rng.integers(floats[0].size, size=3)] = np.nan, np.inf, -np.inf
        self.arguments = [
            *floats,
            np.asarray(rng.random(self._broadcasting(shape)) < 0.8),
            np.asarray(rng.integers(4, size=self._broadcasting(shape)), "int8"),
            np.asarray(rng.integers(shape[axis], size=np.delete(shape, axis))),
        ]
        self.source, scope = self._source(), {"us": us, "compat": array_api_compat, "axis": axis}
        exec(self.source, scope)
        self.function = scope["program"]

    @property
    def coarsest(self):
        used = {array.dtype.name for array in self.arguments[:3]}
        return min(used | ({"float32"} if "float32" in self.source else set()))

    def _source(self):
        rng, names, lines = self._rng, ["b", "a", "x"], []
        for k in range(rng.integers(1, 7)):
            steps = [UNARY, BINARY, ALONG, AWKWARD][rng.choice(4, p=[0.3, 0.3, 0.33, 0.07])]
            step = self._pick(steps).format(names[-1], self._pick(names))
            lines.append(f"v{k} = {step.replace('kept', str(rng.random() < 0.6))}")
            names.append(f"v{k}")
        results = names[-1] if rng.random() < 0.7 else f"{self._pick(names[2:])}, {names[-1]}"
        lines = ["xp = compat.array_namespace(x)", *lines, f"return {results}"]
        return "\n    ".join(["def program(x, a, b, keep, counts, labels):", *lines])

    def _broadcasting(self, shape):
        sizes = [size if self._rng.random() < 0.6 else 1 for size in shape]
        return tuple(sizes[self._rng.integers(len(shape) + 1) * (self._rng.random() < 0.4) :])

    def _pick(self, choices):
        return choices[self._rng.integers(len(choices))]


def several(results):
    return results if isinstance(results, tuple) else (results,)


def outcome(function, arguments):
    """Its results, or its error's type and text."""
    try:
        return several(function(*arguments))
    except Exception as error:
        return type(error), str(error)


def assert_same(found, expected, coarsest):
    """Types, shapes and special values; and numbers, to the rounding of the coarsest type used."""
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    found, expected = found.astype(float), expected.astype(float)
    eps = {"float16": 2.0**-10, "float32": 2.0**-23, "float64": 2.0**-52}[coarsest]
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    tolerance = (8 if coarsest == "float16" else 200) * eps
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance * scale)
