"""Arrays that are an address and strides. Kernels run on them, and they keep their memory order."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TypeAlias

from .._graph.task import Port, Task, shape_of
from .._kernels import Request
from .._kernels.layout import dense_strides, memory_order
from .._types import Array
from .base import Backend, Runner

Allocator: TypeAlias = Callable[[Array], Array]


class Strided(Backend, ABC):
    @abstractmethod
    def steps(self, array: Array) -> Sequence[float]:
        """Its strides in entries. One that is no whole number of entries is a float."""

    @abstractmethod
    def allocator(
        self, like: Array, shape: tuple[int, ...], strides: tuple[int, ...], dtype: str
    ) -> Allocator:
        """A function that makes a new dense array beside one with the signature of `like`."""

    @abstractmethod
    def overlaps(self, array: Array, out: Array) -> bool:
        """Whether they may share memory, other than entry for entry."""

    @abstractmethod
    def launcher(self, request: Request, first: Array) -> tuple[Callable[..., None], str]:
        """A function that launches the kernel, and a description of it."""

    @abstractmethod
    def writer(self, task: Task, operands: Sequence[Array], out: Array) -> Runner | None:
        """A kernel that takes the operands and then `out`, if there is one."""

    def is_on_gpu(self, array: Array) -> bool:
        return False

    def is_watched(self) -> str:
        """Why a user's own steps must each be taken by the library, or ""."""
        return ""

    def is_readable(self, array: Array) -> bool:
        """Whether a kernel can read the array where it is."""
        return True

    def claim(self, out: Array) -> None:
        """Refuse an `out` that cannot be written. Called just before writing."""

    def assign(self, destination: Array, source: Array) -> Array:
        with self.evaluator.quiet():
            destination[...] = source
        return destination

    def portable(self, task: Task, reason: str) -> Runner:
        return self.keeping_order(task, super().portable(task, reason))

    def keeping_order(self, task: Task, runner: Runner) -> Runner:
        """The same, with its results in the memory order of the first operand."""

        def run(*operands: Array) -> list[Array]:
            pairs = zip(runner.run(*operands), task.outputs, strict=True)
            order = self.order(task, operands[0])
            return [self.in_order(result, own_order(port, order)) for result, port in pairs]

        return runner._replace(run=run)

    def order(self, task: Task, first: Array) -> list[int]:
        """The task's axes, from slowest to fastest in a result."""
        port = task.inputs[0]
        if len(port.spanned) < task.rank:
            return list(range(task.rank))
        axes = (port.axes[dimension] for dimension in memory_order(self.steps(first)))
        return [axis for axis in axes if axis is not None]

    def in_order(self, result: Array, order: Sequence[int]) -> Array:
        shape, wanted = tuple(result.shape), dense_strides(result.shape, order)
        dims = zip(shape, self.steps(result), wanted, strict=True)
        if all(size <= 1 or step == stride for size, step, stride in dims):
            return result
        dense = self.allocator(result, shape, wanted, self.type_name(result))(result)
        return self.assign(dense, result)

    def result_layout(
        self, task: Task, port: Port, sizes: Sequence[int], first: Array
    ) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """A new result's shape and strides."""
        shape = shape_of(port.axes, sizes)
        return shape, dense_strides(shape, own_order(port, self.order(task, first)))


def own_order(port: Port, order: Sequence[int]) -> list[int]:
    """A port's dimensions, in the order of the task's axes that they run along."""
    if port.is_in_full_rank(len(order)):
        return list(order)
    places = [-1 if axis is None else order.index(axis) for axis in port.axes]
    return sorted(range(len(places)), key=places.__getitem__)
