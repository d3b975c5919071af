"""What a check works with: it asks for calls, and the trial judges them and keeps the score."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from .. import oracle
from ..oracle.expected import Expected, worst
from ..oracle.formats import FORMATS, Array
from ..oracle.slices import Slices
from ..subjects import PORTABLE
from .call import PARAMETERS, Call
from .column import Column, Outcome
from .record import Failure, Measurement, NotOffered, NotRun

T = TypeVar("T")


class WrongValue(Failure):
    def __init__(self, fault: str, call: Call, index: tuple[int, ...]) -> None:
        super().__init__(fault, call)
        self.index = index


class Trial:
    """One check on one column. A failed case does not stop the others."""

    def __init__(
        self,
        column: Column,
        others: Sequence[Column] = (),
        memory: dict[Any, Any] | None = None,
        *,
        x64: bool = False,
        tolerance: float = 1.0,
    ) -> None:
        self.column, self.subject, self.backend = column, column.subject, column.backend
        self.others = others
        self.memory = {} if memory is None else memory
        """Shared by the columns of one check, so that each true value is computed once."""
        self._x64, self.tolerance = x64, tolerance
        self.needed = 0.0
        """The smallest tolerance at which all would have passed; infinite if there is none."""
        self._excesses: list[Failure] = []
        self.cases = 0
        self.failures: list[Failure] = []
        self.verified: Failure | None = None
        """The first failure, if `verify` alone reproduces it."""
        self.omissions: list[NotOffered | NotRun] = []
        self.fused: set[bool] = set()
        self.measurements: list[Measurement] = []
        self.differences: list[tuple[float, float]] = []
        """For each comparison of two results: the share of its bound, and ulps."""

    @contextlib.contextmanager
    def case(self) -> Iterator[None]:
        """Count the block as one case, and note how it ends."""
        self._excesses = []
        try:
            yield
        except (NotOffered, NotRun) as omission:
            self.omissions.append(omission.with_traceback(None))
            if not self._excesses:
                return
        except Failure as failure:
            self._excesses.append(failure)
            self.needed = math.inf
        self.failures += self._excesses[:1]
        self.cases += 1

    def within(self, ratio: float, failure: Failure) -> None:
        """Fail if an error is more than `tolerance` times its bound.

        The case goes on if some tolerance would pass, so that the smallest one is found.
        """
        if not ratio < math.inf:
            raise failure
        self.needed = max(self.needed, ratio)
        self._excesses += [failure] * (ratio > self.tolerance)

    def verify(self, function: str, /, *arrays: Any, **keywords: Any) -> None:
        """One case: make a call, and hold its result and gradients against the oracle."""
        self.verify_call(Call.of(function, *arrays, **keywords))

    def verify_call(self, call: Call) -> None:
        call = replace(call, x64=call.x64 or self._x64)
        is_first = not self.failures
        with self.case():
            outcome = self.execute(call)
            self.hold(call, outcome.result, value := self.expected(call, outcome.default_float))
            if value.sign is not None and outcome.sign is not None:
                self.hold(call, outcome.sign, value.sign, "sign")
            expected = expected_gradients(call, outcome.result) if outcome.gradients else {}
            for name, gradient in outcome.gradients.items():
                self.hold(call, gradient, expected[name], f"gradient to {name}")
        if is_first and self.failures:
            self.verified = self.failures[0]

    def execute(self, call: Call, *, warn: bool = False) -> Outcome:
        """Make a call. With `warn`, a warning or a floating-point flag is a failure."""
        outcome = self.column.execute(replace(call, x64=call.x64 or self._x64), warn)
        if outcome.fused is not None:
            self.fused.add(outcome.fused)
        return outcome

    def result(self, function: str, /, *arrays: Any, **keywords: Any) -> Array:
        return self.execute(Call.of(function, *arrays, **keywords)).result

    def expected(self, call: Call, default_float: str = "float64") -> Expected:
        arguments = {key: value for key, value in call.arguments.items() if key != "dim"}
        if "dim" in call.arguments:
            arguments["axis"] = call.axis
        if np.asarray(arguments[call.main]).dtype.name not in FORMATS:
            arguments.setdefault("dtype", default_float)
        key = Call(call.function, arguments).digest()
        if key not in self.memory:
            self.memory[key] = call.applier(getattr(oracle, call.function))(arguments)
        expected: Expected = self.memory[key]
        return expected

    def hold(self, call: Call, actual: Array, expected: Expected, what: str = "") -> None:
        """Fail unless `actual` is within the bound."""
        verdict, shape = expected.judge(actual, self.tolerance), np.shape(call.arguments[call.main])
        slices, name = Slices(shape, call.axis), f"{call.function} {what}".strip()
        along = "columns" if math.prod(shape[max(slices.axes, default=0) + 1 :]) > 1 else "rows"
        self.measurements.append(
            Measurement(name, expected.dtype, slices.length, verdict.ratio, along)
        )
        failure = WrongValue(f"{what and what + ': '}{verdict.fault}", call, verdict.index)
        self.within(max(verdict.ratio, verdict.sum_ratio), failure)

    @np.errstate(all="ignore")
    def agree(self, call: Call, ours: Array, theirs: Array, expected: Expected, whose: str) -> None:
        """Fail if two results differ by more than twice the bound."""
        for result in ours, theirs:
            fits = (result.dtype.name, result.shape) == (expected.dtype, expected.value.shape)
            self.require(fits, f"one result is {result.dtype.name}{list(result.shape)}", call)
        a, b = ours.astype(np.float64), theirs.astype(np.float64)
        open_to_either = expected.either | np.isinf(expected.bound)
        same = (a == b) | np.isnan(a) & np.isnan(b) | open_to_either
        difference = np.where(same, 0.0, np.abs(a - b))
        ratio, index = worst(difference, 2 * expected.bound)
        kind, size = FORMATS[expected.dtype], np.abs(expected.value)
        # Near the subnormals a library may flush to zero, so ulps say nothing there.
        ulps, _ = worst(np.where(size < kind.tiny / kind.eps, 0, difference), kind.spacing(size))
        self.differences.append((ratio, ulps))
        if a.size:
            fault = f"entry {index} is {float(a[index])!r}, but {float(b[index])!r} {whose}"
            self.within(ratio, Failure(f"{fault}: {2 * ratio:.3g} times the bound", call))

    def require(self, condition: Any, fault: str, call: Call | None = None) -> None:
        if not condition:
            raise Failure(fault, call)

    def needs_contract(self, what: str) -> None:
        """End the case unless the subject claims the whole of unisoftmax's contract."""
        if self.subject.features is not None:
            raise NotOffered(what)

    def require_way(self, way: str) -> None:
        """End the check unless it is this column's turn to run that way."""
        if way not in self.backend.ways:
            raise NotRun(f"{self.backend.name} has no {way} autodiff")
        if way not in ("eager", "forward") and self._repeats_default:
            raise NotRun("it is the same code as the default subject's")

    def sample(self, sweep: Sequence[T], count: int) -> Sequence[T]:
        """The whole sweep, or about `count` of it where every new shape is compiled or planned."""
        if not self.backend.costly_shapes:
            return sweep
        return sweep[:: -(-len(sweep) // count)]

    @property
    def ways(self) -> list[str]:
        """Eager, and the back end's transformations that are quick to compile."""
        transformed = () if self._repeats_default else ("functional", "compiled")
        return ["eager", *(way for way in transformed if way in self.backend.ways)]

    @property
    def _repeats_default(self) -> bool:
        """Whether transformations are left to the default subject, which is in the same run."""
        has_twin = any(other.backend is self.backend for other in self.others)
        return self.subject.name == PORTABLE and has_twin and not self.backend.fuses_when_compiled


def expected_gradients(call: Call, result: Array) -> dict[str, Expected]:
    options, function = dict(call.arguments), call.function
    x, *others = (options.pop(name) for name in PARAMETERS[function])
    grad = np.ones_like(result) if call.cotangent is None else call.cotangent
    place = {
        "axis": call.axis,
        "mask": options.get("mask"),
        "temperature": options.get("temperature", 1.0),
    }
    if function in ("softmax", "log_softmax"):
        backward = getattr(oracle, f"{function}_backward")
        found = {
            "x": backward(grad, result, call.axis, temperature=place["temperature"], dtype=x.dtype)
        }
    elif function == "entropy":
        found = {"x": oracle.entropy_gradient(grad, x, **place)}
    elif function == "kl_divergence":
        found = oracle.kl_divergence_gradients(grad, x, *others, **place)
    else:
        backward = getattr(oracle, f"{function}_backward")
        found = {"x": backward(grad, x, *others, **{**options, "dtype": x.dtype})}
    if "temperature" in call.learned:
        found["temperature"] = oracle.temperature_gradient(found["x"], x, **place)
    if "target" in call.learned:
        found["target"] = oracle.target_gradient(grad, x, **options)
    if "weights" in call.learned:
        found["weights"] = oracle.weights_gradient(grad, x, **options)
    return found
