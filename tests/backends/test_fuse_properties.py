"""The decorator never changes a result: random programs, decorated against undecorated."""

import numpy as np
import pytest

import unisoftmax as us
from tests.programs import RandomProgram, assert_same, outcome, several

pytestmark = pytest.mark.usefixtures("fuse_at_any_size")
FUSING = ("numpy", "torch", "cupy", "torch-cuda")


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


def seeds(request, count):
    return range(request.config.getoption("cases") or count)


@pytest.mark.parametrize("dtypes", [("float32", "float64"), ("float16", "float32")], ids=str)
def test_values_types_and_errors(dtypes, backend, request):
    if dtypes[0] not in backend.float_types or backend.name == "tensorflow":
        pytest.skip(f"{backend.name} has no {dtypes[0]}, or no array-API namespace")
    paths = []
    for seed in seeds(
        request, (120 if "float64" in dtypes else 40) if backend.name in FUSING else 4
    ):
        program = RandomProgram(seed, dtypes)
        arguments, fused = (
            list(map(backend.from_numpy, program.arguments)),
            us.fuse(program.function),
        )
        expected, found = outcome(program.function, arguments), outcome(fused, arguments)
        try:
            if isinstance(expected[0], type):
                assert found == expected
                continue
            paths.append(us.explain(fused, *arguments).fused)
            for ours, theirs in zip(found, expected, strict=True):
                assert type(ours) is type(theirs) or not theirs.shape
                assert_same(backend.to_numpy(ours), backend.to_numpy(theirs), program.coarsest)
        except Exception as error:
            error.add_note(f"seed {seed}\n{program.source}")
            raise
    assert 0.5 < np.mean(paths) < 1 if backend.name in FUSING else not any(paths)


def test_autograd_gives_the_same_gradients(backend, request):
    if not backend.name.startswith("torch"):
        pytest.skip(f"{backend.name} differentiates no fused function")
    compared = 0
    for seed in seeds(request, 80):
        program = RandomProgram(seed, special=False)
        arguments = list(map(backend.from_numpy, program.arguments))
        floats = [array.requires_grad_() for array in arguments[:3]]
        if isinstance(outcome(program.function, arguments)[0], type):
            continue
        gradients = []
        for function in program.function, us.fuse(program.function):
            results = several(function(*arguments))
            total = sum((y * (2 + y.detach().clamp(-1, 1))).sum() for y in results)
            total = total + 0 * sum(array.sum() for array in floats)
            gradients.append(backend._torch.autograd.grad(total, floats))
        for theirs, ours in zip(*gradients, strict=True):
            try:
                assert_same(backend.to_numpy(ours), backend.to_numpy(theirs), program.coarsest)
            except Exception as error:
                error.add_note(f"seed {seed}\n{program.source}")
                raise
        compared += 1
    assert compared > 40


def test_value_and_grad_matches_differences_of_the_function(backend, request):
    paths = 0
    for seed in seeds(request, 50 if backend.name in FUSING else 16):
        program = RandomProgram(seed, ["float64"], special=False)
        expected = outcome(program.function, program.arguments)
        is_smooth = not any(word in program.source for word in ("float32", "sign"))
        if (
            isinstance(expected[0], type)
            or not is_smooth
            or (backend.name == "strict" and "counts" in program.source.split(":", 1)[1])
        ):
            continue
        try:
            arguments = map(backend.from_numpy, program.arguments)
            values, gradients = us.value_and_grad(program.function, (0, 1, 2))(*arguments)
        except TypeError as error:
            assert "value_and_grad cannot trace program: " in str(error)  # noqa: PT017
            continue
        if not all(np.isfinite(value).all() for value in expected):
            continue
        try:
            for ours, theirs in zip(several(values), expected, strict=True):
                assert_same(backend.to_numpy(ours), np.asarray(theirs), "float64")
            for k, gradient in enumerate(map(backend.to_numpy, gradients)):
                check_by_differences(program, k, gradient)
        except Exception as error:
            error.add_note(f"seed {seed}\n{program.source}")
            raise
        paths += 1
    assert paths > 4


def check_by_differences(program, k, gradient, step=1e-6):
    given = program.arguments[k]
    assert (gradient.shape, gradient.dtype) == (given.shape, given.dtype)
    direction = np.random.default_rng(k).normal(size=given.shape)
    above, below = (
        several(
            program.function(
                *program.arguments[:k], given + h * direction, *program.arguments[k + 1 :]
            )
        )
        for h in (step, -step)
    )
    slopes = np.concatenate([np.ravel(a - b) for a, b in zip(above, below, strict=True)]) / (
        2 * step
    )
    size = np.abs(slopes).sum() + sum(np.abs(a).sum() for a in above) * 1e-3
    assert abs((gradient * direction).sum() - slopes.sum()) <= 1e-5 * size + 1e-7
