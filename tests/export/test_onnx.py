"""Models that use us, exported by both of PyTorch's exporters and run in ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import unisoftmax as us
from conformance import oracle
from conformance.checks._inputs import normal, special_rows

pytestmark = pytest.mark.filterwarnings("ignore")  # The exporters warn of themselves.
each_exporter = pytest.mark.parametrize("dynamo", [True, False], ids=["dynamo", "torchscript"])


class Model(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *arrays):
        return self.function(*arrays)


def exported(function, arrays, dynamo, path):
    """Its operators, and a function that runs it on any number of rows."""
    names, examples = (
        [f"input{k}" for k in range(len(arrays))],
        tuple(torch.tensor(a[:2]) for a in arrays),
    )
    rows = {0: torch.export.Dim("rows") if dynamo else "rows"}
    free = (
        {"dynamic_shapes": ((rows,) * len(names),)}
        if dynamo
        else {"dynamic_axes": dict.fromkeys(names, rows)}
    )
    torch.onnx.export(
        Model(function).eval(), examples, path, input_names=names, dynamo=dynamo, **free
    )
    session = onnxruntime.InferenceSession(path)
    return operators(onnx.load(path).graph), lambda *given: session.run(
        None, dict(zip(names, given, strict=True))
    )


def operators(graph):
    inner = [op for node in graph.node for a in node.attribute for op in operators(a.g)]
    return [node.op_type for node in graph.node if node.op_type != "Constant"] + inner


def assert_close(found, expected):
    """The special values are ours, and the accuracy is the runtime's."""
    assert found.dtype == expected.dtype
    assert (
        abs(expected.errors(found)) <= 2e-5 * np.maximum(1, np.nan_to_num(abs(expected.value)))
    ).all()


@each_exporter
@pytest.mark.parametrize("options", [{}, {"temperature": 0.5}, {"mask": ...}], ids=str)
@pytest.mark.parametrize(
    ("name", "operator"),
    [("softmax", "Softmax"), ("log_softmax", "LogSoftmax"), ("logsumexp", "ReduceLogSumExp")],
)
def test_the_runtimes_own_operator_keeps_our_special_values(
    name, operator, options, dynamo, tmp_path
):
    x = special_rows()
    x[12], x[13, :2] = -np.inf, (3e38, -3e38)
    x[12, 5] = np.nan
    arrays = [x, normal(x.shape) > -2] if "mask" in options else [x]

    def call(library, x, mask=None):
        return getattr(library, name)(x, **options | {"mask": mask})

    used, run = exported(lambda *given: call(us, *given), arrays, dynamo, tmp_path / "model.onnx")
    assert operator in used
    assert "Exp" not in used
    for rows in slice(None), slice(14, None):  # With a wholly masked row, and without.
        given = [array[rows] for array in arrays]
        assert_close(*run(*given), call(oracle, *given))


@each_exporter
def test_the_other_functions(dynamo, tmp_path):
    def calls(library, x, other, labels):
        return (
            library.logsumexp(x, weights=other * other),
            library.entropy(x, temperature=0.7),
            library.kl_divergence(x, other),
            library.softmax(other, (0, 1)),
            library.cross_entropy(x, labels),
            library.cross_entropy(
                other, labels, label_smoothing=0.1, ignore_index=3, reduction="mean"
            ),
        )

    arrays = special_rows(), normal(special_rows().shape), np.arange(len(special_rows()))
    _, run = exported(lambda *given: calls(us, *given), arrays, dynamo, tmp_path / "model.onnx")
    for found, expected in zip(run(*arrays), calls(oracle, *arrays), strict=True):
        assert_close(found, expected)


@each_exporter
def test_attention_behind_learned_weights(dynamo, tmp_path):
    layer = torch.nn.Linear(8, 8)

    @us.fuse
    def weights(scores):
        return us.softmax(30 * torch.tanh(scores / 30), 1)

    model, x = Model(lambda x: weights(layer(x) @ x.transpose(1, 2))), normal((5, 6, 8), spread=1)
    model.layer = layer
    used, run = exported(model, [x], dynamo, tmp_path / "model.onnx")
    assert "Softmax" in used
    np.testing.assert_allclose(*run(x), model(torch.tensor(x)).detach(), rtol=1e-3)
