"""Bad arguments are refused, with the contract's errors and before anything is written."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..trials.call import Call
from ..trials.column import same_bits
from ..trials.record import Failure, NotRun
from ..trials.trial import Trial
from ._inputs import (
    FAMILY,
    LENGTH,
    WITH_MASK,
    WITH_OUT,
    WITH_TEMPERATURE,
    call_for,
    changed,
    normal,
    rows,
)
from ._registry import check


def refuses(
    trial: Trial,
    call: Call,
    *kinds: type[Exception],
    saying: Sequence[str] = (),
    spoil: Callable[[dict[str, Any]], dict[str, Any]] = lambda arguments: {},
) -> None:
    """One case: the call raises an error that is all of `kinds` and has the words of `saying`.

    `spoil` gives arguments that only the back end can make. A subject that does not claim the
    contract may raise anything.
    """
    with trial.case(), trial.column.prepared(call) as arguments:
        arguments |= spoil(arguments)
        out = arguments.get("out")
        before = None if out is None else trial.backend.to_numpy(out)
        try:
            trial.column.invoke(call, arguments)
        except Exception as error:
            if trial.subject.features is not None and isinstance(error, NotImplementedError):
                raise
            if trial.subject.features is None:
                fits = all(isinstance(error, kind) for kind in kinds)
                wanted = " and ".join(kind.__name__ for kind in kinds)
                trial.require(fits, f"raised {error!r}, not a {wanted}")
                for word in saying:
                    trial.require(word in str(error).lower(), f"{error!r} does not say {word!r}")
        else:
            raise Failure("the call was not refused")
        if before is not None:
            trial.require(same_bits(trial.backend.to_numpy(out), before), "out was written first")


@check("errors.axis_range", "An axis out of range or repeated is refused, never wrapped round.")
def axis_range(trial: Trial) -> None:
    for function in FAMILY:
        call = call_for(function, rows(), soft=True)
        for axis in 2, -3, (0, 2):
            refuses(trial, changed(call, axis=axis), ValueError, IndexError, saying=["-2", "1"])
        refuses(trial, changed(call, axis=(1, -1)), ValueError)
    refuses(trial, Call.of("softmax", normal(()), axis=1), ValueError, IndexError)


@check("errors.axis_type", "A float, a bool, both words and dim=None are refused.")
def axis_type(trial: Trial) -> None:
    trial.needs_contract("the contract's errors")
    wrong: list[dict[str, Any]] = [{"axis": 1.0}, {"axis": True}, {"axis": (0, True)}]
    wrong += [{"axis": 0, "dim": 0}, {"axis": -1, "dim": 0}, {"dim": None}, {"dim": 0.5}]
    for function in FAMILY:
        arrays = call_for(function, rows(), soft=True).arrays
        for words in wrong:
            refuses(trial, Call(function, arrays | words), TypeError)


@check("errors.input", "What is not a dense array of real numbers is refused by name.")
def input_type(trial: Trial) -> None:
    trial.needs_contract("the contract's errors")
    refuses(trial, Call.of("softmax", rows().astype(np.complex64)), TypeError, saying=["complex"])
    if trial.backend.name == "numpy":
        for x in "text", ["a", "b"], [[1, 2], [3]], None, {1: 2}, [object()]:
            refuses(trial, Call.of("softmax", x), TypeError)
    if trial.backend.name.startswith("torch"):
        refuses(trial, Call.of("softmax", np.ones(3, np.uint64)), TypeError, saying=["uint64"])
        sparse = Call.of("softmax", rows())
        refuses(trial, sparse, TypeError, spoil=lambda given: {"x": given["x"].to_sparse()})


@check("errors.two_libraries", "Arrays of two libraries in one call are refused, naming both.")
def two_libraries(trial: Trial) -> None:
    trial.needs_contract("the contract's errors")
    if trial.backend.name == "numpy":
        raise NotRun("NumPy is the second library here")
    library = trial.backend.name.removesuffix("-cuda")
    for name in "grad", "y":
        call = call_for("softmax_backward", rows(), on_host=(name,))
        refuses(trial, call, TypeError, saying=["numpy", library])


@check("errors.mask", "A mask that is not boolean, or would enlarge x, is refused.")
def mask(trial: Trial) -> None:
    trial.needs_contract("the contract's errors")
    for function in WITH_MASK:
        call = call_for(function, rows())
        for dtype, advice in ("float32", "add"), ("int32", "!= 0"):
            refuses(trial, changed(call, mask=np.ones(LENGTH, dtype)), TypeError, saying=[advice])
        for shape in (2, 1, LENGTH), (LENGTH + 1,):
            refuses(trial, changed(call, mask=np.ones(shape, bool)), ValueError)


@check(
    "errors.temperature", "A T that is not finite and positive, or varies in a slice, is refused."
)
def temperature(trial: Trial) -> None:
    arrays = [np.ones(shape, np.float32) for shape in [(LENGTH,), (2, 1, 1), (2, 1)]]
    for function in WITH_TEMPERATURE:
        call = call_for(function, rows())
        for value in 0, -1.0, np.inf, np.nan, *arrays:
            refuses(trial, changed(call, temperature=value), ValueError)


@check("errors.target", "A target of another shape, or labels over several axes, are refused.")
def target(trial: Trial) -> None:
    trial.needs_contract("the contract's errors")
    x = normal((4, LENGTH))
    wrong = [np.zeros(shape, np.int32) for shape in [(3,), (4, 1), (1,)]]
    wrong += [np.zeros(shape, np.float32) for shape in [(4,), (LENGTH,), (1, LENGTH)]]
    for function in "cross_entropy", "cross_entropy_backward":
        for array in wrong:
            refuses(trial, changed(call_for(function, x), target=array), ValueError)
        call = call_for(function, normal((4, 3, 2)), (1, 2))
        refuses(trial, changed(call, target=np.zeros(4, np.int32)), ValueError)


@check("errors.dtype", "A dtype that is not a real float is refused.")
def dtype(trial: Trial) -> None:
    trial.needs_contract("the contract's errors")
    for function in FAMILY:
        for name in "int32", "complex64", "bool":
            refuses(trial, call_for(function, rows(), dtype=name), TypeError)


@check("errors.out", "An out that cannot take the result is refused before anything is written.")
def out(trial: Trial) -> None:
    trial.needs_contract("out")
    good = np.full_like(rows(), 7)
    for function in WITH_OUT:
        call = call_for(function, rows(), out=good)
        if not trial.backend.mutable:
            refuses(trial, call, Exception, saying=["out"])
            continue
        for bad in good[1:], good[None], good.astype(np.float64), good.astype(np.int32):
            refuses(trial, changed(call, out=bad), Exception, saying=["out"])
        refuses(trial, changed(call, axis=2), ValueError)
        if "read-only" in trial.backend.layouts:
            refuses(trial, Call(function, call.arguments, {"out": "read-only"}), Exception)
        if trial.backend.ways:
            refuses(trial, call, Exception, saying=["out"], spoil=_recording)


def _recording(arguments: dict[str, Any]) -> dict[str, Any]:
    name = "x" if "x" in arguments else "y"
    return {name: arguments[name].requires_grad_()}


@check("errors.jacobian_size", "A Jacobian past 2^31 entries is refused, pointing to the backward.")
def jacobian_size(trial: Trial) -> None:
    call = Call.of("softmax_jacobian", np.zeros(2**20, np.float32))  # Too large to try by mistake.
    refuses(trial, call, ValueError, saying=["softmax_backward"])
