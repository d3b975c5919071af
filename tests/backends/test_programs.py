"""Random programs around each function, under the back end's optimizing compiler."""

import numpy as np
import pytest

from conformance import subjects
from conformance.checks._inputs import FORWARDS, LENGTH, call_for
from conformance.checks.programs import inputs, verify_program
from conformance.trials.column import Column
from conformance.trials.trial import Trial


def random_step(rng):
    a, b = rng.uniform(0.3, 1.5), rng.uniform(-3, 3)
    vector, matrix = rng.uniform(0.5, 1.5, LENGTH), rng.normal(0, 0.2, (LENGTH, LENGTH))
    steps = {
        "scale": lambda ops, x: x * a,
        "quotient": lambda ops, x: x / (1 / a),
        "shift": lambda ops, x: x + b,
        "affine map": lambda ops, x: b - x * ops.constant(vector, x),
        "cap": lambda ops, x: 40 * a * ops.tanh(x / (40 * a)),
        "ratio": lambda ops, x: x / ops.constant(vector, x),
        "gate": lambda ops, x: x * (2 + ops.tanh(x * a / 50)) / 3,
        "matmul": lambda ops, x: x @ ops.constant(matrix, x),
        "residual": lambda ops, x: x * a + x @ ops.constant(matrix, x),
    }
    name = rng.choice(list(steps))
    return name, steps[name]


def random_producer(rng):
    names, steps = zip(*(random_step(rng) for _ in range(rng.integers(1, 4))), strict=True)

    def produce(ops, x):
        for step in steps:
            x = step(ops, x)
        return x

    return ", then a ".join(names), produce


def random_call(rng, seed):
    function, x = FORWARDS[seed % 4], inputs(rng.choice(["float32", "float64"]), seed)
    options = {"mask": rng.random(x.shape) < 0.8} if rng.random() < 0.5 else {}
    if "softmax" in function and rng.random() < 0.5:
        options["temperature"] = rng.uniform(0.5, 2)
    return call_for(function, x, int(rng.integers(2)), soft=rng.random() < 0.5, **options)


@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")
@pytest.mark.parametrize("subject", [subjects.DEFAULT, subjects.PORTABLE])
@pytest.mark.parametrize("seed", range(8))
def test_a_random_program_matches_float64(seed, subject, backend):
    is_repeated = subject == subjects.PORTABLE and backend.name != "jax"
    if "optimized" not in backend.ways or is_repeated:
        pytest.skip(f"{backend.name} compiles no such program")
    rng, trial = np.random.default_rng(seed), Trial(Column(subjects.load(subject), backend))
    verify_program(trial, random_call(rng, seed), dict(random_producer(rng) for _ in range(3)))
    assert not trial.failures, trial.failures[0]
    assert trial.cases > 1
