"""Which dimensions of a trace's values are one and the same axis of a single task."""

from collections.abc import Container, Hashable, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any

from .values import TracedStep, TracedValue, Untraceable


class Alignment:
    """A dimension of length 1 is broadcast, and ties nothing together.

    `edges` are the task's inputs and outputs, the largest first. `totals` reduce along no axis of
    the task's: they are summed afterwards.
    """

    def __init__(
        self,
        steps: Sequence[TracedStep],
        edges: Sequence[TracedValue],
        totals: Container[TracedStep],
    ) -> None:
        self._parents: dict[Hashable, Hashable] = {}
        self._seen: list[TracedValue] = []
        self._slice: list[Hashable] | None = None
        self._batches: list[Hashable] = []  # The dimensions that some reduction keeps.
        self._lengths: list[Any] = []
        self._sliced_by = ""
        for step in steps:
            self._tie(step, step.reduces and step not in totals)
        # The largest input keeps its dimensions of length 1, and so its rank.
        self._order = self._sorted(edges)
        self._units = [
            self._order.index((edges[0], i)) for i, n in enumerate(edges[0].shape) if n == 1
        ]
        self.rank = len(self._order)
        if self._slice is None:  # Elementwise steps alone. A kernel sweeps along some axis.
            self.axes = tuple(axis for axis in range(self.rank) if axis not in self._units)[-1:]
        else:
            self.axes = tuple(sorted(self._order.index(self._root(dim)) for dim in self._slice))
        self.batch = frozenset(range(self.rank)).difference(self.axes, self._units)

    def spanned(self, value: TracedValue) -> frozenset[int]:
        return frozenset(map(self._order.index, self._dims(value)))

    def axes_of(self, value: TracedValue) -> tuple[int | None, ...]:
        """For its port. A dimension of length 1 takes an axis of that length, if one lies there."""
        later, last = [self._order.index(dim) for dim in self._dims(value)], -1
        axes: list[int | None] = []
        for size in value.shape:
            limit = later[0] if later else self.rank
            axis = (
                next((a for a in self._units if last < a < limit), None)
                if size == 1
                else later.pop(0)
            )
            axes.append(axis)
            last = last if axis is None else axis
        return tuple(axes)

    def _tie(self, step: TracedStep, is_sliced: bool) -> None:
        task, values = step.task, (*step.args, *step.results)
        sizes = task.shape([arg.shape for arg in step.args])
        for value, port in zip(values, (*task.inputs, *task.outputs), strict=True):
            for i, axis in enumerate(port.axes):
                if axis is not None and value.shape[i] != 1:
                    self._join((value, i), (step, axis))
        if is_sliced:
            axes = [axis for axis in task.axes if sizes[axis] != 1]
            self._tie_slice(step, [(step, axis) for axis in axes], [sizes[axis] for axis in axes])
        self._seen += values
        if any(len(set(dims := self._dims(value))) < len(dims) for value in self._seen):
            raise Untraceable(self._crossing(step, is_sliced))
        batch = [(step, axis) for axis in range(task.rank) if axis not in task.axes]
        self._batches += batch if is_sliced else []
        if {*map(self._root, self._batches)} & {*map(self._root, self._slice or ())}:
            raise Untraceable(self._crossing(step, is_sliced))

    def _tie_slice(self, step: TracedStep, dims: list[Hashable], lengths: list[Any]) -> None:
        if self._slice is None:
            self._slice, self._lengths, self._sliced_by = dims, lengths, step.name
        elif lengths != self._lengths:
            raise Untraceable(self._crossing(step, True))
        elif {*map(self._root, dims)} != {*map(self._root, self._slice)}:
            for dim, other in zip(dims, self._slice, strict=True):
                self._join(dim, other)

    def _crossing(self, step: TracedStep, is_sliced: bool) -> str:
        if is_sliced and self._sliced_by:
            return f"{step.name} reduces along other axes than {self._sliced_by} before it"
        return f"{step.name} sets one axis of an array against another"

    def _sorted(self, edges: Sequence[TracedValue]) -> list[Hashable]:
        """In an order that every input and output has."""
        sorter: TopologicalSorter[Hashable] = TopologicalSorter()
        first = [self._root((edges[0], i)) for i in range(len(edges[0].shape))]
        for dims in [first, *map(self._dims, edges)]:
            for dim in dims[:1]:
                sorter.add(dim)
            for earlier, later in pairwise(dims):
                sorter.add(later, earlier)
        try:
            return list(sorter.static_order())
        except CycleError:
            raise Untraceable("a transposition puts arrays' axes in different orders") from None

    def _dims(self, value: TracedValue) -> list[Hashable]:
        return [self._root((value, i)) for i, size in enumerate(value.shape) if size != 1]

    def _root(self, dim: Hashable) -> Hashable:
        while dim in self._parents:
            dim = self._parents[dim]
        return dim

    def _join(self, dim: Hashable, other: Hashable) -> None:
        if (root := self._root(other)) != (target := self._root(dim)):
            self._parents[root] = target
