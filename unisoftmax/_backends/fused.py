"""From a task on strided arrays to a generated kernel, or to the reason why there is none.

The runners made here hold no array, since they are remembered.
"""

from collections.abc import Callable, Sequence

from .._graph.task import Port, Task, shape_of
from .._kernels import Request, Unavailable
from .._kernels.layout import arrange, dense_strides, over_all_axes
from .._switch import switched_off
from .._types import Array
from .base import Runner
from .strided import Allocator, Strided


def runner(backend: Strided, task: Task, operands: Sequence[Array]) -> Runner:
    try:
        return _Fusion(backend, task, operands).allocating()
    except Unavailable as reason:
        return backend.portable(task, str(reason))


def writer(backend: Strided, task: Task, operands: Sequence[Array], out: Array) -> Runner | None:
    try:
        return _Fusion(backend, task, operands).writing(out)
    except Unavailable:
        return None


class _Fusion:
    def __init__(self, backend: Strided, task: Task, operands: Sequence[Array]) -> None:
        self._backend, self._task, self._operands = backend, task, operands
        self._sizes = task.shape([getattr(value, "shape", ()) for value in operands])
        if reason := "the array is empty" if 0 in self._sizes else switched_off():
            raise Unavailable(reason)

    def allocating(self) -> Runner:
        backend, task, first = self._backend, self._task, self._operands[0]
        layouts = [backend.result_layout(task, port, self._sizes, first) for port in task.outputs]
        if (kernel := self._kernel([strides for _, strides in layouts])) is None:
            return self._on_copies()
        allocators = [
            backend.allocator(first, *layout, port.dtype)
            for layout, port in zip(layouts, task.outputs, strict=True)
        ]
        launch, instead, allocate = kernel.run, backend.portable(task, "").run, allocators[0]

        def run_one(*operands: Array) -> Sequence[Array]:
            result = allocate(operands[0])
            try:
                launch(*operands, result)
            except Unavailable:  # Another alignment or number of threads took another kernel.
                return [*instead(*operands)]
            return (result,)

        def run_several(*operands: Array) -> Sequence[Array]:
            results = [allocate(operands[0]) for allocate in allocators]
            try:
                launch(*operands, *results)
            except Unavailable:
                return [*instead(*operands)]
            return results

        return kernel._replace(run=run_one if len(allocators) == 1 else run_several)

    def writing(self, out: Array) -> Runner | None:
        backend, instead = self._backend, self._backend.portable(self._task, "").run
        kernel = self._kernel([backend.steps(out)], True) if backend.is_readable(out) else None
        if kernel is None:
            return None

        def run(*arguments: Array) -> None:
            try:
                kernel.run(*arguments)
            except Unavailable:
                backend.assign(arguments[-1], *instead(*arguments[:-1]))

        return kernel._replace(run=run)

    def _kernel(
        self, output_strides: Sequence[Sequence[float]], is_in_place: bool = False
    ) -> Runner | None:
        """One that takes the operands and then the outputs. None if they fit no layout."""
        backend, task = self._backend, self._task
        is_array = [port.kind != "number" for port in task.inputs]
        arrays = [value for value, wanted in zip(self._operands, is_array, strict=True) if wanted]
        if not all(map(backend.is_readable, arrays)):
            return None
        steps = [
            backend.steps(v) if a else () for v, a in zip(self._operands, is_array, strict=True)
        ]
        pairs = zip((*task.inputs, *task.outputs), (*steps, *output_strides), strict=True)
        strides = [over_all_axes(port.axes, own, self._sizes) for port, own in pairs]
        if (layout := arrange(self._sizes, task.axes, strides)) is None:
            return None
        request = Request.of(task, layout)._replace(is_in_place=is_in_place)
        launch, description = backend.launcher(request, self._operands[0])
        return Runner(launch, True, description)

    def _on_copies(self) -> Runner:
        """For what fits no layout: copy the inputs so that each slice lies together."""
        backend, task = self._backend, self._task
        ports, packers = zip(*map(self._packed, task.inputs, self._operands), strict=True)
        blanks = [pack(v) if pack else v for pack, v in zip(packers, self._operands, strict=True)]
        inner = _Fusion(backend, task._replace(inputs=ports), blanks).allocating()

        def copied(pack: Allocator | None, port: Port, value: Array) -> Array:
            if pack is None:
                return value
            return backend.assign(
                pack(value), backend.evaluator.in_full_rank(value, port, task.rank)
            )

        def run(*operands: Array) -> Sequence[Array]:
            return [*inner.run(*map(copied, packers, task.inputs, operands))]

        return backend.keeping_order(task, Runner(run, True, f"{inner.reason}, on a copy"))

    def _packed(self, port: Port, value: Array) -> tuple[Port, Callable[[Array], Array] | None]:
        backend, task = self._backend, self._task
        if port.kind == "number" or (port.kind == "slice" and backend.is_readable(value)):
            return port, None
        spanned = port.spanned.union(task.axes if port.kind == "full" else ())
        axes = tuple(axis if axis in spanned else None for axis in range(task.rank))
        batch = [axis for axis in backend.order(task, self._operands[0]) if axis not in task.axes]
        shape = shape_of(axes, self._sizes)
        strides = dense_strides(shape, [*batch, *task.axes])
        return port._replace(axes=axes), backend.allocator(value, shape, strides, port.dtype)
