"""Inside a graph of torch.compile, where large CPU tensors call our kernels as an operator."""

from collections.abc import Hashable, Sequence
from functools import cache
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from ..._graph.task import Task, shape_of
from ..._types import Array
from ..base import Runner
from ..strided import own_order
from . import gate
from .backend import BACKEND, Torch
from .evaluator import EVALUATOR

# An operator's call costs about ten microseconds, which fewer entries do not win back.
_FEWEST_ENTRIES = 2**15
_REASON = "torch.compile or torch.export is tracing the call"


def is_plain_cpu(operands: Sequence[Any]) -> bool:
    """Dynamo asks this, since later every tensor is a fake one."""
    tensors = [value for value in operands if isinstance(value, torch.Tensor)]
    return all(type(t) in (torch.Tensor, torch.nn.Parameter) and t.is_cpu for t in tensors)


class CompiledTorch(Torch):
    is_compiled = True

    def __init__(self, takes_kernels: bool) -> None:
        super().__init__(BACKEND.name, EVALUATOR)
        self._takes_kernels = takes_kernels

    def signature(self, operands: Sequence[Any]) -> Hashable:
        return None

    def execution(self, task: Task, operands: Sequence[Array]) -> Runner:
        if gate.is_sharded(operands[0]):
            return super().execution(task, operands)
        is_small = statically_known_true(operands[0].numel() < _FEWEST_ENTRIES)
        if is_small or not self._takes_kernels or torch.compiler.is_exporting():
            return self.portable(task, _REASON)

        def run(*operands: Array) -> Sequence[Array]:
            tensors = [value for value in operands if isinstance(value, torch.Tensor)]
            numbers = [value for value in operands if not isinstance(value, torch.Tensor)]
            return list(_kernel(task.as_text(), tensors, numbers))

        return Runner(run, True, _REASON)


@cache
def backend_in_graph(takes_kernels: bool) -> CompiledTorch:
    return CompiledTorch(takes_kernels)


def _operands(task: Task, tensors: Sequence[Array], numbers: Sequence[float]) -> list[Array]:
    if not numbers:
        return list(tensors)
    arrays, others = iter(tensors), iter(numbers)
    return [next(others if port.kind == "number" else arrays) for port in task.inputs]


def _launch(text: str, tensors: Sequence[Array], numbers: Sequence[float]) -> list[Array]:
    task = Task.from_text(text)
    return list(BACKEND.run(task, _operands(task, tensors, numbers)))


def _promised(text: str, tensors: Sequence[Array], numbers: Sequence[float]) -> list[Array]:
    task, first = Task.from_text(text), tensors[0]
    sizes = task.shape([getattr(value, "shape", ()) for value in _operands(task, tensors, numbers)])
    return [
        torch.empty_permuted(
            shape_of(port.axes, sizes),
            own_order(port, BACKEND.order(task, first)),
            dtype=getattr(torch, port.dtype),
            device=first.device,
        )
        for port in task.outputs
    ]


# The operator has no derivative of its own, and is called only inside an autograd.Function.
_SPACE = __name__.replace(".", "_")  # A vendored copy gets its own.
_library = torch.library.Library(_SPACE, "DEF")
_library.define("kernel(str task, Tensor[] arrays, Scalar[] numbers) -> Tensor[]")
_library.impl("kernel", _launch, "CPU")
torch.library.register_fake(f"{_SPACE}::kernel", _promised)
_kernel = getattr(torch.ops, _SPACE).kernel.default
