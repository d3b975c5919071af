"""Each of PyTorch's ways to run or differentiate a function gives the oracle's values."""

import copy
import io
from math import inf

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.autograd import forward_ad, gradcheck, gradgradcheck
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.checkpoint import checkpoint

import unisoftmax as us
from conformance import oracle
from tests.fresh import run_python
from unisoftmax._backends.torch import compiled as torch_compile
from unisoftmax._backends.torch import gate as torch_gate

# PyTorch's own modules warn of each other.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")

MASK = torch.tensor([True, True, False, True])
LABELS = torch.tensor([0, -100, 3])
FUNCTIONS = {
    "softmax": lambda x, t, p: us.softmax(x, mask=MASK, temperature=t),
    "log_softmax": lambda x, t, p: us.log_softmax(x, dim=0, temperature=t[0]),
    "logsumexp": lambda x, t, p: us.logsumexp(x, mask=MASK),
    "labels": lambda x, t, p: us.cross_entropy(x, LABELS, ignore_index=-100),
    "probabilities": lambda x, t, p: us.cross_entropy(x, p),
    "smoothed mean": lambda x, t, p: us.cross_entropy(
        x,
        LABELS,
        temperature=t,
        weight=p[0],
        label_smoothing=0.2,
        ignore_index=-100,
        reduction="mean",
    ),
    "weighted logsumexp": lambda x, t, p: us.logsumexp(
        x, temperature=t, weights=p - 2, return_sign=True
    )[0],
    "entropy": lambda x, t, p: us.entropy(x, mask=MASK, temperature=t),
    "kl_divergence": lambda x, t, p: us.kl_divergence(x, 3 * p, mask=MASK, temperature=t),
    "softmax_backward": lambda x, t, p: us.softmax_backward(x, p / 4, temperature=t),
    "log_softmax_backward": lambda x, t, p: us.log_softmax_backward(x, us.log_softmax(8 * p)),
    "logsumexp_backward": lambda x, t, p: us.logsumexp_backward(t, x, keepdims=True),
    "labels_backward": lambda x, t, p: us.cross_entropy_backward(t[:, 0], x, LABELS % 4),
    "probabilities_backward": lambda x, t, p: us.cross_entropy_backward(t[:, 0], x, p),
    "jacobian": lambda x, t, p: us.softmax_jacobian(us.softmax(x)),
}
# Saturated, tied, partly -inf, wholly -inf, ordinary.
HARD = np.array([[30, 0, 1], [2, 2, -1], [0, -inf, 1], [-inf] * 3, [0.5, -1, 2]], np.float32)
GRAD = np.array([[1, 0, 0], [1, -2, 3], [1, inf, 2], [1, 2, 3], [3, 1, -1]], np.float32)


def operands():
    """With a tie for the maximum, and a dominant entry."""
    x = torch.tensor([[1, 1, 0, -2], [5, 0, 1, -1], [0.3, -0.2, 0.9, 0.1]], dtype=torch.float64)
    t = torch.tensor([[0.5], [1.5], [2.0]], dtype=torch.float64)
    p = torch.rand(3, 4, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    return tuple(value.requires_grad_() for value in (x, t, p))


class Module(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Subclass(torch.Tensor):
    pass


WAYS = {
    "inductor": lambda f, x: torch.compile(f, fullgraph=True),
    "dynamic": lambda f, x: torch.compile(f, fullgraph=True, dynamic=True, backend="aot_eager"),
    "export": lambda f, x: torch.export.export(Module(f), (x.detach(),)).module(),
    "strict export": lambda f, x: torch.export.export(
        Module(f), (x.detach(),), strict=True
    ).module(),
    "make_fx": lambda f, x: make_fx(f)(x),
    "jit.trace": lambda f, x: torch.jit.trace(f, x),
    "vmap": lambda f, x: torch.vmap(f),
    "checkpoint": lambda f, x: lambda x: checkpoint(f, x, use_reentrant=False),
    "subclass": lambda f, x: lambda x: f(x.as_subclass(Subclass)).as_subclass(torch.Tensor),
}


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


@pytest.mark.parametrize("name", FUNCTIONS)
def test_derivatives_match_finite_differences(name):
    assert gradcheck(FUNCTIONS[name], operands(), check_forward_ad=True, check_batched_grad=True)
    assert gradgradcheck(FUNCTIONS[name], operands(), check_fwd_over_rev=True)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_torch_func_agrees_with_autograd(name):
    def scalar(*args):
        return FUNCTIONS[name](*args).sin().sum()

    every, close = (0, 1, 2), {"rtol": 1e-9, "atol": 1e-13}
    expected = torch.autograd.functional.jacobian(FUNCTIONS[name], operands())
    for jacobian in (torch.func.jacrev, torch.func.jacfwd):
        torch.testing.assert_close(jacobian(FUNCTIONS[name], every)(*operands()), expected, **close)
    expected = torch.autograd.functional.hessian(scalar, operands())
    torch.testing.assert_close(torch.func.hessian(scalar, every)(*operands()), expected, **close)
    twice_forward = torch.func.jacfwd(torch.func.jacfwd(scalar, every), every)
    torch.testing.assert_close(twice_forward(*operands()), expected, **close)


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")  # It warns of any check on a size.
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
def test_hard_rows_and_their_gradients(name, way):
    def function(x):
        return getattr(us, name)(x, dim=-1)

    x = torch.tensor(HARD, requires_grad=True)
    y = WAYS[way](function, x)(x)
    y.backward(torch.tensor(GRAD))
    getattr(oracle, name)(HARD).check(y.detach())
    getattr(oracle, f"{name}_backward")(GRAD, y.detach().numpy()).check(x.grad)


@pytest.mark.parametrize(
    ("compiler", "fewest_for_kernels"), [("inductor", 0), ("aot_eager", 99), ("eager", 0)]
)
def test_one_compiled_graph_of_every_function(compiler, fewest_for_kernels, monkeypatch):
    monkeypatch.setattr(torch_compile, "_FEWEST_ENTRIES", fewest_for_kernels)

    def everything(*args):
        return sum(function(*args).sin().sum() for function in FUNCTIONS.values())

    def derivatives(function):
        args = operands()
        return torch.autograd.grad(function(*args), args)

    compiled = torch.compile(everything, fullgraph=True, backend=compiler)
    torch.testing.assert_close(derivatives(compiled), derivatives(everything), rtol=1e-10, atol=0)


@pytest.mark.parametrize("name", ["softmax", "logsumexp"])
def test_a_compiled_graph_calls_our_kernels_on_any_view(name):
    def function(x):
        return getattr(us, name)(x.permute(2, 0, 1)[:, ::2, None], 0) * 2

    x, compiled = (
        torch.randn(60, 40, 200, requires_grad=True),
        torch.compile(function, fullgraph=True),
    )
    compiled(x).sum().backward()
    with torch.profiler.profile(acc_events=True) as profile:
        y = compiled(x)
        gradient = torch.autograd.grad(y, x, y)
    assert sum(event.name.endswith("::kernel") for event in profile.events()) == 2
    torch.testing.assert_close(
        (y, gradient), (function(x), torch.autograd.grad(function(x), x, y)), rtol=1e-6, atol=0
    )


def test_a_compiled_function_may_pass_numpy_arrays():
    compiled = torch.compile(lambda x: us.softmax(x * 2), backend="eager")
    oracle.softmax(HARD * 2).check(compiled(HARD))


@pytest.mark.parametrize("host", [list, np.array])
def test_lists_and_numpy_operands_inside_one_compiled_graph(host):
    x, mask, labels = HARD[:2].astype("float64"), host([True, False, True]), host([2, 0])
    temperature = host([[0.1], [0.3]])

    def function(x):
        return us.softmax(x, mask=mask, temperature=temperature), us.cross_entropy(x, labels)

    y, loss = torch.compile(function, fullgraph=True, backend="aot_eager")(torch.tensor(x))
    oracle.softmax(x, mask=np.array(mask), temperature=np.array(temperature)).check(y)
    oracle.cross_entropy(x, np.array(labels)).check(loss)


def test_torch_func_inside_compile():
    gradient = torch.func.grad(lambda x: us.softmax(x)[0])
    found = torch.compile(gradient, fullgraph=True, backend="aot_eager")(torch.tensor(HARD[0]))
    oracle.softmax_backward(GRAD[0], us.softmax(HARD[0])).check(found)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_inductor_sums_a_million_small_terms(dtype, monkeypatch):
    monkeypatch.setattr(torch_compile, "_FEWEST_ENTRIES", inf)  # As on other devices.
    x = np.full((10**6, 2), -17 if dtype == "float32" else -37, dtype)
    x[:2] = 0
    found = torch.compile(lambda x: us.softmax(x, 0), fullgraph=True)(torch.from_numpy(x))
    oracle.softmax(x, 0).check(found)


def test_compile_with_a_changing_temperature_and_out():
    def function(x, temperature, out):
        return us.softmax(x, temperature=temperature, out=out)

    compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
    for temperature in np.linspace(0.1, 3, 12).tolist():
        out = torch.empty(HARD.shape)
        compiled(torch.tensor(HARD), temperature, out)
        oracle.softmax(HARD, temperature=temperature).check(out)


def test_compiled_training_with_a_changing_temperature():
    compiled = torch.compile(us.softmax, fullgraph=True, backend="aot_eager")
    for temperature in np.linspace(0.1, 3, 12).tolist():
        x = torch.tensor(HARD, requires_grad=True)
        y = compiled(x, temperature=temperature)
        y.backward(torch.tensor(GRAD))
        oracle.softmax_backward(GRAD, y.detach().numpy(), temperature=temperature).check(x.grad)


def test_compiling_first_thing_in_a_process_warns_of_nothing():
    program = """
        import torch, unisoftmax
        x = torch.zeros(2, requires_grad=True)
        y = torch.compile(unisoftmax.softmax, fullgraph=True, backend="eager")(x)
        (slope,) = torch.autograd.grad(y[0] ** 2, x, create_graph=True)
        print(torch.autograd.grad(slope[0], x)[0].tolist())
    """
    assert run_python(program) == "[0.125, -0.125]"


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_an_export_with_dynamic_shapes_is_saved_and_loaded(dtype):
    sizes = ({0: torch.export.Dim("rows"), 1: torch.export.Dim("length")},)
    example = (torch.zeros(3, 5, dtype=dtype),)
    file = io.BytesIO()
    torch.export.save(
        torch.export.export(Module(us.log_softmax), example, dynamic_shapes=sizes), file
    )
    x = torch.linspace(-9, 9, 7 * 100, dtype=dtype).reshape(7, 100)
    oracle.log_softmax(x.numpy()).check(torch.export.load(file).module()(x))


def test_forward_mode_keeps_the_saturated_entry():
    with forward_ad.dual_level():
        y, tangent = forward_ad.unpack_dual(
            us.softmax(forward_ad.make_dual(torch.tensor(HARD), torch.tensor(GRAD)))
        )
    oracle.softmax_backward(GRAD, y.numpy()).check(tangent)


@pytest.mark.parametrize("way", ["eager", "torch.func"])
def test_a_temperatures_gradient_skips_an_entry_that_overflows(way):
    def first(t):
        return us.softmax(torch.tensor([0, 1, -1e38]), temperature=t)[0]

    t = torch.tensor(0.25, requires_grad=True)
    found = (
        torch.func.grad(first)(t) if way == "torch.func" else torch.autograd.grad(first(t), t)[0]
    )
    y = 1 / (1 + np.exp(4))
    assert found.item() == pytest.approx(y * (1 - y) * 16, rel=1e-5)


def test_autograd_is_fused_and_saves_one_array():
    x, saved = torch.randn(50, 300, requires_grad=True), []
    assert us.explain(us.softmax, x).fused
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        y = us.softmax(x)
    assert [t.data_ptr() for t in saved] == [y.data_ptr()]
    with torch.profiler.profile(acc_events=True) as profile:
        y.backward(torch.ones_like(y))
    assert not {"aten::where", "aten::mul"} & {event.name for event in profile.events()}


def test_writing_to_out_invalidates_what_autograd_saved():
    weight, buffer = torch.ones(3, requires_grad=True), torch.ones(3)
    product = (weight * buffer).sum()
    us.softmax(buffer, out=buffer)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.backward()


def test_inference_mode():
    with torch.inference_mode():
        x = torch.tensor(HARD)
        assert us.explain(us.softmax, x).fused
        oracle.softmax(HARD).check(us.softmax(x, out=x))
    with pytest.raises(ValueError, match="inference"):
        us.softmax(torch.tensor(HARD), out=x)


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "logsumexp"])
def test_tensors_without_values(name):
    function, shape = getattr(us, name), (4, 6) if name == "logsumexp" else (4, 5, 6)
    meta = torch.empty(4, 5, 6, device="meta", requires_grad=True)
    result = function(meta, 1, mask=[True] * 6)
    result.sum().backward()
    assert (result.is_meta, result.shape, meta.grad.shape) == (True, shape, meta.shape)
    with torch._subclasses.FakeTensorMode():
        assert function(torch.empty(4, 5, 6), 1).shape == shape


def test_a_subclass_and_a_lazy_negation_take_the_formula():
    assert type(us.softmax(torch.tensor(HARD).as_subclass(Subclass))) is Subclass
    negated = torch.complex(torch.zeros(3), torch.tensor([1.0, 2.0, 3.0])).conj().imag
    oracle.softmax(np.float32([-1, -2, -3])).check(us.softmax(negated))


def test_a_parameter_is_fused_and_a_module_copies():
    assert us.explain(us.softmax, torch.nn.Parameter(torch.ones(3))).fused
    assert copy.deepcopy(Module(us.softmax)).function is us.softmax


def test_the_mean_over_kept_labels_is_pytorchs():
    x = operands()[0]
    ours = us.cross_entropy(x, LABELS, ignore_index=-100).sum() / (LABELS != -100).sum()
    torch.testing.assert_close(ours, F.cross_entropy(x, LABELS), rtol=1e-14, atol=0)


def test_a_missing_private_name_closes_the_gate(monkeypatch):
    monkeypatch.setattr(torch_gate, "_IS_KNOWN", False)
    x = torch.tensor(HARD, requires_grad=True)
    assert not us.explain(us.softmax, x).fused
    y = us.softmax(x)
    y.backward(torch.tensor(GRAD))
    oracle.softmax_backward(GRAD, y.detach().numpy()).check(x.grad)
