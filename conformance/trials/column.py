"""A subject on a back end: it makes calls, and checks what every call owes apart from values."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..backends import Backend, Function
from ..naming import printable
from ..oracle.formats import FORMATS, Array
from ..subjects import Subject
from .call import PARAMETERS, Call
from .record import Failure, NotOffered, NotRun


@dataclass(frozen=True)
class Outcome:
    result: Array
    gradients: dict[str, Array]
    default_float: str
    fused: bool | None
    sign: Array | None = None


@dataclass(frozen=True)
class Column:
    subject: Subject
    backend: Backend

    def __str__(self) -> str:
        return f"{self.subject.name} on {self.backend.name}"

    @contextlib.contextmanager
    def prepared(self, call: Call, warn: bool = False) -> Iterator[dict[str, Any]]:
        """The call's arguments on this back end. What the block raises is the subject's fault."""
        self._require_support(call)
        with (
            self.backend.scope(wide=call.needs_x64),
            self.subject.scope(),
            warnings.catch_warnings(action="ignore"),
        ):
            arguments = self._arguments(call)
            if warn:
                warnings.simplefilter("error", RuntimeWarning)
                warnings.simplefilter("error", UserWarning)
            try:
                with np.errstate(all="raise" if warn else "ignore"):
                    yield arguments
            except (NotOffered, NotRun):
                raise
            except Failure as failure:
                failure.call = call
                raise
            except (Exception, SystemExit) as error:
                first_line = printable(str(error).strip().partition("\n")[0])
                if isinstance(error, NotImplementedError) and self.subject.features is not None:
                    raise NotOffered(first_line or str(call)) from error
                kind = printable(type(error).__name__)
                raise Failure(f"raised {kind}: {first_line}", call) from error

    def invoke(self, call: Call, arguments: dict[str, Any]) -> Any:
        """The subject's own result."""
        return call.applier(self.subject.functions[call.function])(arguments)

    def execute(self, call: Call, warn: bool = False) -> Outcome:
        with self.prepared(call, warn) as arguments:
            result, gradients = self._evaluate(call, arguments)
            result, sign = result if call.arguments.get("return_sign") else (result, None)
            device = self.backend.device(arguments[call.main])
            outcome = Outcome(
                self._read(result, device, "the result"),
                {
                    key: self._read(g, device, f"the gradient to {key}")
                    for key, g in gradients.items()
                },
                self.backend.default_float(),
                self._is_fused(call, arguments),
                None if sign is None else self._read(sign, device, "the sign"),
            )
            for name, before in call.arrays.items():
                after = arguments[name]
                after = after if name in call.on_host else self.backend.to_numpy(after)
                if not same_bits(after.astype(before.dtype, copy=False), before):
                    raise Failure(f"the input {name} was changed")
            return outcome

    def _evaluate(self, call: Call, arguments: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        if call.together:
            names = ["x", *call.learned]
            result, gradients = call.applier(self._function(call))(arguments)
            return result, dict(zip(names, gradients, strict=True))
        if call.cotangent is None:
            names = [name for name in call.arrays if name not in call.on_host]
        else:
            names = ["x", *call.learned]
        apply = call.applier(self.subject.functions[call.function])

        def of_arrays(*arrays: Any) -> Any:
            return apply({**arguments, **{name: arrays[k] for k, name in enumerate(names)}})

        primals = [arguments[name] for name in names]
        if call.cotangent is None:
            return self.backend.transformed(of_arrays, call.way)(*primals), {}
        cotangent = self.backend.from_numpy(call.cotangent, call.layout_of("cotangent"))
        if call.way == "forward":
            result, derivative = self.backend.jvp(of_arrays, primals[0], cotangent)
            return result, {"x": derivative}
        result, gradients = self.backend.vjp(of_arrays, primals, cotangent, call.way)
        return result, dict(zip(names, gradients, strict=True))

    def _read(self, array: Any, device: Any, what: str) -> Array:
        if not self.backend.owns(array):
            kind = printable(f"{type(array).__module__}.{type(array).__name__}")
            raise Failure(f"{what} is a {kind}, not an array of {self.backend.name}")
        if self.backend.device(array) != device:
            raise Failure(f"{what} is on {self.backend.device(array)}, not {device}")
        return self.backend.to_numpy(array)

    def _is_fused(self, call: Call, arguments: dict[str, Any]) -> bool | None:
        if self.subject.explain is None or call.way != "eager":
            return None
        return bool(call.applier(self.subject.explain, self._function(call))(arguments).fused)

    def _function(self, call: Call) -> Function:
        function = self.subject.functions[call.function]
        if not call.together:
            return function
        if self.subject.value_and_grad is None:
            raise NotOffered("value_and_grad")
        places = tuple(map(PARAMETERS[call.function].index, ["x", *call.learned]))
        both: Function = self.subject.value_and_grad(function, places)
        return both

    def _arguments(self, call: Call) -> dict[str, Any]:
        arguments = dict(call.arguments)
        for name, array in call.arrays.items():
            on_host, layout = name in call.on_host, call.layout_of(name)
            arguments[name] = array.copy() if on_host else self.backend.from_numpy(array, layout)
        if "dtype" in arguments:
            arguments["dtype"] = self.backend.dtype(arguments["dtype"])
        return arguments

    def _require_support(self, call: Call) -> None:
        if missing := self.subject.lacks(call.function, call.features):
            raise NotOffered(missing)
        types = {array.dtype.name for array in call.arrays.values()} | {call.arguments.get("dtype")}
        for name in FORMATS:
            if name in types and name not in self.backend.float_types:
                raise NotRun(f"{self.backend.name} has no {name}")
        if (
            call.cotangent is not None or call.way != "eager"
        ) and call.way not in self.backend.ways:
            raise NotRun(f"{self.backend.name} has no {call.way} autodiff")


def same_bits(a: Array, b: Array) -> bool:
    return (a.shape, a.dtype) == (b.shape, b.dtype) and a.tobytes() == b.tobytes()
