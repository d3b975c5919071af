"""DTensor: each rank runs its own shard, fused, and only summaries of slices travel.

Left to DTensor's rules, every use of a reduction's result would cost an all-reduce of its own.
"""

from collections.abc import Sequence
from math import prod

import torch
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard

from ..._graph.chunked import chunked
from ..._graph.derivatives import Run
from ..._graph.task import Port, Task, shape_of
from ..._kernels.layout import dense_strides, memory_order
from ..._types import Array
from ..base import Runner


def with_dtensors(runner: Runner) -> Runner:
    """A plain tensor, such as a mask, is taken to be the same on every rank."""

    def run(*operands: Array) -> Sequence[Array]:
        mesh = next(value.device_mesh for value in operands if isinstance(value, DTensor))

        def replicated(value: Array) -> Array:
            if not isinstance(value, torch.Tensor) or isinstance(value, DTensor):
                return value
            return DTensor.from_local(value, mesh, [Replicate()] * mesh.ndim)

        return tuple(runner.run(*map(replicated, operands)))

    return runner._replace(run=run)


def run(run_local: Run, task: Task, *operands: Array) -> list[Array]:
    shards = _Shards(task, operands)
    values = list(map(shards.local, task.inputs, operands))
    if not shards.splitting:
        return list(map(shards.whole, task.outputs, run_local(task, values)))
    plan = chunked(task)
    values += shards.span() if plan.is_placed else []
    for summarize, merge, _ in plan.rounds:
        summaries = shards.exchanged(run_local(summarize.task, summarize.pick(values)))
        values += run_local(merge.task, merge.pick([*values, *summaries]))
    finish = plan.finish(range(len(task.outputs)))
    return list(map(shards.whole, task.outputs, run_local(finish.task, finish.pick(values))))


class _Shards:
    """How the first operand is spread over its mesh. The others are spread to match it."""

    def __init__(self, task: Task, operands: Sequence[Array]) -> None:
        first, self._task = operands[0], task
        self._mesh = first.device_mesh
        self._sizes = task.shape([getattr(value, "shape", ()) for value in operands])
        if odd := [p for p in first.placements if type(p) not in (Shard, Replicate, Partial)]:
            raise TypeError(
                f"a DTensor placed as {odd[0]!r} is not supported; use Shard or Replicate"
            )
        # For each dimension of the mesh, the task's axis that it cuts, if any.
        self._cuts = [
            task.inputs[0].axes[p.dim] if p.is_shard() else None for p in first.placements
        ]
        self.splitting = [m for m, axis in enumerate(self._cuts) if axis in task.axes]

    def local(self, port: Port, value: Array) -> Array:
        if port.kind == "number":
            return value
        return _arrived(value.redistribute(placements=self._placements(port)).to_local())

    def whole(self, port: Port, local: Array) -> Array:
        shape = torch.Size(shape_of(port.axes, self._sizes))
        strides = dense_strides(shape, memory_order(local.stride()))
        placements = self._placements(port)
        return DTensor.from_local(local, self._mesh, placements, shape=shape, stride=strides)

    def span(self) -> list[int]:
        """Where this rank's part of the slice starts, and the slice's length."""
        start, size = 0, self._sizes[self._task.axes[0]]
        for m in self.splitting:  # Shards are cut as by `torch.chunk`.
            chunk = -(-size // self._mesh.size(m))
            skipped = min(chunk * self._mesh.get_local_rank(m), size)
            start, size = start + skipped, min(chunk, size - skipped)
        return [start, prod(self._sizes[axis] for axis in self._task.axes)]

    def exchanged(self, summaries: Sequence[Array]) -> list[Array]:
        """All ranks' summaries, joined along the slice: one all-reduce, with a slot for each."""
        mesh, slot, own = self._mesh, 0, torch.stack(list(summaries))
        for m in self.splitting:
            slot = slot * mesh.size(m) + mesh.get_local_rank(m)
        count = prod(map(mesh.size, self.splitting))
        slots = [own if i == slot else torch.zeros_like(own) for i in range(count)]
        pending = [Partial() if m in self.splitting else Replicate() for m in range(mesh.ndim)]
        joined = DTensor.from_local(torch.cat(slots, self._task.axes[0] + 1), mesh, pending)
        return list(_arrived(joined.full_tensor()))

    def _placements(self, port: Port) -> list[Array]:
        cuts = self._cuts
        return [Shard(port.axes.index(a)) if a in port.spanned else Replicate() for a in cuts]


def _arrived(tensor: Array) -> Array:
    """A collective may give a subclass that stands for a result still on its way."""
    return tensor.wait() if hasattr(tensor, "wait") else tensor
