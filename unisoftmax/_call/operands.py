"""Hold a call's arguments to their roles in the function's definition, and make its task."""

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
from .._functions import integers, roles, temperature
from .._functions.definition import Definition, positional
from .._graph.nodes import Kind
from .._graph.recorder import Types
from .._graph.task import Port, Task, shape_of, spanning
from .._types import FLOATS, INTEGERS, ITEMSIZE, ORDINARY_LIMIT, Array, integer_range
from .arguments import Argument, Beside, real
from .axes import Axes, resolved
from .shapes import aligned, broadcasts, common_shape, same_shape


class _Bound(NamedTuple):
    port: Port
    value: Array


class CheckedCall:
    """It has a `task`, and the `operands` to run it on. Bad arguments raise."""

    def __init__(
        self,
        backend: Backend,
        definition: Definition,
        given: Sequence[Any],
        axis: Axes,
        dtype: Any = None,
        keepdims: bool = False,
        may_widen: bool = True,
    ) -> None:
        self.backend, self._roles, self._keepdims = backend, definition.roles, keepdims
        self._given = dict(zip(definition.roles, given, strict=False))
        self.beside = Beside(backend, next(iter(self._given)), given[0])
        first = self.beside.first
        self._spanning = self._broadcasting_arguments()
        self.shape = common_shape([argument.shape for argument in self._spanning.values()])
        self._axes = resolved(axis, len(self.shape))

        natural = first.dtype if first.dtype in FLOATS else backend.default_float(first.array)
        result = natural if dtype is None else backend.requested_type(dtype, first.array)
        self._types = self._working_types(
            "float64" if "float64" in (natural, result) else "float32"
        )
        widens = may_widen and dtype is None and backend.widens(first.array, definition.widens)
        result = self._types.work if widens else result

        found = [operand for name in self._given for operand in self._operands(name)]
        found = self._with_float_logits(found, "offset" in definition.parameters)
        ports, self.operands = zip(*found, strict=True)
        outputs = [self._result_port(role.kind, result, keepdims) for role in definition.gives]
        formula = positional(definition, tuple((port.name, port.kind) for port in ports))
        self.task = Task(
            definition.name, formula, ports, (*outputs,), len(self.shape), self._axes, self._types
        )

    def _broadcasting_arguments(self) -> dict[str, Argument]:
        first = self.beside.first
        found = {first.name: first}
        for name, value in self._given.items():
            is_spanning = isinstance(self._roles[name], roles.Logits | roles.Values)
            if is_spanning and name != first.name and value is not None:
                found[name] = real(self.beside.own_or_host(name, value))
        return found

    def _working_types(self, work: str) -> Types:
        integer = self.backend.widest_integer(self.beside.first.array)
        lengths = [self.shape[axis] for axis in self._axes]
        is_short = all(isinstance(length, int) and length < 2**31 for length in lengths)
        return Types(work, integer, "int32" if is_short else integer)

    def _operands(self, name: str) -> list[_Bound]:
        value = self._given[name]
        match role := self._roles[name]:
            case roles.Logits() if name in self._spanning:
                return [self._values(self._spanning[name], -inf)]
            case roles.Values() if name in self._spanning:
                return [self._values(self._spanning[name], role.hidden_as)]
            case roles.Gradient():
                return [self._gradient(name, value)]
            case roles.SliceGradient():
                return [self._slice_gradient(name, value)]
            case roles.Mask() if value is not None:
                return [self._mask(name, value)]
            case roles.Temperature():
                return self._temperature(name, value)
            case roles.LabelsOrProbabilities():
                return self._target(name, value)
        return []

    def _values(self, argument: Argument, hidden_as: float) -> _Bound:
        if not broadcasts(argument.shape, self.shape):
            raise ValueError(
                f"{argument.name} of shape {argument.shape} does not broadcast to {self.shape}"
            )
        return self._array(argument, aligned(argument.shape, self.shape), hidden_as)

    def _gradient(self, name: str, value: Any) -> _Bound:
        grad = real(self.beside.own(name, value))
        if not same_shape(grad.shape, self.shape):
            raise ValueError(f"{name} has shape {grad.shape}, unlike {self._first_described}")
        return self._array(grad, self._axes_of("full"), 0)

    def _slice_gradient(self, name: str, value: Any) -> _Bound:
        if isinstance(value, Real):
            return self._number(name, float(value))
        grad, axes = real(self.beside.own(name, value)), self._axes_of("slice", self._keepdims)
        if grad.shape and not same_shape(grad.shape, self._shape(axes)):
            raise ValueError(
                f"{name} has shape {grad.shape}, but the result for {self._first_described} "
                f"has shape {self._shape(axes)}"
            )
        return self._array(grad, axes if grad.shape else (), 0)

    def _mask(self, name: str, value: Any) -> _Bound:
        mask = self.beside.own_or_host(name, value, bool)
        if mask.dtype != "bool":
            raise TypeError(
                f"{name} must be boolean (True keeps), not {mask.dtype}; "
                "add an additive mask to x instead"
            )
        if not broadcasts(mask.shape, self.shape):
            raise ValueError(
                f"{name} of shape {mask.shape} does not broadcast to {self._first_described}"
            )
        return self._array(mask, aligned(mask.shape, self.shape), False, read_as="bool")

    def _temperature(self, name: str, value: Any) -> list[_Bound]:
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
        axes = tuple(None if i in self._axes else i for i in aligned(given.shape, self.shape))
        if given.backend is self.backend:
            read_as = "float64" if given.dtype == "float64" else self._types.work
            return [self._array(given, axes, "an error", read_as)]
        # It is about to be narrowed, and the library may read a subnormal number as 0.
        host = np.asarray(masked_arrays.filled(given.array, "an error", name), "float64")
        is_ordinary = ((host > 1 / ORDINARY_LIMIT) & (host < ORDINARY_LIMIT)).all()
        parts = [host] if is_ordinary else self._factors(host)
        return [self._array(given._replace(array=part), axes, "an error") for part in parts]

    def _temperature_number(self, name: str, value: Any) -> list[_Bound]:
        if not 0 < value < inf:
            raise ValueError(f"{name} must be finite and positive, not {value!r}")
        number = float(min(value, sys.float_info.max) if isinstance(value, int) else value)
        if 1 / ORDINARY_LIMIT < number < ORDINARY_LIMIT:
            return [] if number == 1 else [self._number(name, number)]
        return [self._number(name, float(part)) for part in self._factors(np.float64(number))]

    def _factors(self, host: Array) -> Sequence[Array]:
        with np.errstate(all="ignore"):
            return temperature.factors(np, host, self._types.work)

    def _target(self, name: str, value: Any) -> list[_Bound]:
        ignored_name, ignored = self._ignored_label()
        target, axes = (
            real(self.beside.own_or_host(name, value, int)),
            self._axes_of("slice", False),
        )
        if target.dtype in INTEGERS and same_shape(target.shape, self._shape(axes)):
            if len(self._axes) > 1:
                raise ValueError(f"class labels need a single axis, not {self._axes}")
            target, ignored = _fitted_labels(target, ignored, self.backend, self._types.integer)
            labels = self._array(target, axes, "an error", self._types.integer)
            return [labels] if ignored is None else [labels, self._number(ignored_name, ignored)]
        if not same_shape(target.shape, self.shape):
            raise ValueError(
                f"{name} is {target.dtype} of shape {target.shape}; for {self._first_described} it "
                f"must be integer labels of shape {self._shape(axes)}, or probabilities of shape "
                f"{self.shape}"
            )
        if ignored is not None:
            raise ValueError(
                f"{ignored_name} applies to class labels, but {name} holds probabilities"
            )
        return [self._array(target, self._axes_of("full"), 0)]

    def _ignored_label(self) -> tuple[str, int | None]:
        for name, value in self._given.items():
            if isinstance(self._roles[name], roles.IgnoredLabel) and value is not None:
                if isinstance(value, bool) or not hasattr(value, "__index__"):
                    raise TypeError(f"{name} must be an integer or None, not {value!r}")
                return name, operator.index(value)
        return "", None

    def _with_float_logits(self, found: list[_Bound], takes_offset: bool) -> list[_Bound]:
        """Integer logits that the working type cannot hold exactly are shifted first."""
        work, integer, _ = self._types
        masks = [o for o in found if isinstance(self._roles[o.port.name], roles.Mask)][:1]
        ready, offsets = [], []
        for port, value in found:
            is_logits = isinstance(self._roles[port.name], roles.Logits)
            if is_logits and port.dtype in INTEGERS and 2 * ITEMSIZE[port.dtype] > ITEMSIZE[work]:
                read_as = port.dtype if port.dtype == f"u{integer}" else integer
                port = port._replace(read_as=read_as, hidden_as=integer_range(port.dtype).start)
                inputs, operands = zip(_Bound(port, value), *masks, strict=True)
                gaps = self._result_port("full", work)._replace(name=port.name, hidden_as=-inf)
                peak = self._result_port("slice", work)._replace(name="offset")
                formula, rank = integers.less_their_peak, len(self.shape)
                task = Task("gaps", formula, inputs, (gaps, peak), rank, self._axes, self._types)
                port, (value, offset) = gaps, self.backend.run(task, operands)
                offsets.append(_Bound(peak, offset))
            ready.append(_Bound(port, value))
        return ready + offsets[:1] if takes_offset else ready

    def _array(
        self,
        argument: Argument,
        axes: tuple[int | None, ...],
        hidden_as: Any,
        read_as: str | None = None,
    ) -> _Bound:
        read_as = read_as or self._types.work
        placed = self.beside.placed(argument, hidden_as, read_as if read_as in FLOATS else None)
        varies = argument is self.beside.first if not self._axes else {*axes} & {*self._axes}
        kind: Kind = "full" if varies else "slice"
        port = Port(argument.name, kind, placed.dtype, read_as, axes, hidden_as)
        return _Bound(port, placed.array)

    def _number(self, name: str, number: float) -> _Bound:
        is_float = isinstance(number, float)
        types = ("float64", self._types.work) if is_float else ("int64", self._types.integer)
        return _Bound(Port(name, "number", *types, ()), number)

    def _result_port(self, kind: Kind, dtype: str, keepdims: bool = True) -> Port:
        return Port("result", kind, dtype, self._types.work, self._axes_of(kind, keepdims))

    def _axes_of(self, kind: Kind, keepdims: bool = True) -> tuple[int | None, ...]:
        return spanning(len(self.shape), self._axes, kind, keepdims)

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
