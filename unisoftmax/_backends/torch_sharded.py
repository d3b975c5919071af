"""DTensor: each rank runs its own shard, fused, and only summaries of slices travel.

Left to DTensor's rules, every use of a reduction's result would cost an all-reduce of its own.
"""

from math import prod
from typing import Any

import torch
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard

from .. import _formulas, _phases
from .._graph.nodes import outline
from .._kernels.layout import dense_strides, memory_order
from .._shapes import kept_shape
from .._task import Task
from .._types import Array
from .base import Backend


def replicated(tensor: Array, beside: Array) -> Array:
    """A plain tensor, such as a mask, is taken to be the same on every rank."""
    if isinstance(tensor, DTensor):
        return tensor
    mesh = beside.device_mesh
    return DTensor.from_local(tensor, mesh, [Replicate()] * mesh.ndim)


def evaluate(backend: Backend, task: Task, *operands: Array) -> Array:
    shards = _Shards(task, operands[0])
    named = {
        name: shards.local(name, value) if isinstance(value, torch.Tensor) else value
        for name, value in task.named(operands).items()
        if name != "out"
    }

    def run(formula: Any, values: dict[str, Array], **changes: Any) -> Array:
        step = task._replace(formula=formula, names=tuple(values), keepdims=True, squeezed=())
        return backend.run(step._replace(**changes), tuple(values.values()))

    if task.formula is _formulas.softmax_jacobian:
        if shards.splitting:
            raise TypeError("softmax_jacobian needs a DTensor that is not sharded on its last axis")
        return shards.whole(run(task.formula, named), (*shards.shape, shards.shape[-1]))
    types = {
        name: backend.type_name(value)
        if isinstance(value, torch.Tensor)
        else f"{type(value).__name__}64"
        for name, value in named.items()
    }
    operations, is_per_slice = outline(task.formula, types, task.work)
    if shards.splitting:
        per_slice = {"temperature": named["temperature"]} if "temperature" in named else {}
        named |= shards.span() if "label" in named else {}
        summary = run(_phases.summarize(task.formula), named, result=task.work)
        exchanged = _phases.summary_operands(shards.exchanged(summary))
        merge = _phases.merge(task.formula, operations)
        merged = run(merge, exchanged | per_slice, axes=(0,), result=task.work)
        local = run(
            _phases.finish(task.formula), named | _phases.summary_operands(m[0] for m in merged)
        )
        if is_per_slice and local.requires_grad:  # Every rank has it, and their gradients add up.
            local = local.detach() + (local - local.detach()) / shards.count
    else:
        local = run(task.formula, named)
    shape = kept_shape(shards.shape, task.axes) if is_per_slice else shards.shape
    return backend.finished(task, shards.whole(local, shape, is_per_slice))


class _Shards:
    """How the first operand is spread over its mesh. The others are spread to match it."""

    def __init__(self, task: Task, first: Array) -> None:
        self._task, self._mesh, self.shape = task, first.device_mesh, tuple(first.shape)
        self._placements = [Replicate() if p.is_partial() else p for p in first.placements]
        self._first = first
        if odd := [p for p in self._placements if type(p) not in (Shard, Replicate)]:
            raise TypeError(
                f"a DTensor placed as {odd[0]!r} is not supported; use Shard or Replicate"
            )
        self.splitting = [
            m for m, p in enumerate(self._placements) if isinstance(p, Shard) and p.dim in task.axes
        ]
        self.count = prod(map(self._mesh.size, self.splitting))

    def local(self, name: str, tensor: Array) -> Array:
        tensor = replicated(tensor, self._first)
        for axis in self._task.axes if name in self._task.squeezed and tensor.ndim else ():
            tensor = tensor.unsqueeze(axis)
        while tensor.ndim < len(self.shape):
            tensor = tensor.unsqueeze(0)
        shared = [
            isinstance(p, Shard) and tensor.shape[p.dim] == 1 and name != self._task.names[0]
            for p in self._placements
        ]
        pairs = list(zip(self._placements, shared, strict=True))
        tensor = tensor.redistribute(placements=[Replicate() if s else p for p, s in pairs])
        return _arrived(tensor.to_local(grad_placements=[Partial() if s else p for p, s in pairs]))

    def span(self) -> dict[str, int]:
        """Where this rank's part of the axis starts. Shards are cut as by `torch.chunk`."""
        start, size = 0, self.shape[self._task.axes[0]]
        for m in self.splitting:
            chunk = -(-size // self._mesh.size(m))
            skipped = min(chunk * self._mesh.get_local_rank(m), size)
            start, size = start + skipped, min(chunk, size - skipped)
        return {"start": start, "length": self.shape[self._task.axes[0]]}

    def exchanged(self, summary: tuple[Array, ...]) -> tuple[Array, ...]:
        """All ranks' values, along a new first axis: one all-reduce, with a slot for each."""
        slot, own = 0, torch.stack(summary)
        for m in self.splitting:
            slot = slot * self._mesh.size(m) + self._mesh.get_local_rank(m)
        slots = torch.stack(
            [own if i == slot else torch.zeros_like(own) for i in range(self.count)], 1
        )
        pending = [
            Partial() if m in self.splitting else Replicate() for m in range(self._mesh.ndim)
        ]
        everywhere = [Replicate()] * self._mesh.ndim
        summed = DTensor.from_local(slots, self._mesh, pending).redistribute(placements=everywhere)
        return tuple(_arrived(summed.to_local(grad_placements=pending)))

    def whole(self, local: Array, shape: tuple[int, ...], is_per_slice: bool = False) -> Array:
        placements = [
            Replicate() if is_per_slice and m in self.splitting else p
            for m, p in enumerate(self._placements)
        ]
        strides = dense_strides(shape, memory_order(local.stride()))
        return DTensor.from_local(
            local, self._mesh, placements, shape=torch.Size(shape), stride=strides
        )


def _arrived(tensor: Array) -> Array:
    """A collective may give a subclass that stands for a result still on its way."""
    return tensor.wait() if hasattr(tensor, "wait") and not tensor.requires_grad else tensor
