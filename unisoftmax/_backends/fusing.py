"""From a task on strided arrays to a generated kernel, or to the reason why there is none."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

from .. import _formulas
from .._graph.nodes import Input, record
from .._kernels import Kernel, Unavailable
from .._kernels.layout import arrange, dense_strides
from .._shapes import kept_shape
from .._switch import switched_off
from .._task import Runner, Task
from .._types import Array

if TYPE_CHECKING:
    from .strided import Strided

Allocator: TypeAlias = Callable[[Array], Array]

_broken_compilers: dict[str, str] = {}


class _Broken(Unavailable):
    """A compiler is there, but has just failed."""


class Fusing:
    """The runners that it gives hold no array, since they are remembered."""

    def __init__(self, backend: "Strided", task: Task, operands: Sequence[Array]) -> None:
        self._backend, self._task, self._operands = backend, task, operands
        self._first, self._shape = operands[0], tuple(operands[0].shape)

    def runner(self) -> Runner:
        backend, task = self._backend, self._task
        if task.formula is _formulas.softmax_jacobian:
            return backend.portable(task, "the Jacobian is one product, with nothing to fuse")
        reason = "the array is empty" if 0 in self._shape else switched_off.get()
        if not (reason := reason or _broken_compilers.get(backend.compiler(self._first), "")):
            try:
                return self._fused()
            except Unavailable as error:
                reason = str(error)
                if isinstance(error, _Broken):
                    message = f"unisoftmax is using its slower portable path: {reason}"
                    warnings.warn(message, RuntimeWarning, stacklevel=6)
        return Runner(backend.delivering(task, partial(backend.evaluate, task)), False, reason)

    def _fused(self) -> Runner:
        backend, task, first = self._backend, self._task, self._first
        named = task.named(self._operands)
        out = named.pop("out", None)
        inputs, strides = map(list, zip(*map(self._described, named, named.values()), strict=True))
        index = "int32" if all(self._shape[axis] < 2**31 for axis in task.axes) else "int64"
        graph = record(task.formula, tuple(inputs), task.work, index)
        allocators = []
        if out is not None:
            strides.append(backend.strides(out))
        for node in graph.outputs if out is None else ():
            kept = self._shape if node.varies else kept_shape(self._shape, task.axes)
            dense = dense_strides(kept, backend.order(first))
            strides.append(tuple(s * (size > 1) for s, size in zip(dense, kept, strict=True)))
            allocators.append(
                backend.allocator(first, *backend.dense_like(task, first, kept), task.result)
            )
        if None in strides or (layout := arrange(self._shape, task.axes, strides)) is None:
            return self._repacked()

        kinds = [
            _kind(v) if name else None for name, v in zip(task.names, self._operands, strict=True)
        ]
        results = (task.result,) * len(graph.outputs)
        launch, description = self._launcher(
            Kernel(graph, results, layout, (*kinds, *[object] * len(allocators)))
        )
        if out is not None:
            return Runner(partial(_into_out, backend, task, launch), True, description)
        return Runner(_allocating(launch, allocators, graph.gives_tuple), True, description)

    def _launcher(self, kernel: Kernel) -> tuple[Callable[..., None], str]:
        try:
            return self._backend.launcher(kernel, self._first)
        except (Unavailable, MemoryError):
            raise
        except Exception as error:
            compiler = self._backend.compiler(self._first)
            _broken_compilers[compiler] = f"{compiler} failed: {error!r}"
            raise _Broken(_broken_compilers[compiler]) from error

    def _repacked(self) -> Runner:
        """For what fits no layout: copy the inputs so that their axes lie together."""
        backend, plain = self._backend, _without_out(self._task)
        packers = list(map(self._packer, plain.names, self._operands))
        blanks = [pack(v) if pack else v for pack, v in zip(packers, self._operands, strict=True)]
        inner = Fusing(backend, plain, blanks)._fused()

        def run(*operands: Array) -> Array:
            pairs = zip(packers, operands, strict=True)
            return inner.run(*(backend.assign(pack(v), v) if pack else v for pack, v in pairs))

        return Runner(backend.delivering(self._task, run), True, f"{inner.reason}, on a copy")

    def _packer(self, name: str | None, value: Array) -> Allocator | None:
        if not name or _kind(value) is not object:
            return None
        (spec, strides), axes = self._described(name, value), self._task.axes
        shape, order = tuple(value.shape), list(range(value.ndim))
        if spec.kind == "full":
            sizes = (1,) * (len(self._shape) - value.ndim) + shape
            shape = tuple(self._shape[i] if i in axes else size for i, size in enumerate(sizes))
            order = [*(i for i in self._backend.order(self._first) if i not in axes), *axes]
        elif strides is not None:
            return None
        return self._backend.allocator(value, shape, dense_strides(shape, order), spec.dtype)

    def _described(self, name: str, value: Array) -> tuple[Input, tuple[int, ...] | None]:
        """An operand's part in the graph, and its strides over the full shape."""
        task, rank = self._task, len(self._shape)
        if _kind(value) is not object:
            return Input(name, "int64" if isinstance(value, int) else "float64", "number"), (
                0,
            ) * rank
        strides = self._backend.strides(value)
        dims = list(zip(value.shape, strides or (0,) * value.ndim, strict=True))
        for axis in task.axes if name in task.squeezed and dims else ():
            dims.insert(axis, (1, 0))
        dims = [(1, 0)] * (rank - len(dims)) + dims
        is_full = name == task.names[0] or any(dims[axis][0] > 1 for axis in task.axes)
        spec = Input(name, self._backend.type_name(value), "full" if is_full else "slice")
        return spec, None if strides is None else tuple(s * (size > 1) for size, s in dims)


def _kind(value: Any) -> type:
    return type(value) if type(value) in (int, float) else object


def _without_out(task: Task) -> Task:
    return task._replace(names=tuple(None if name == "out" else name for name in task.names))


def _into_out(
    backend: "Strided", task: Task, launch: Callable[..., None], *operands: Array
) -> Array:
    *inputs, out = operands
    for name, value in zip(task.names, inputs, strict=False):
        if name and _kind(value) is object and backend.overlaps(value, out):
            apart = backend.runner(_without_out(task), operands).run
            return backend.delivering(task, apart)(*operands)
    backend.claim(out)
    launch(*operands)
    return out


def _allocating(
    launch: Callable[..., None], allocators: Sequence[Allocator], gives_tuple: bool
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
