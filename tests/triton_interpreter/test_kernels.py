import re

import numpy as np
import pytest
from cuda.bindings import driver as cuda
from hypothesis import given, settings

import unisoftmax
from conformance import oracle
from tests import operations
from tests.definitions import CASES, Example
from tests.guarded import guarded
from tests.programs import RandomProgram, assert_same, outcome
from tests.random_calls import FUNCTIONS, Call, Recipe, recipes
from unisoftmax._backends.numpy import NUMPY
from unisoftmax._call.checked import CheckedCall
from unisoftmax._graph import derivatives
from unisoftmax._graph.chunked import chunked
from unisoftmax._kernels.gpu import plan

TILINGS = [
    ((300, 3), 1, "short rows"),
    ((19, 100), 1, "rows"),
    ((21, 77), 1, "rows"),
    ((3, 4099), 1, "rows"),
    ((2, 21, 150), 1, "columns"),
    ((2, 40_000), 1, "rows in tiles, lagged"),
    ((3, 33_001), 1, "rows in tiles, lagged"),
    ((1100, 40), 0, "columns in tiles, lagged"),
]
TWO_ROUNDS = ["kl_divergence"]  # Its terms need both totals, and no merge rule can supply them.


class FixedShape(Call):
    def __init__(self, recipe, shape, axis):
        self._fixed = shape, axis
        super().__init__(recipe, 0, None)

    def _shape_and_axis(self, most_entries):
        return self._fixed


def tiling_of(call):
    """Without the number of tiles, since a heavier function takes smaller ones."""
    function = getattr(unisoftmax, call.recipe.function)
    return re.sub(r"\d+ ", "", unisoftmax.explain(function, *call.args, **call.options).reason)


def recipe_for(function, labels="int64"):
    return Recipe(function, "float32", None, False, "array", labels, None, ("dense", "dense"), 5)


@pytest.mark.parametrize(("shape", "axis", "tiling"), TILINGS)
@pytest.mark.parametrize("function", FUNCTIONS)
def test_each_function_on_each_tiling(function, shape, axis, tiling, mock_driver):
    call = FixedShape(recipe_for(function), shape, axis)
    takes_rounds = function in TWO_ROUNDS and "lagged" in tiling
    tiling = tiling.replace("lagged", "phase by phase") if takes_rounds else tiling
    assert tiling_of(call) == f"Triton kernel for {tiling}"
    call.check(fused=True)
    assert len(mock_driver.launches) == (5 if takes_rounds else 1)


@pytest.mark.parametrize(("shape", "axis"), [((2, 33_001), 1), ((1100, 40), 0)])
@pytest.mark.parametrize("labels", ["int64", None])
@pytest.mark.parametrize("function", FUNCTIONS)
def test_slices_beyond_the_cache_go_phase_by_phase(function, labels, shape, axis, mock_driver):
    mock_driver.l2_bytes = 2**16
    FixedShape(recipe_for(function, labels), shape, axis).check(fused=True)
    assert len(mock_driver.launches) == (5 if function in TWO_ROUNDS else 3)


def test_summaries_too_many_for_one_tile_merge_in_rounds(mock_driver, monkeypatch):
    monkeypatch.setattr(plan.tiling, "for_rows", lambda *_: plan.tiling.Tiling(1, 8, 1))
    mock_driver.l2_bytes = 64
    FixedShape(recipe_for("log_softmax"), (2, 200), 1).check(fused=True)
    assert len(mock_driver.launches) == 4


def test_a_short_lag_finishes_tiles_while_others_are_summarized(mock_driver):
    mock_driver.l2_bytes = 2**20
    x = np.random.default_rng(0).normal(size=(4, 40_000)).astype(np.float32)
    expected = oracle.softmax(x)
    assert unisoftmax.explain(unisoftmax.softmax, x).reason.endswith("lagged")
    expected.check(unisoftmax.softmax(x, out=x))


def test_random_calls(request):
    @settings(max_examples=request.config.getoption("cases") or 150)
    @given(recipes)
    def check(recipe):
        Call(recipe, 0, 45_000).check(fused=True)

    check()


def test_special_values_across_tiles():
    x = np.zeros((5, 40_000), np.float32)
    x[0, :30_000] = x[1] = -np.inf
    x[2, -1], x[3, 9000], x[4, [5, 39_000]] = np.nan, np.inf, (np.inf, np.nan)
    for name in ("softmax", "log_softmax", "logsumexp"):
        getattr(oracle, name)(x).check(getattr(unisoftmax, name)(x))


def test_offsets_beyond_32_bits_take_wide_integers(mock_driver):
    memory = np.zeros(2**31 + 64, np.float16)  # Only the touched pages are ever resident.
    x = np.lib.stride_tricks.as_strided(memory, (3, 40), (2**31, 2))
    x[...] = np.random.default_rng(0).normal(size=x.shape)
    oracle.softmax(x).check(unisoftmax.softmax(x))
    assert "i64" in {parameter.type for parameter in mock_driver.launches[0].parameters}


@pytest.mark.parametrize(("shape", "axis"), [case[:2] for case in TILINGS])
@pytest.mark.parametrize("name", CASES)
def test_a_function_from_outside_the_package_runs_fused(name, shape, axis, mock_driver):
    example = Example(name, shape, axis)
    example.check(example(*example.operands))
    assert mock_driver.launches


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", operations.NAMES)
def test_each_operation_matches_portable_over_its_whole_range(name, dtype):
    operations.check_against_numpy(name, dtype, operations.fused)


@pytest.mark.parametrize("shape", [(3, 100), (2, 40_000)])
def test_one_backward_gives_the_gradients_to_x_and_a_shared_temperature(shape, mock_driver):
    x, grad = np.random.default_rng(0).normal(size=(2, *shape)).astype("float32")
    temperature = np.array(0.7, "float32")
    y = unisoftmax.softmax(x, temperature=temperature)
    task = CheckedCall(NUMPY, unisoftmax.softmax.definition, [x, None, temperature], 1).task
    found = derivatives.gradients(NUMPY.run, task, (0, 1), {0: x, 1: temperature, 2: y}, [grad])
    expected = oracle.softmax_backward(grad, y, temperature=temperature)
    expected.check(found[0])
    oracle.temperature_gradient(expected, x, temperature=temperature).check(found[1])
    assert len(mock_driver.launches) == (3 if shape[1] == 100 else 7)


def test_a_chunk_that_needs_tiles_is_summarized_in_one_launch(mock_driver):
    x = np.random.default_rng(0).normal(size=(2, 40_000))
    task = CheckedCall(NUMPY, unisoftmax.softmax.definition, [x, None, 1.0], 1).task
    peak, total = NUMPY.run(chunked(task).rounds[0].summarize.task, [x])
    np.testing.assert_array_equal(peak, x.max(1, keepdims=True))
    np.testing.assert_allclose(total, np.exp(x - peak).sum(1, keepdims=True), rtol=1e-14)
    assert len(mock_driver.launches) == 1


def test_a_device_out_of_memory_reaches_the_caller_and_switches_nothing_off(mock_driver):
    x = np.zeros((3, 29))
    mock_driver.cuModuleLoadData = lambda image: (cuda.CUresult.CUDA_ERROR_OUT_OF_MEMORY,)
    with pytest.raises(MemoryError, match="CUDA_ERROR_OUT_OF_MEMORY"):
        unisoftmax.softmax(x)
    del mock_driver.cuModuleLoadData
    assert unisoftmax.explain(unisoftmax.softmax, x).fused


@pytest.mark.parametrize(("shape", "axis", "tiling"), TILINGS)
@pytest.mark.parametrize("function", ["cross_entropy", "cross_entropy_backward", "logsumexp"])
def test_weights_smoothing_and_a_mean_on_each_tiling(function, shape, axis, tiling):
    recipe = recipe_for(function)._replace(weighted=True, smoothing=0.1, reduction="mean")
    call = FixedShape(recipe, shape, axis)
    assert tiling in tiling_of(call)
    call.check(fused=True)


@pytest.mark.parametrize(("shape", "axis", "tiling"), TILINGS)
def test_a_loss_and_its_gradient_take_one_launch(shape, axis, tiling, mock_driver):
    rng = np.random.default_rng(0)
    x, labels = rng.normal(size=shape).astype("f"), rng.integers(3, size=np.delete(shape, axis))
    loss, gradient = unisoftmax.value_and_grad(unisoftmax.cross_entropy)(
        x, labels, axis, label_smoothing=0.1
    )
    oracle.cross_entropy(x, labels, axis, label_smoothing=0.1).check(loss)
    oracle.cross_entropy_backward(1.0, x, labels, axis, label_smoothing=0.1).check(gradient)
    assert len(mock_driver.launches) == 1


@pytest.mark.usefixtures("fuse_at_any_size")
@pytest.mark.parametrize("dtypes", [("float32", "float64"), ("float16", "float32")], ids=str)
@np.errstate(all="ignore")
def test_random_fused_programs(dtypes, mock_driver):
    compared = 0
    for seed in range(40):
        program = RandomProgram(seed, dtypes)
        with unisoftmax.portable():
            expected = outcome(program.function, program.arguments)
        fused = unisoftmax.fuse(program.function)
        if (
            not isinstance(expected[0], type)
            and unisoftmax.explain(fused, *program.arguments).fused
        ):
            for found, true in zip(outcome(fused, program.arguments), expected, strict=True):
                assert_same(found, true, program.coarsest)
            compared += 1
    assert len(mock_driver.launches) >= compared > 20


@pytest.mark.parametrize(("shape", "axis"), [case[:2] for case in TILINGS])
@pytest.mark.parametrize("layout", ["transposed", "one number", "one a slice", "one a position"])
def test_a_gradient_that_lies_otherwise(layout, shape, axis):
    rng = np.random.default_rng(0)
    y = unisoftmax.log_softmax(rng.normal(size=shape).astype("f"), axis)
    along = np.arange(len(shape)) == axis
    varies = {"transposed": True, "one number": False, "one a slice": ~along}.get(layout, along)
    grad = rng.normal(size=np.where(varies, shape, 1)).astype("f", order="F")
    grad = np.broadcast_to(grad, shape)
    assert unisoftmax.explain(unisoftmax.log_softmax_backward, grad, y, axis).fused
    found = unisoftmax.log_softmax_backward(grad, y, axis)
    oracle.log_softmax_backward(grad, y, axis).check(found)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_odd_rows_at_each_offset_from_a_vector(dtype):
    for length in [*range(33, 42), 63, 65, 71, 127, 135, 197, 519, 1023]:
        x = guarded((19, length), (length, 1), dtype, at_end=True)
        x[...] = np.random.default_rng(length).normal(size=x.shape)
        oracle.softmax(x).check(unisoftmax.softmax(x))
        labels = np.arange(19) * (length - 1) // 18
        oracle.cross_entropy(x, labels).check(unisoftmax.cross_entropy(x, labels))
