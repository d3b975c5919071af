"""Our exported graphs in ONNX Runtime, beside those of PyTorch's own functions."""

import io
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from math import inf
from typing import Any

import numpy as np

import unisoftmax as us

from . import runtimes
from .timing import side_by_side

SHAPES = [(65536, 10), (256, 1000), (12, 512, 512), (64, 128256)]
# Ours and the native one, of logits and a mask.
JOBS: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "softmax": (lambda x, keep: us.softmax(x), lambda x, keep: x.softmax(-1)),
    "log_softmax": (lambda x, keep: us.log_softmax(x), lambda x, keep: x.log_softmax(-1)),
    "with a temperature": (
        lambda x, keep: us.softmax(x, temperature=0.7),
        lambda x, keep: (x / 0.7).softmax(-1),
    ),
    "with a mask": (
        lambda x, keep: us.softmax(x, mask=keep),
        lambda x, keep: x.where(keep, -inf).softmax(-1),
    ),
    "logsumexp": (lambda x, keep: us.logsumexp(x), lambda x, keep: x.logsumexp(-1)),
}


def exported() -> Iterator[dict[str, str]]:
    """ONNX Runtime: our time over the native operator's"""
    for name, pair in JOBS.items():
        for dynamo in True, False:
            row = {"case": f"{name}, {'dynamo' if dynamo else 'TorchScript'}"}
            for shape in SHAPES:
                x = np.random.default_rng(0).standard_normal(shape, np.float32)
                ours, native = (_in_onnx(job, {"x": x, "keep": x > -2}, dynamo) for job in pair)
                np.testing.assert_allclose(ours()[0], native()[0], rtol=1e-4)
                times = side_by_side({"ours": ours, "native": native})
                row[str(shape)] = f"{times['ours'] / times['native']:.2f}"
            yield row


def _in_onnx(job: Callable[..., Any], feed: dict[str, Any], dynamo: bool) -> Callable[[], Any]:
    import torch

    class Model(torch.nn.Module):
        def forward(self, x: Any, keep: Any) -> Any:
            return job(x, keep)

    examples, file = tuple(map(torch.tensor, feed.values())), io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            Model().eval(), examples, file, input_names=[*feed], dynamo=dynamo, verbose=False
        )
    session = runtimes.onnx_session(file.getvalue())
    return partial(session.run, None, {each.name: feed[each.name] for each in session.get_inputs()})
