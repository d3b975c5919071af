"""The portable path: a task's graph, step by step, on a library's own operations."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cache, reduce
from math import inf
from operator import mul
from typing import Any

import numpy as np

from .._graph.nodes import REDUCTIONS, Node
from .._graph.operations import OPERATIONS
from .._graph.recorder import lowered
from .._graph.task import Port, Task, shape_of, spanning
from .._types import FLOATS, Array, Namespace, integer_range
from . import sums

Axes = tuple[int, ...]


class Evaluator:
    """For any array-API library. A back end overrides what its library does better, or lacks."""

    lacking: frozenset[str] = frozenset()  # Operations to build from simpler ones.

    def __init__(self, xp: Namespace) -> None:
        self.xp = xp

    def run(self, task: Task, *operands: Array) -> tuple[Array, ...]:
        with self.quiet():
            return _Evaluation(self, task, operands).results()

    def quiet(self) -> AbstractContextManager[Any]:
        """Overflow and NaN are part of the formulas, and many libraries compute with NumPy."""
        return np.errstate(all="ignore")

    def type_named(self, name: str) -> Any:
        return getattr(self.xp, name)

    def cast(self, array: Array, dtype: str, copy: bool = False) -> Array:
        return self.xp.astype(array, self.type_named(dtype), copy=copy)

    def broadcast(self, array: Array, shape: Sequence[Any]) -> Array:
        return self.xp.broadcast_to(array, shape)

    def sizes(self, array: Array) -> Sequence[Any]:
        return tuple(array.shape)

    def where_is(self, array: Array) -> dict[str, Any]:
        """The options that put a new array beside this one."""
        return {"device": array.device}

    def sum(self, values: Array, axes: Axes) -> Array:
        return sums.by_halves(self.xp, values, axes)

    def max(self, values: Array, axes: Axes) -> Array:
        return self.xp.max(values, axis=axes, keepdims=True)

    def peak(self, values: Array, axes: Axes) -> Array:
        return self.max(values, axes)

    def gap(self, values: Array, peak: Array, spare: Array) -> Array:
        # The choice keeps a compiler from joining the subtraction to the step that made the values.
        return self.xp.where(values > peak, peak, values) - peak

    def apply(self, op: str, args: Sequence[Array], spare: Array) -> Array:
        """An operation of the table. `spare` is None, or an array that may take the result."""
        return (OPERATIONS[op].operator or getattr(self.xp, op))(*args)

    def native(
        self, name: str, fill: float, axis: int, logits: Array, factor: Array = None
    ) -> Array:
        """For a back end that `exports`."""
        raise NotImplementedError

    def native_sum(self, name: str, axis: int, logits: Array) -> Array:
        raise NotImplementedError

    def in_full_rank(self, array: Array, port: Port, rank: int) -> Array:
        """A view with a dimension for each of the task's axes. One of no dimensions stays so."""
        if not port.axes or port.is_in_full_rank(rank):
            return array
        if extra := tuple(i for i, axis in enumerate(port.axes) if axis is None):
            array = self.xp.squeeze(array, axis=extra)
        for axis in sorted(set(range(rank)) - port.spanned):
            array = self.xp.expand_dims(array, axis=axis)
        return array


class _Walk:
    """What is worked out once about a task's graph."""

    def __init__(self, task: Task, lacking: frozenset[str]) -> None:
        self.graph = graph = lowered(task.graph, lacking)
        inputs, axes = task.inputs, task.axes
        # The axes that each value runs along. It is broadcast along others only when it must be.
        self.spans: dict[Node, frozenset[int]] = {}
        for node in graph.nodes:
            found = frozenset().union(*(self.spans[arg] for arg in node.args))
            if node.op in ("input", "position"):
                found = inputs[node.value].spanned if node.op == "input" else frozenset(axes)
            self.spans[node] = found if node.varies else found.difference(axes)
        # The values that nothing needs after each node.
        self.spent: dict[Node, list[Node]] = {node: [] for node in graph.nodes}
        last_user = {arg: node for node in graph.nodes for arg in node.args}
        for node, user in last_user.items():
            self.spent[user] += [] if node in graph.outputs else [node]
        passed_on = {node.args[0] for node in graph.nodes if _passes_on(node, axes)}
        self.spare = {
            node: arg
            for node in graph.nodes
            for arg in self.spent[node]
            if arg.op in OPERATIONS and not _passes_on(arg, axes) and arg not in passed_on
            if (arg.dtype, self.spans[arg]) == (node.dtype, self.spans[node]) and self.spans[arg]
        }


_walk = cache(_Walk)


def _passes_on(node: Node, axes: Axes) -> bool:
    """Whether its value may be its argument's own array."""
    return node.op == "spread" or (node.op in REDUCTIONS and not axes)


class _Evaluation:
    """Constants stay Python numbers for as long as the operations accept them."""

    def __init__(self, library: Evaluator, task: Task, operands: Sequence[Array]) -> None:
        self._library, self._xp, self._task, self._operands = library, library.xp, task, operands
        self._walk = _walk(task, library.lacking)
        self._graph, self._spans = self._walk.graph, self._walk.spans
        pairs = zip(task.inputs, operands, strict=True)
        self._sizes = task.shape([library.sizes(v) if port.axes else () for port, v in pairs])
        self._values: dict[Node, Array] = {}

    def results(self) -> tuple[Array, ...]:
        for node, spent in self._walk.spent.items():
            self._values[node] = self._computed(node)
            for done in spent:
                del self._values[done]
        return tuple(map(self._result, range(len(self._task.outputs))))

    def _computed(self, node: Node) -> Array:
        library, args = self._library, node.args
        spare = self._values[self._walk.spare[node]] if node in self._walk.spare else None
        match node.op:
            case "input":
                return self._input(node)
            case "constant":
                return node.value
            case "spread":
                return self._values[args[0]]
            case "position":
                return self._position(node.dtype)
            case "length":
                lengths = [self._sizes[axis] for axis in self._task.axes]
                return self._filled(1, node.dtype) * reduce(mul, lengths, 1)
            case "astype":
                return library.cast(self._array(args[0]), node.dtype)
            case "gap":
                return library.gap(self._array(args[0]), self._values[args[1]], spare)
            case "where":
                return self._xp.where(self._array(args[0]), *self._mixed(args[1:]))
            case "native":
                name, fill = node.value
                return library.native(name, fill, self._task.axes[0], *map(self._array, args))
            case "native sum":
                return library.native_sum(node.value, self._task.axes[0], self._array(args[0]))
            case op if op in REDUCTIONS:
                return self._reduced(node)
        takes_numbers = OPERATIONS[node.op].operator is not None
        values = self._mixed(args) if takes_numbers else list(map(self._array, args))
        return library.apply(node.op, values, spare)

    def _input(self, node: Node) -> Array:
        value, port = self._operands[node.value], self._task.inputs[node.value]
        if _is_number(value):
            return self._filled(value, node.dtype)
        value = self._library.cast(value, node.dtype)
        return self._library.in_full_rank(value, port, self._task.rank)

    def _position(self, dtype: str) -> Array:
        if not self._task.axes:
            return self._filled(0, dtype)
        if len(self._task.axes) > 1:
            raise ValueError(f"{self._task.name} needs a single axis, not {self._task.axes}")
        positions = self._xp.arange(self._sizes[self._task.axes[0]], **self._options(dtype))
        port = Port("position", "full", dtype, dtype, self._task.axes)
        return self._library.in_full_rank(positions, port, self._task.rank)

    def _reduced(self, node: Node) -> Array:
        (arg,), axes = node.args, self._task.axes
        if not axes:
            return self._array(arg)
        values = self._array(arg)
        if not self._spans[arg].issuperset(axes):
            values = self._broadcast(values, self._spans[arg].union(axes))
        is_empty = any(type(size := self._sizes[axis]) is int and size == 0 for axis in axes)
        if is_empty and node.op != "sum":
            lowest = -inf if node.dtype in FLOATS else integer_range(node.dtype).start
            return self._broadcast(self._filled(lowest, node.dtype), self._spans[node])
        return getattr(self._library, node.op)(values, axes)

    def _result(self, k: int) -> Array:
        """In memory of its own, and no view: a caller may write to it."""
        task, node, port = self._task, self._graph.outputs[k], self._task.outputs[k]
        value = self._array(node)
        is_shared = (
            _passes_on(node, task.axes) or node.op == "input" or node in self._graph.outputs[:k]
        )
        if self._spans[node] != port.spanned or len(value.shape) != task.rank:
            value, is_shared = self._broadcast(value, port.spanned), True
        if not port.is_in_full_rank(task.rank):
            missing = tuple(axis for axis in range(task.rank) if axis not in port.spanned)
            value, is_shared = self._xp.squeeze(value, axis=missing), True
            for i in (i for i, axis in enumerate(port.axes) if axis is None):
                value = self._xp.expand_dims(value, axis=i)
        return self._library.cast(value, port.dtype, copy=is_shared)

    def _broadcast(self, value: Array, spanned: frozenset[int]) -> Array:
        lacked = [axis for axis in range(self._task.rank) if axis not in spanned]
        axes = spanning(self._task.rank, lacked, "slice")
        return self._library.broadcast(value, shape_of(axes, self._sizes))

    def _array(self, node: Node) -> Array:
        value = self._values[node]
        return self._filled(value, node.dtype) if _is_number(value) else value

    def _mixed(self, args: Sequence[Node]) -> list[Array]:
        """Arrays and numbers, but not numbers alone."""
        values = [self._values[arg] for arg in args]
        if all(map(_is_number, values)):
            values[0] = self._array(args[0])
        return values

    def _filled(self, number: float, dtype: str) -> Array:
        return self._xp.full((), number, **self._options(dtype))

    def _options(self, dtype: str) -> dict[str, Any]:
        library = self._library
        return {"dtype": library.type_named(dtype), **library.where_is(self._operands[0])}


def _is_number(value: Array) -> bool:
    return type(value) in (float, int, bool)
