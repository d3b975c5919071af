"""Hold a call's arguments to their roles in the function's definition."""

import operator
import sys
from collections.abc import Sequence
from math import inf
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from .._backends import masked_arrays
from .._backends.base import Backend
from .._backends.numpy import NUMPY
from .._functions import roles, temperature
from .._functions.definition import Definition
from .._graph.nodes import Kind
from .._graph.recorder import Types
from .._graph.task import Port, shape_of, spanning
from .._shapes import aligned, broadcasts, common_shape, same_shape
from .._types import FLOATS, INTEGERS, ITEMSIZE, ORDINARY_LIMIT, Array, integer_range
from .arguments import Argument, Beside, real
from .axes import Axes, resolved


class Bound(NamedTuple):
    port: Port
    value: Array


class Operands:
    """It has the call's `shape`, `axes` and `types`, and what is `bound`. Bad arguments raise."""

    def __init__(
        self,
        backend: Backend,
        definition: Definition,
        given: Sequence[Any],
        axis: Axes,
        dtype: Any,
        keepdims: bool,
    ) -> None:
        self.backend, self._roles = backend, definition.roles
        self._keepdims, self._is_total = keepdims, definition.is_total
        self._given = dict(zip(definition.roles, given, strict=False))
        self.beside = Beside(backend, next(iter(self._given)), given[0])
        first = self.beside.first
        self._spanning = self._broadcasting_arguments()
        self.shape = common_shape([argument.shape for argument in self._spanning.values()])
        self.axes = resolved(axis, len(self.shape))

        natural = first.dtype if first.dtype in FLOATS else backend.default_float(first.array)
        self.dtype = natural if dtype is None else backend.requested_type(dtype, first.array)
        self.types = self._working_types(
            "float64" if "float64" in (natural, self.dtype) else "float32"
        )
        self.bound = [operand for name in self._given for operand in self._operands(name)]

    def _broadcasting_arguments(self) -> dict[str, Argument]:
        first = self.beside.first
        found = {first.name: first}
        for name, value in self._given.items():
            is_spanning = type(self._roles[name]) in (roles.Logits, roles.Values)
            if is_spanning and name != first.name and value is not None:
                found[name] = real(self.beside.own_or_host(name, value))
        return found

    def _working_types(self, work: str) -> Types:
        integer = self.backend.widest_integer(self.beside.first.array)
        lengths = [self.shape[axis] for axis in self.axes]
        is_short = all(isinstance(length, int) and length < 2**31 for length in lengths)
        return Types(work, integer, "int32" if is_short else integer)

    def _operands(self, name: str) -> list[Bound]:
        value = self._given[name]
        match role := self._roles[name]:
            case roles.OtherLogits():
                return [self._alike(real(self.beside.own_or_host(name, value)), -inf)]
            case roles.Logits() if name in self._spanning:
                return [self._values(self._spanning[name], -inf)]
            case roles.Values() if name in self._spanning:
                return [self._values(self._spanning[name], role.hidden_as)]
            case roles.Gradient():
                return [self._alike(real(self.beside.own(name, value)), 0)]
            case roles.SliceGradient():
                return [self._slice_gradient(name, value)]
            case roles.Mask() if value is not None:
                return [self._mask(name, value)]
            case roles.Weights() if value is not None:
                return [self._weights(name, value)]
            case roles.ClassWeights() if value is not None:
                return [self._class_weights(name, value)]
            case roles.Fraction():
                return self._fraction(name, value)
            case roles.Temperature():
                return self._temperature(name, value)
            case roles.LabelsOrProbabilities():
                return self._target(name, value)
        return []

    def _values(self, argument: Argument, hidden_as: float, read_as: str | None = None) -> Bound:
        if not broadcasts(argument.shape, self.shape):
            raise ValueError(
                f"{argument.name} of shape {argument.shape} does not broadcast to "
                f"{self._first_described}"
            )
        return self._array(argument, aligned(argument.shape, self.shape), hidden_as, read_as)

    def _alike(self, argument: Argument, hidden_as: float) -> Bound:
        if not same_shape(argument.shape, self.shape):
            raise ValueError(
                f"{argument.name} has shape {argument.shape}, unlike {self._first_described}"
            )
        return self._array(argument, self._axes_of("full"), hidden_as)

    def _weights(self, name: str, value: Any) -> Bound:
        if isinstance(value, Real):
            return self._number(name, float(value))
        return self._values(real(self.beside.own_or_host(name, value)), 0)

    def _class_weights(self, name: str, value: Any) -> Bound:
        if len(self.axes) != 1:
            raise ValueError(f"{name} needs a single axis of classes, not {self.axes}")
        weight = real(self.beside.own_or_host(name, value))
        if not same_shape(weight.shape, shape := self._shape(self.axes)):
            raise ValueError(
                f"{name} must have one entry a class, so shape {shape} for "
                f"{self._first_described} along axis {self.axes[0]}, not {weight.shape}"
            )
        return self._array(weight, self.axes, 0)

    def _fraction(self, name: str, value: Any) -> list[Bound]:
        if isinstance(value, Real) and not isinstance(value, bool):
            if not self._roles[name].accepts(number := float(value)):
                raise ValueError(f"{name} must be from 0 to 1, not {value!r}")
            return [self._number(name, number)] if number else []
        if getattr(value, "shape", None) != () or "bool" in str(value.dtype):
            raise TypeError(f"{name} must be one number from 0 to 1, not {value!r}")
        if isinstance(value, np.ndarray):
            return self._fraction(name, value[()])
        return [self._array(real(self.beside.own(name, value)), (), "an error")]

    def _slice_gradient(self, name: str, value: Any) -> Bound:
        if isinstance(value, Real):
            return self._number(name, float(value))
        grad = real(self.beside.own(name, value))
        axes = () if self._is_total else self._axes_of("slice", self._keepdims)
        if grad.shape and not same_shape(grad.shape, self._shape(axes)):
            raise ValueError(
                f"{name} has shape {grad.shape}, but the result for {self._first_described} "
                f"has shape {self._shape(axes)}"
            )
        return self._array(grad, axes if grad.shape else (), 0)

    def _mask(self, name: str, value: Any) -> Bound:
        mask = self.beside.own_or_host(name, value, bool)
        if mask.dtype != "bool":
            advice = f"if it holds 0 and 1, pass `{name} != 0`"
            if mask.dtype in FLOATS:
                advice = f"add an additive mask to {self.beside.first.name} instead, or {advice}"
            raise TypeError(f"{name} must be boolean (True keeps), not {mask.dtype}; {advice}")
        return self._values(mask, False, read_as="bool")

    def _temperature(self, name: str, value: Any) -> list[Bound]:
        if isinstance(value, bool) or value is None:
            raise TypeError(f"{name} must be a number or an array, not {value!r}")
        if isinstance(value, Real):
            return self._temperature_number(name, value)
        given = real(self.beside.own_or_host(name, value))
        if given.dtype == "bool":
            raise TypeError(f"{name} must hold numbers, not bool")
        if not broadcasts(given.shape, self._shape(self._axes_of("slice"))):
            raise ValueError(
                f"{name} of shape {given.shape} must broadcast to {self._first_described}, "
                "with length 1 along the axis"
            )
        axes = tuple(None if i in self.axes else i for i in aligned(given.shape, self.shape))
        if given.backend is self.backend:
            read_as = "float64" if given.dtype == "float64" else self.types.work
            return [self._array(given, axes, "an error", read_as)]
        # It is about to be narrowed, and the library may read a subnormal number as 0.
        host = np.asarray(masked_arrays.filled(given.array, "an error", name), "float64")
        is_ordinary = ((host > 1 / ORDINARY_LIMIT) & (host < ORDINARY_LIMIT)).all()
        parts = [host] if is_ordinary else self._factors(host)
        return [self._array(given._replace(array=part), axes, "an error") for part in parts]

    def _temperature_number(self, name: str, value: Any) -> list[Bound]:
        if not self._roles[name].accepts(value):
            raise ValueError(f"{name} must be finite and positive, not {value!r}")
        number = float(min(value, sys.float_info.max) if isinstance(value, int) else value)
        if 1 / ORDINARY_LIMIT < number < ORDINARY_LIMIT:
            return [] if number == 1 else [self._number(name, number)]
        return [self._number(name, float(part)) for part in self._factors(np.float64(number))]

    def _factors(self, host: Array) -> Sequence[Array]:
        with np.errstate(all="ignore"):
            return temperature.factors(np, host, self.types.work)

    def _target(self, name: str, value: Any) -> list[Bound]:
        ignored_name, ignored = self._ignored_label()
        target, axes = (
            real(self.beside.own_or_host(name, value, int)),
            self._axes_of("slice", False),
        )
        if target.dtype in INTEGERS and same_shape(target.shape, self._shape(axes)):
            if len(self.axes) > 1:
                raise ValueError(f"class labels need a single axis, not {self.axes}")
            target, ignored = _fitted_labels(target, ignored, self.backend, self.types.integer)
            labels = self._array(target, axes, "an error", self.types.integer)
            return [labels] if ignored is None else [labels, self._number(ignored_name, ignored)]
        if not same_shape(target.shape, self.shape):
            raise ValueError(
                f"{name} is {target.dtype} of shape {target.shape}; for {self._first_described} it "
                f"must be integer labels of shape {self._shape(axes)}, or probabilities of shape "
                f"{self.shape}{self._target_advice(target, self._shape(axes))}"
            )
        if ignored is not None:
            raise ValueError(
                f"{ignored_name} applies to class labels, but {name} holds probabilities"
            )
        return [self._array(target, self._axes_of("full"), 0)]

    def _target_advice(self, target: Argument, labels: tuple[int, ...]) -> str:
        if target.shape == labels:
            return ". Convert the labels to integers; a missing one can be the ignored label"
        if target.shape == self._shape(self._axes_of("slice")):
            return ". Squeeze out the axis of length 1"
        fitting = [
            i
            for i in range(len(self.shape))
            if target.shape == (*self.shape[:i], *self.shape[i + 1 :])
        ]
        return (
            f". If the classes are on axis {fitting[0]}, pass dim={fitting[0]}" if fitting else ""
        )

    def _ignored_label(self) -> tuple[str, int | None]:
        for name, value in self._given.items():
            if isinstance(self._roles[name], roles.IgnoredLabel) and value is not None:
                if isinstance(value, bool) or not hasattr(value, "__index__"):
                    raise TypeError(f"{name} must be an integer or None, not {value!r}")
                return name, operator.index(value)
        return "", None

    def _array(
        self,
        argument: Argument,
        axes: tuple[int | None, ...],
        hidden_as: Any,
        read_as: str | None = None,
    ) -> Bound:
        read_as = read_as or self.types.work
        placed = self.beside.placed(argument, hidden_as, read_as if read_as in FLOATS else None)
        varies = argument is self.beside.first if not self.axes else {*axes} & {*self.axes}
        kind: Kind = "full" if varies else "slice"
        port = Port(argument.name, kind, placed.dtype, read_as, axes, hidden_as)
        return Bound(port, placed.array)

    def _number(self, name: str, number: float) -> Bound:
        is_float = isinstance(number, float)
        types = ("float64", self.types.work) if is_float else ("int64", self.types.integer)
        return Bound(Port(name, "number", *types, ()), number)

    def _axes_of(self, kind: Kind, keepdims: bool = True) -> tuple[int | None, ...]:
        return spanning(len(self.shape), self.axes, kind, keepdims)

    def _shape(self, axes: tuple[int | None, ...]) -> tuple[int, ...]:
        return shape_of(axes, self.shape)

    @property
    def _first_described(self) -> str:
        return f"{self.beside.first.name} of shape {self.shape}"


def _fitted_labels(
    labels: Argument, ignored: int | None, backend: Backend, integer: str
) -> tuple[Argument, int | None]:
    """Labels are compared as `integer`. That must not wrap one into range, nor onto the ignored."""
    widest = integer_range(integer)
    if ignored is not None and ignored not in integer_range(labels.dtype):
        ignored = None
    if labels.backend is NUMPY is not backend and ITEMSIZE[labels.dtype] > ITEMSIZE[integer]:
        host = masked_arrays.filled(labels.array, "an error", labels.name)
        narrow = np.where((host >= 0) & (host < widest.stop), host.astype(integer), -1)
        if ignored is not None:
            narrow, ignored = np.where(host == ignored, -2, narrow), -2
        labels = labels._replace(array=narrow)
    if ignored is not None and ignored >= widest.stop:
        ignored -= 2 * widest.stop  # As an unsigned label wraps when it is read.
    return labels, ignored
