"""Compile the GPU's kernels without a GPU, and read their PTX and their register use."""

import re
import subprocess

import ml_dtypes  # noqa: F401  (gives NumPy its bfloat16)
import numpy as np
import pytest
import triton

import unisoftmax as us
from tests import operations
from tests.definitions import CASES, entropy
from tests.fresh import forget_calls
from unisoftmax._backends.numpy import NUMPY
from unisoftmax._kernels import Unavailable
from unisoftmax._kernels.gpu import compiler, plan

H100_L2_BYTES = 50 * 2**20
TILINGS = {
    "short rows": ((4096, 10), 1),
    "rows": ((64, 1000), 1),
    "longest rows": ((4, 32768), 1),
    "odd rows": ((4, 4097), 1),
    "lagged": ((4, 128256), 1),
    "odd lagged": ((4, 50257), 1),
    "phases": ((2, 2**24), 1),
    "columns": ((2, 21, 64, 64), 1),
    "long columns": ((16384, 256), 0),
}
CALLS = {
    "log_softmax": lambda x, slices: (us.log_softmax, (x,), {"mask": x > 0, "temperature": 0.5}),
    "logsumexp": lambda x, slices: (us.logsumexp, (x,), {}),
    "labels": lambda x, slices: (us.cross_entropy, (x, slices.astype(int)), {"ignore_index": -100}),
    "probabilities": lambda x, slices: (us.cross_entropy, (x, x), {}),
    "weighted sum": lambda x, slices: (us.logsumexp, (x,), {"weights": x, "return_sign": True}),
    "entropy": lambda x, slices: (us.entropy, (x,), {"temperature": 0.5}),
    "kl_divergence": lambda x, slices: (us.kl_divergence, (x, x.copy()), {}),
    "smoothed loss with gradient": lambda x, slices: (
        us.value_and_grad(us.cross_entropy),
        (x, slices.astype(int)),
        {"label_smoothing": 0.1, "reduction": "mean"},
    ),
    "softmax_backward": lambda x, slices: (us.softmax_backward, (x, x), {}),
    "log_softmax_backward": lambda x, slices: (us.log_softmax_backward, (x, x), {}),
    "logsumexp_backward": lambda x, slices: (us.logsumexp_backward, (slices, x), {}),
    "labels_backward": lambda x, slices: (
        us.cross_entropy_backward,
        (1.0, x, slices.astype(int)),
        {},
    ),
    "probabilities_backward": lambda x, slices: (us.cross_entropy_backward, (slices, x, x), {}),
}


@pytest.fixture
def texts_of(monkeypatch):
    """The kernels that a call would launch on a GPU, had its arrays been there."""
    found = []

    def launcher(kernel, first):
        found[:] = plan.GpuPlan(kernel, H100_L2_BYTES).steps
        return None, "offline"

    def texts(function, *args, **options):
        forget_calls()
        assert us.explain(function, *args, **options).fused
        return [step.text for step in found]

    monkeypatch.setattr(NUMPY, "launcher", launcher)
    yield texts
    forget_calls()


def built(text, capability=90, aligned=True):
    kernel = compiler.compiled(text, aligned, capability)
    ptx = kernel.asm["ptx"]
    assert f".target sm_{capability}" in ptx
    # The launcher passes our parameters and then two null pointers.
    widths = re.findall(
        r"\.param \.\w(\d+)", ptx[ptx.index(".entry") : ptx.index("{", ptx.index(".entry"))]
    )
    ours = ["64" if p.type[0] == "*" else p.type[-2:] for p in text.parameters]
    assert widths == [*ours, "64", "64"]
    assert not kernel.metadata.global_scratch_size
    assert kernel.metadata.num_warps == text.warps
    assert kernel.metadata.shared <= 48 * 1024
    return kernel


def wide(ptx, instruction):
    """How many of these global accesses move 16 bytes, and how many less."""
    accesses = re.findall(rf"{instruction}\.global\S*", ptx)
    count = sum(bool(re.search(r"v4\.b32|v2\.b64", access)) for access in accesses)
    return count, len(accesses) - count


def spilled_bytes(kernel, tmp_path):
    (tmp_path / "kernel.cubin").write_bytes(kernel.asm["cubin"])
    tool = triton.knobs.nvidia.cuobjdump.path
    usage = subprocess.check_output([tool, "-res-usage", tmp_path / "kernel.cubin"], text=True)
    return int(re.search(r"STACK:(\d+)", usage)[1])


@pytest.mark.parametrize("tiling", TILINGS)
@pytest.mark.parametrize(
    ("dtype", "capability"), [("float32", 90), ("bfloat16", 90), ("float16", 80)]
)
def test_softmax_moves_16_bytes_at_a_time_and_stays_in_registers(
    tiling, dtype, capability, texts_of, tmp_path
):
    shape, axis = TILINGS[tiling]
    kernels = [built(t, capability) for t in texts_of(us.softmax, np.empty(shape, dtype), axis)]
    assert [spilled_bytes(kernel, tmp_path) for kernel in kernels] == [0] * len(kernels)
    if tiling != "short rows":
        # Narrow accesses are left only for a row's ends and for summaries.
        for ptx, instruction in [(kernels[0].asm["ptx"], "ld"), (kernels[-1].asm["ptx"], "st")]:
            count, narrow = wide(ptx, instruction)
            assert count >= 1
            assert narrow <= (0 if tiling in ("rows", "longest rows", "columns") else 8)


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize(
    ("tiling", "dtype", "capability"),
    [("rows", "float64", 80), ("odd lagged", "bfloat16", 90), ("columns", "float32", 80)],
)
def test_every_function_compiles(name, tiling, dtype, capability, texts_of):
    shape, axis = TILINGS[tiling]
    x = np.zeros(shape, dtype)
    function, args, options = CALLS[name](x, x.take(0, axis))
    kernels = [built(text, capability) for text in texts_of(function, *args, axis=axis, **options)]
    # Of several launches, the first and third read the logits, and the others only summaries.
    assert all(wide(kernel.asm["ptx"], "ld")[0] >= 1 for kernel in kernels[:3:2])


def test_unaligned_arrays_take_narrow_accesses(texts_of):
    (text,) = texts_of(us.softmax, np.empty((4, 1024), np.float32))
    ptx = built(text, aligned=False).asm["ptx"]
    assert wide(ptx, "ld")[0] == wide(ptx, "st")[0] == 0


def test_the_maximum_keeps_nan_and_the_logarithm_is_exact(texts_of):
    ptx = built(*texts_of(us.logsumexp, np.empty((4, 1024), np.float32))).asm["ptx"]
    assert "max.NaN.f32" in ptx
    assert not re.search(r"\bmax\.f32|lg2\.approx|div\.(full|approx)", ptx)


@pytest.mark.parametrize("length", [8, 32, 1000, 4096, 128256])
def test_a_row_alone_takes_the_kernel_of_its_batch(length, texts_of):
    x = np.empty((13, length), np.float32)
    assert texts_of(us.softmax, x[3]) == texts_of(us.softmax, x)


def test_more_than_2_to_the_32_entries(texts_of):
    x = np.lib.stride_tricks.as_strided(np.empty(1, np.float16), (2**22 + 1, 1024), (2048, 2))
    assert wide(built(*texts_of(us.softmax, x)).asm["ptx"], "ld")[0] >= 1


def test_a_thousand_shapes_share_few_kernels(texts_of):
    sizes = np.exp(np.random.default_rng(0).uniform((0, 3.6), (6, 12), (1000, 2))).astype(int)
    texts = {text for size in sizes for text in texts_of(us.softmax, np.empty(size, np.float16))}
    assert len(texts) <= 100


def test_a_triton_with_other_hidden_parameters_is_not_launched(texts_of, monkeypatch):
    (text,) = texts_of(us.softmax, np.empty((4, 1024), np.float32))
    monkeypatch.setattr(compiler, "HIDDEN_POINTERS", 1)
    with pytest.raises(Unavailable, match="parameters that we do not know"):
        compiler.compiled(text, True, 90)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_every_operation_compiles(dtype, texts_of):
    @operations.function_of
    @operations.define(a=operations.Values(), b=operations.Values(), gives=[operations.Full()])
    def everything(xp, along, a, b):
        parts = [
            operations.function_for(name).definition(xp, along, a, b) for name in operations.NAMES
        ]
        return sum(xp.astype(part, a.dtype) for part in parts)

    x = np.empty((4, 1024), dtype)
    assert wide(built(*texts_of(everything, x, x)).asm["ptx"], "ld")[0] >= 1


@pytest.mark.parametrize("name", CASES)
def test_functions_from_outside_the_package_compile_in_rounds(name, texts_of):
    function, _, others = CASES[name]
    operands = [np.ones(shape, "float32") for shape in [(4, 50257), *others((4, 50257), 1)]]
    if not hasattr(function, "definition"):
        function, operands = entropy, [operands[0], None, operands[1]]
    texts = texts_of(function, *operands)
    assert [built(text).metadata.name for text in texts] == ["kernel"] * len(texts) != []


@pytest.mark.usefixtures("fuse_at_any_size")
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_fused_function_compiles(dtype, texts_of):
    @us.fuse
    def weights(x, bias, keep, counts):
        y = us.softmax(30 * np.tanh((x + bias) / 30), mask=keep & (counts > 2))
        return y, abs(y) ** 0.3 > 0.5, np.sum(keep & (x > 0), axis=-1)

    x = np.ones((64, 1024), dtype)
    (text,) = texts_of(weights, x, x[0], x > 0, np.ones(1024, "int8"))
    assert wide(built(text).asm["ptx"], "ld")[0] >= 1
