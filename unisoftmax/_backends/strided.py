"""Arrays that are an address and strides: these take `out`, and keep their memory order."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial

from .._kernels import Kernel
from .._kernels.layout import dense_strides, memory_order, overlaps_itself
from .._shapes import kept_shape, without_axes
from .._task import Runner, Task
from .._types import Array
from .base import Backend
from .fusing import Allocator, Fusing


class Strided(Backend, ABC):
    is_mutable = True

    @abstractmethod
    def strides(self, array: Array) -> tuple[int, ...] | None:
        """In elements; None if a kernel cannot read the array where it is."""

    @abstractmethod
    def allocator(
        self, like: Array, shape: tuple[int, ...], strides: tuple[int, ...], dtype: str
    ) -> Allocator:
        """A function that makes a new dense array beside one with the signature of `like`."""

    @abstractmethod
    def overlaps(self, array: Array, out: Array) -> bool:
        """Whether they may share memory, other than entry for entry."""

    @abstractmethod
    def compiler(self, array: Array) -> str:
        """Which compiler serves this array."""

    @abstractmethod
    def launcher(self, kernel: Kernel, first: Array) -> tuple[Callable[..., None], str]:
        """A function that launches the kernel, and a description of it."""

    def steps(self, array: Array) -> Sequence[float]:
        strides = self.strides(array)
        return [s / array.itemsize for s in array.strides] if strides is None else strides

    def claim(self, out: Array) -> None:
        """Refuse an `out` that cannot be written. Called just before writing."""

    def assign(self, destination: Array, source: Array) -> Array:
        with self.quiet():
            destination[...] = source
        return destination

    def prepare(self, task: Task, operands: Sequence[Array]) -> Runner:
        if "out" in task.names and overlaps_itself((out := operands[-1]).shape, self.steps(out)):
            raise ValueError("out overlaps itself: several of its entries are one place in memory")
        return Fusing(self, task, operands).runner()

    def portable(self, task: Task, reason: str) -> Runner:
        runner = super().portable(task, reason)
        return (
            runner._replace(run=self.delivering(task, runner.run))
            if "out" in task.names
            else runner
        )

    def delivering(self, task: Task, run: Callable[..., Array]) -> Callable[..., Array]:
        """`run`, with its result copied to `out`, or else into the first operand's memory order."""
        return (
            partial(self._copied_out, run)
            if "out" in task.names
            else partial(self._in_order, task, run)
        )

    def order(self, array: Array) -> list[int]:
        return memory_order(self.strides(array) or getattr(array, "strides", ()))

    def dense_like(
        self, task: Task, first: Array, kept: tuple[int, ...]
    ) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """A result's shape and strides, from its shape with the axes."""
        strides = dense_strides(kept, self.order(first))
        if task.keepdims:
            return kept, strides
        return without_axes(kept, task.axes), without_axes(strides, task.axes)

    def _in_order(self, task: Task, run: Callable[..., Array], *operands: Array) -> Array:
        result, first = run(*operands), operands[0]
        if isinstance(result, tuple):
            return result
        kept = tuple(result.shape) if task.keepdims else kept_shape(first.shape, task.axes)
        shape, wanted = self.dense_like(task, first, kept)
        found = self.strides(result) or wanted
        if all(size <= 1 or a == b for size, a, b in zip(shape, found, wanted, strict=True)):
            return result
        return self.assign(self.allocator(first, shape, wanted, task.result)(first), result)

    def _copied_out(self, run: Callable[..., Array], *operands: Array) -> Array:
        self.claim(operands[-1])
        return self.assign(operands[-1], run(*operands))
