"""Compile the GPU's kernels without a GPU, and read their PTX and their register use."""

import re
import subprocess
from itertools import cycle, product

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
from unisoftmax._kernels.gpu import Hardware, compiler, fitting, plan

KB, MB = 2**10, 2**20
GPUS = {
    "T4": Hardware(75, 4 * MB, 64 * KB, 12),
    "A100": Hardware(80, 40 * MB, 163 * KB, 12),
    "RTX 4090": Hardware(89, 72 * MB, 99 * KB, 13),
    "H100": Hardware(90, 50 * MB, 227 * KB, 13),
    "B200": Hardware(100, 126 * MB, 227 * KB, 13),
    "RTX 5090": Hardware(120, 96 * MB, 99 * KB, 12),
}
H100 = GPUS["H100"]
MOST_BARRIERS = 80  # A reduction across warps takes a few, and a long column's loss has a dozen.
TILINGS = {
    "short rows": ((4096, 10), 1),
    "rows": ((64, 1000), 1),
    "short odd rows": ((64, 197), 1),
    "middling odd rows": ((64, 1001), 1),
    "longest rows": ((4, 32768), 1),
    "odd rows": ((4, 4097), 1),
    "lagged": ((4, 128256), 1),
    "odd lagged": ((4, 50257), 1),
    "phases": ((2, 2**24), 1),
    "columns": ((2, 21, 64, 64), 1),
    "wide columns": ((2, 40, 64, 64), 1),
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
    "entropy's gradient": lambda x, slices: (us.value_and_grad(us.entropy), (x,), {}),
    "kl_divergence's gradient": lambda x, slices: (
        us.value_and_grad(us.kl_divergence),
        (x, -x),
        {},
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


OTHER_LAYOUTS = {
    "transposed out": lambda x: (us.softmax, (x,), {"out": np.asfortranarray(x)}),
    "transposed gradient": lambda x: (us.softmax_backward, (np.asfortranarray(x), x), {}),
    "a sum's gradient": lambda x: (
        us.softmax_backward,
        (np.broadcast_to(x[:1, :1], x.shape), x),
        {},
    ),
    "shared mask": lambda x: (us.softmax, (x,), {"mask": x[:, :1] > 0}),
}


def in_turn(*choices):
    """Each combination on one GPU, such that each single choice meets several of them."""
    cases = list(product(*choices))
    return [(*case, gpu) for case, gpu in zip(cases, cycle([*GPUS, "T4"]), strict=False)]


@pytest.fixture
def requests_of(monkeypatch):
    """What a call would ask of the GPU's compiler, had its arrays been there."""
    found = []

    def requests(function, *args, **options):
        forget_calls()
        found.clear()
        assert us.explain(function, *args, **options).fused
        return found

    monkeypatch.setattr(
        NUMPY, "launcher", lambda request, first: (found.append(request), "offline")
    )
    yield requests
    forget_calls()


@pytest.fixture
def texts_of(requests_of):
    """The kernels of a call's first plan, uncompiled."""

    def texts(function, *args, **options):
        request = requests_of(function, *args, **options)[-1]
        return [step.text for step in plan.GpuPlan(request, H100.l2_bytes, 1).steps]

    return texts


@pytest.fixture
def kernels_of(requests_of):
    """Every kernel that the GPU would load for a call. Each must fit it."""

    def kernels(gpu, function, *args, **options):
        hardware = GPUS[gpu]
        plans = [fitting.fitted(r, hardware) for r in requests_of(function, *args, **options)]
        found = [built(step.text, hardware) for each in plans for step in each.steps]
        for kernel in found:
            assert kernel.shared_bytes <= hardware.shared_bytes
            assert kernel.spilled_bytes <= fitting.HARMLESS_SPILL_BYTES
            assert len(re.findall(r"\bbar(rier)?\.sync", kernel.ptx)) <= MOST_BARRIERS
        return found

    return kernels


def built(text, hardware=H100, aligned=True):
    kernel = fitting.binary(text, aligned, hardware)
    assert f".target sm_{hardware.capability}" in kernel.ptx
    header = kernel.ptx[kernel.ptx.index(".entry kernel(") :].partition("{")[0]
    # The launcher passes our parameters and then two null pointers, for scratch that is not used.
    ours = ["64" if p.type[0] == "*" else p.type[-2:] for p in text.parameters]
    assert re.findall(r"\.param \.\w(\d+)", header) == [*ours, "64", "64"]
    assert f"[kernel_param_{len(ours)}]" not in kernel.ptx
    assert re.search(r"\.reqntid (\d+)", header)[1] == str(32 * text.warps)
    return kernel


def wide(kernel, instruction):
    """How many of these global accesses move 16 bytes, and how many less."""
    accesses = re.findall(rf"{instruction}\.global\S*", kernel.ptx)
    count = sum(bool(re.search(r"v4\.b32|v2\.b64", access)) for access in accesses)
    return count, len(accesses) - count


@pytest.mark.parametrize(
    ("tiling", "dtype", "gpu"), in_turn(TILINGS, ["float32", "bfloat16", "float16"])
)
def test_softmax_moves_16_bytes_at_a_time_and_stays_in_registers(tiling, dtype, gpu, kernels_of):
    shape, axis = TILINGS[tiling]
    kernels = kernels_of(gpu, us.softmax, np.empty(shape, dtype), axis)
    if GPUS[gpu].capability < 100:  # Beyond it, CUDA 12 spills a value or two by choice.
        assert not any(kernel.spilled_bytes for kernel in kernels)
    if tiling != "short rows":
        # Narrow accesses are left only for a row's ends and for summaries.
        for count, narrow in wide(kernels[0], "ld"), wide(kernels[-1], "st"):
            assert count >= 1
            assert narrow <= (0 if tiling in ("rows", "longest rows", "columns") else 8)


KINDS = [
    ("rows", "float64"),
    ("odd lagged", "bfloat16"),
    ("columns", "float32"),
    ("long columns", "float64"),
]


@pytest.mark.parametrize(("name", "kind", "gpu"), in_turn(CALLS, KINDS), ids=str)
def test_every_function_fits(name, kind, gpu, kernels_of):
    shape, axis = TILINGS[kind[0]]
    x = np.zeros(shape, kind[1])
    function, args, options = CALLS[name](x, x.take(0, axis))
    kernels = kernels_of(gpu, function, *args, axis=axis, **options)
    assert any(wide(kernel, "ld")[0] for kernel in kernels)


@pytest.mark.parametrize(
    ("name", "shape", "dtype", "gpu"),
    in_turn(OTHER_LAYOUTS, [(257, 32), (2048, 256)], ["float32", "float64"]),
    ids=str,
)
def test_columns_beside_an_array_that_lies_otherwise(name, shape, dtype, gpu, kernels_of):
    function, args, options = OTHER_LAYOUTS[name](np.zeros(shape, dtype))
    kernels = kernels_of(gpu, function, *args, axis=0, **options)
    assert wide(kernels[0], "ld")[0] >= 1


def test_the_compiler_reports_what_does_not_fit(requests_of):
    x = np.zeros((16384, 256))
    (request,) = requests_of(us.kl_divergence, x, -x, 0)
    first = plan.GpuPlan(request, H100.l2_bytes, 1)
    assert max(built(s.text).spilled_bytes for s in first.steps) > fitting.HARMLESS_SPILL_BYTES
    (request,) = requests_of(us.softmax, x[:100], 0, out=np.asfortranarray(x[:100]))
    (step,) = fitting.fitted(request, H100._replace(shared_bytes=16 * KB)).steps
    (usual,) = fitting.fitted(request, H100).steps
    assert built(step.text).shared_bytes <= 16 * KB < built(usual.text).shared_bytes


@pytest.mark.parametrize("cuda_version", [12, 13])
@pytest.mark.parametrize("gpu", GPUS)
def test_the_driver_can_load_the_cubin(gpu, cuda_version, texts_of, tmp_path):
    (text,) = texts_of(us.softmax, np.empty((4, 1024), np.float32))
    cubin = built(text, GPUS[gpu]._replace(cuda_version=cuda_version)).cubin
    (tmp_path / "kernel.cubin").write_bytes(cubin)
    tool = triton.knobs.nvidia.cuobjdump.path
    listing = subprocess.check_output([tool, "-elf", tmp_path / "kernel.cubin"], text=True)
    assert int(re.search(r"(?i)toolkit(?: version)?[=:] ?(\d\d)", listing)[1]) <= cuda_version


def test_a_driver_that_is_too_old_is_named(texts_of):
    (text,) = texts_of(us.softmax, np.empty((4, 1024), np.float32))
    with pytest.raises(Unavailable, match="this driver is for 11"):
        compiler.compiled(text, True, H100._replace(cuda_version=11))


def test_unaligned_arrays_take_narrow_accesses(texts_of):
    (text,) = texts_of(us.softmax, np.empty((4, 1024), np.float32))
    kernel = built(text, aligned=False)
    assert wide(kernel, "ld")[0] == wide(kernel, "st")[0] == 0


def test_the_maximum_keeps_nan_and_the_logarithm_is_exact(texts_of):
    ptx = built(*texts_of(us.logsumexp, np.empty((4, 1024), np.float32))).ptx
    assert "max.NaN.f32" in ptx
    assert not re.search(r"\bmax\.f32|lg2\.approx|div\.(full|approx)", ptx)


@pytest.mark.parametrize("length", [8, 32, 1000, 4096, 128256])
def test_a_row_alone_takes_the_kernel_of_its_batch(length, texts_of):
    x = np.empty((13, length), np.float32)
    assert texts_of(us.softmax, x[3]) == texts_of(us.softmax, x)


def test_more_than_2_to_the_32_entries(texts_of):
    x = np.lib.stride_tricks.as_strided(np.empty(1, np.float16), (2**22 + 1, 1024), (2048, 2))
    assert wide(built(*texts_of(us.softmax, x)), "ld")[0] >= 1


def test_a_thousand_shapes_share_few_kernels(texts_of):
    sizes = np.exp(np.random.default_rng(0).uniform((0, 3.6), (6, 12), (1000, 2))).astype(int)
    texts = {text for size in sizes for text in texts_of(us.softmax, np.empty(size, np.float16))}
    assert len(texts) <= 100


def test_a_triton_with_other_hidden_parameters_is_not_launched(texts_of, monkeypatch):
    (text,) = texts_of(us.softmax, np.empty((4, 1024), np.float32))
    monkeypatch.setattr(compiler, "HIDDEN_POINTERS", 1)
    with pytest.raises(Unavailable, match="parameters that we do not know"):
        compiler.compiled(text, True, H100)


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
    assert wide(built(*texts_of(everything, x, x)), "ld")[0] >= 1


@pytest.mark.parametrize("name", CASES)
def test_functions_from_outside_the_package_compile_in_rounds(name, texts_of):
    function, _, others = CASES[name]
    operands = [np.ones(shape, "float32") for shape in [(4, 50257), *others((4, 50257), 1)]]
    if not hasattr(function, "definition"):
        function, operands = entropy, [operands[0], None, operands[1]]
    texts = texts_of(function, *operands)
    assert len([built(text) for text in texts]) >= 1


@pytest.mark.usefixtures("fuse_at_any_size")
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_fused_function_compiles(dtype, texts_of):
    @us.fuse
    def weights(x, bias, keep, counts):
        y = us.softmax(30 * np.tanh((x + bias) / 30), mask=keep & (counts > 2))
        return y, abs(y) ** 0.3 > 0.5, np.sum(keep & (x > 0), axis=-1)

    x = np.ones((64, 1024), dtype)
    (text,) = texts_of(weights, x, x[0], x > 0, np.ones(1024, "int8"))
    assert wide(built(text), "ld")[0] >= 1
