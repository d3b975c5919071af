"""The harness on PyTorch and JAX: conversions, agreement, gradients and known faults."""

import dataclasses
import json

import jax
import numpy as np
import pytest
import torch

from conformance import Status, backends, run, subjects, verify
from conformance.__main__ import main
from tests.harness.softmaxes import simple


def through_numpy(x, axis):
    y = simple(np.asarray(x), axis)
    return torch.from_numpy(y) if isinstance(x, torch.Tensor) else y


def skewed_on_torch(x, axis):
    y = through_numpy(x, axis)
    return y * (1 + 40 * torch.finfo(x.dtype).eps) if isinstance(x, torch.Tensor) else y


@pytest.mark.parametrize("name", ["torch", "jax"])
def test_arrays_make_the_round_trip_in_every_type_and_layout(name):
    backend = backends.load(name)
    x = np.broadcast_to(np.arange(20).reshape(4, 5), (3, 4, 5))
    with backend.scope():
        for dtype in (*backend.float_types, "int64", "bool"):
            for layout in backend.layouts:
                array = backend.from_numpy(x.astype(dtype), layout)
                assert backend.owns(array)
                np.testing.assert_array_equal(backend.to_numpy(array), x.astype(dtype), strict=True)


def test_torch_layouts_are_real_views():
    x, backend = np.zeros((2, 3, 4, 5), np.float32), backends.load("torch")
    assert backend.from_numpy(x, "channels-last").is_contiguous(memory_format=torch.channels_last)
    assert backend.from_numpy(x, "offset").storage_offset() == 1
    assert backend.from_numpy(x, "broadcast").stride(0) == 0


def test_x64_is_on_only_inside_a_call():
    with jax.enable_x64(False):
        verify("softmax", np.array([0.0, 1.0]), subject="jax", backend="jax")
        assert jax.numpy.zeros(1).dtype == "float32"
        with pytest.raises(TypeError, match="would narrow"):
            backends.load("jax").from_numpy(np.zeros(1))


def test_agreement_reports_ulps_and_fails_beyond_twice_the_bound():
    same, _ = run(through_numpy, ["numpy", "torch"], checks=["agreement.softmax"])
    assert (same.status, same.ulps) == (Status.PASSED, 0)
    skewed, _ = run(skewed_on_torch, ["numpy", "torch"], checks=["agreement.softmax"])
    assert skewed.failed
    assert "on torch" in skewed.detail
    assert 40 <= skewed.ulps <= 81
    with pytest.raises(AssertionError, match="times the bound"):
        exec(skewed.snippet, {})


def test_a_result_in_another_library_fails_only_where_the_back_end_is_named(monkeypatch):
    monkeypatch.setattr(backends, "NAMES", ("numpy", "torch", "jax"))
    unnamed = run(through_numpy, checks=["arrays.result"])
    assert [r.status for r in unnamed] == ["passed", "passed", "not offered"]
    (named,) = run(through_numpy, ["jax"], checks=["arrays.result"])
    assert named.failed
    assert "numpy.ndarray" in named.detail


@pytest.mark.parametrize(
    ("peer", "right", "wrong"),
    [
        ("torch", ["large_tie", "bfloat16_sum"], ["large_tie_gradient", "long_row"]),
        ("jax", ["large_tie_gradient"], ["unsigned", "enlarging_mask"]),
    ],
)
def test_the_peers_fail_where_they_are_known_to(peer, right, wrong):
    records = run(peer, [peer], checks=[f"pitfalls.{name}" for name in right + wrong])
    statuses = {record.check.removeprefix("pitfalls."): record.status for record in records}
    assert statuses == dict.fromkeys(right, "passed") | dict.fromkeys(wrong, "failed")


@pytest.mark.parametrize(
    ("peer", "way"), [(peer, way) for peer in ("torch", "jax") for way in backends.load(peer).ways]
)
def test_each_way_of_taking_gradients_is_judged(peer, way):
    options = {"cotangent": np.float32([1, 0]), "way": way, "subject": peer, "backend": peer}
    verify("softmax", np.float32([0.5, 0]), **options)
    with pytest.raises(AssertionError, match=r"gradient to x: entry \(0,\) is 0.0"):
        verify("softmax", np.float32([30, 0]), **options)


def test_a_graph_break_is_a_failure_however_often_it_is_compiled():
    def breaks(x, axis):
        torch._dynamo.graph_break()
        return torch.softmax(x, axis)

    options = {"way": "compiled", "backend": "torch"}
    for length in range(1, torch._dynamo.config.recompile_limit + 3):
        verify("softmax", np.zeros(length, np.float32), subject="torch", **options)
    with pytest.raises(AssertionError, match="raised Unsupported"):
        verify("softmax", np.zeros(2, np.float32), subject=breaks, **options)


@pytest.mark.parametrize("name", ["temperature", "target"])
def test_a_halved_gradient_to_a_learned_argument_is_caught(name):
    def halved(array):
        return array / 2 + array.detach() / 2 if array.is_floating_point() else array

    right = subjects.load("unisoftmax")
    softmax, loss = right.functions["softmax"], right.functions["cross_entropy"]
    planted = {
        "temperature": {
            "softmax": lambda x, temperature, **rest: softmax(
                x, temperature=halved(temperature), **rest
            )
        },
        "target": {"cross_entropy": lambda x, target, **rest: loss(x, halved(target), **rest)},
    }[name]
    faulty = dataclasses.replace(
        right, name="faulty", functions={**right.functions, **planted}, explain=None
    )
    (record,) = run(faulty, ["torch"], checks=["gradients.eager_options"])
    assert f"gradient to {name}" in record.detail
    assert record.failures == 1


def test_the_command_gathers_the_records_of_the_jax_process(tmp_path):
    options = [
        "--backend=jax",
        "--backend=numpy",
        "--check=arrays.result",
        "--check=agreement.softmax",
    ]
    subject, path = "tests.harness.softmaxes:simple", tmp_path / "report.json"
    assert main([*options, f"--subject={subject}", f"--json={path}"]) == 1
    records = json.loads(path.read_text())["records"]
    assert [(r["check"], r["backend"], r["status"]) for r in records] == [
        ("agreement.softmax", "jax", "failed"),
        ("agreement.softmax", "numpy", "not run"),
        ("arrays.result", "jax", "failed"),
        ("arrays.result", "numpy", "passed"),
    ]
