"""Arrays that are an address and strides: these take generated kernels, and `out`."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from .. import _formulas
from .._fusion import Unavailable
from .._fusion.graph import Graph, Input, record
from .._fusion.layout import Layout, arrange, dense_strides, memory_order
from .._switch import switched_off
from .._task import Runner, Task, kept_shape, without_axes
from .._types import Array
from .base import Backend

_broken_compilers: dict[str, str] = {}


class Kernel(NamedTuple):
    """What a compiler is asked for. A launch takes the task's operands, then new outputs."""

    graph: Graph
    results: tuple[str, ...]
    layout: Layout
    kinds: tuple[
        type | None, ...
    ]  # Of each argument of a launch: int, float, object, or None to skip.


class Strided(Backend, ABC):
    is_mutable = True

    @abstractmethod
    def strides(self, array: Array) -> tuple[int, ...] | None:
        """In elements; None if a kernel cannot read the array where it is."""

    @abstractmethod
    def allocator(
        self, like: Array, shape: tuple[int, ...], strides: tuple[int, ...], dtype: str
    ) -> Callable[[Array], Array]:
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

    def claim(self, out: Array) -> None:
        """Refuse an `out` that cannot be written. Called just before writing."""

    def assign(self, destination: Array, source: Array) -> Array:
        with self.quiet():
            destination[...] = source
        return destination

    def prepare(self, task: Task, operands: Sequence[Array]) -> Runner:
        first, out = operands[0], task.named(operands).get("out")
        if out is not None:
            self.refuse_repeats(out)
        compiler = self.compiler(first)
        if task.formula is _formulas.softmax_jacobian:
            return self.portable(task, "the Jacobian is one product, with nothing to fuse")
        if 0 in first.shape:
            return self._ordered(task, "the array is empty")
        if reason := switched_off.get() or _broken_compilers.get(compiler):
            return self._ordered(task, reason)
        try:
            return self._fused(task, operands)
        except Unavailable as error:
            return self._ordered(task, str(error))
        except MemoryError:
            raise
        except Exception as error:
            reason = _broken_compilers[compiler] = f"{compiler} failed: {error!r}"
            warnings.warn(
                f"unisoftmax is using its slower portable path: {reason}", RuntimeWarning, 5
            )
            return self._ordered(task, reason)

    def portable(self, task: Task, reason: str) -> Runner:
        runner = super().portable(task, reason)
        return (
            runner._replace(run=partial(self._copied_out, runner.run))
            if "out" in task.names
            else runner
        )

    def refuse_repeats(self, out: Array) -> None:
        strides = self.strides(out) or ()
        if 0 not in out.shape and any(
            s == 0 and n > 1 for s, n in zip(strides, out.shape, strict=False)
        ):
            raise ValueError("out is broadcast: several of its entries are one place in memory")

    def _ordered(self, task: Task, reason: str) -> Runner:
        runner = self.portable(task, reason)
        return (
            runner
            if "out" in task.names
            else runner._replace(run=partial(self._in_order, task, runner.run))
        )

    def _in_order(self, task: Task, run: Callable[..., Array], *operands: Array) -> Array:
        """A library orders a result by all of its operands; ours follows the first."""
        result, first = run(*operands), operands[0]
        if isinstance(result, tuple):
            return result
        shape = tuple(result.shape)
        kept = shape if task.keepdims else kept_shape(first.shape, task.axes)
        wanted = self._dense_like(task, first, kept)[1]
        found = self.strides(result) or wanted
        if all(size <= 1 or a == b for size, a, b in zip(shape, found, wanted, strict=True)):
            return result
        return self.assign(self.allocator(first, shape, wanted, task.result)(first), result)

    def _copied_out(self, run: Callable[..., Array], *operands: Array) -> Array:
        self.claim(operands[-1])
        return self.assign(operands[-1], run(*operands))

    def _fused(self, task: Task, operands: Sequence[Array]) -> Runner:
        first, named = operands[0], task.named(operands)
        shape, out = tuple(first.shape), named.pop("out", None)
        described = [self._described(task, name, value, first) for name, value in named.items()]
        strides = [row for _, row in described]
        index = "int32" if all(shape[axis] < 2**31 for axis in task.axes) else "int64"
        graph = record(task.formula, tuple(spec for spec, _ in described), task.work, index)
        allocators = []
        if out is not None:
            strides.append(self.strides(out))
        for node in graph.outputs if out is None else ():
            kept = shape if node.varies else kept_shape(shape, task.axes)
            dense = dense_strides(kept, self._order(first))
            strides.append(tuple(s * (size > 1) for s, size in zip(dense, kept, strict=True)))
            allocators.append(
                self.allocator(first, *self._dense_like(task, first, kept), task.result)
            )
        layout = None if None in strides else arrange(shape, task.axes, strides)  # type: ignore[arg-type]
        if layout is None:
            return self._repacked(task, operands)

        kinds = [name and _kind(value) for name, value in zip(task.names, operands, strict=True)]
        kinds += [object] * len(allocators)
        kernel = Kernel(graph, (task.result,) * len(graph.outputs), layout, tuple(kinds))  # type: ignore[arg-type]
        launch, description = self.launcher(kernel, first)
        run = (
            _allocating(launch, allocators, graph.gives_tuple)
            if out is None
            else partial(self._into_out, task, launch)
        )
        return Runner(run, True, description)

    def _into_out(self, task: Task, launch: Callable[..., None], *operands: Array) -> Array:
        *inputs, out = operands
        if any(
            _kind(value) is object and self.overlaps(value, out)
            for value in inputs
            if value is not None
        ):
            return self._copied_out(self.runner(*_without_out(task, operands)).run, *operands)
        self.claim(out)
        launch(*operands)
        return out

    def _repacked(self, task: Task, operands: Sequence[Array]) -> Runner:
        """For what fits no layout: copy the inputs so that their axes lie together."""
        plain, inputs = _without_out(task, operands)
        shape = tuple(operands[0].shape)
        order = [*(i for i in self._order(operands[0]) if i not in task.axes), *task.axes]
        packers: list[Callable[[Array], Array] | None] = []
        for name, value in zip(plain.names, inputs, strict=True):
            packer = None
            if name and _kind(value) is object:
                spec, strides = self._described(task, name, value, operands[0])
                if spec.kind == "full":
                    sizes = (1,) * (len(shape) - value.ndim) + tuple(value.shape)
                    wide = tuple(
                        shape[i] if i in task.axes else size for i, size in enumerate(sizes)
                    )
                    packer = self.allocator(value, wide, dense_strides(wide, order), spec.dtype)
                elif strides is None:
                    dense = dense_strides(value.shape, range(value.ndim))
                    packer = self.allocator(value, value.shape, dense, spec.dtype)
            packers.append(packer)
        blanks = [
            pack(value) if pack else value for pack, value in zip(packers, inputs, strict=True)
        ]
        inner = self._fused(plain, blanks)

        def run(*operands: Array) -> Array:
            pairs = zip(packers, operands, strict=True)
            return inner.run(*(self.assign(pack(v), v) if pack else v for pack, v in pairs))

        outer = (
            partial(self._copied_out, run)
            if "out" in task.names
            else partial(self._in_order, task, run)
        )
        return Runner(outer, True, f"{inner.reason}, on a copy")

    def _described(
        self, task: Task, name: str, value: Array, first: Array
    ) -> tuple[Input, tuple[int, ...] | None]:
        """An operand's part in the graph, and its strides over the full shape."""
        if _kind(value) is not object:
            dtype = "int64" if isinstance(value, int) else "float64"
            return Input(name, dtype, "number"), (0,) * first.ndim
        strides = self.strides(value)
        dims = list(zip(value.shape, strides or (0,) * value.ndim, strict=True))
        for axis in task.axes if name in task.squeezed and dims else ():
            dims.insert(axis, (1, 0))
        dims = [(1, 0)] * (first.ndim - len(dims)) + dims
        is_full = name == task.names[0] or any(dims[axis][0] > 1 for axis in task.axes)
        spec = Input(name, self.type_name(value), "full" if is_full else "slice")
        return spec, None if strides is None else tuple(s * (size > 1) for size, s in dims)

    def _order(self, first: Array) -> list[int]:
        return memory_order(self.strides(first) or getattr(first, "strides", ()))

    def _dense_like(
        self, task: Task, first: Array, kept: tuple[int, ...]
    ) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """A result's shape and strides, from its shape with the axes."""
        strides = dense_strides(kept, self._order(first))
        if task.keepdims:
            return kept, strides
        return without_axes(kept, task.axes), without_axes(strides, task.axes)


def _kind(value: Any) -> type:
    return type(value) if type(value) in (int, float) else object


def _without_out(task: Task, operands: Sequence[Array]) -> tuple[Task, Sequence[Array]]:
    return task._replace(names=tuple(None if n == "out" else n for n in task.names)), operands


def _allocating(
    launch: Callable[..., None], allocators: Sequence[Callable[[Array], Array]], gives_tuple: bool
) -> Callable[..., Any]:
    allocate = allocators[0]

    def run(*operands: Array) -> Array:
        result = allocate(operands[0])
        launch(*operands, result)
        return result

    def run_several(*operands: Array) -> tuple[Array, ...]:
        results = tuple(allocate(operands[0]) for allocate in allocators)
        launch(*operands, *results)
        return results

    return run_several if gives_tuple else run
