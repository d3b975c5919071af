"""Run a public call. One whose signature has been seen before skips every check."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

from .._backends.base import Backend, Memo
from .._backends.lookup import backend_of
from .._functions.definition import Definition
from .._loading import is_dynamo_tracing
from .._switch import switched_off
from . import containers, fx, programs
from . import out as out_argument
from .axes import LAST, UNSET, Axes, chosen
from .checked import CheckedCall
from .signatures import public_call

_seen = Memo()


def call(
    definition: Definition,
    given: tuple[Any, ...],
    axis: Any,
    dim: Any,
    dtype: Any,
    keepdims: bool = False,
) -> Any:
    """`given` has an argument for each of the definition's roles, and may end with `out`."""
    axis = -1 if axis is LAST and dim is UNSET else chosen(axis, dim)
    if is_dynamo_tracing():
        from .compiled import in_graph

        return in_graph(first_call, call, definition, given, axis, dtype, keepdims)
    try:
        backend = backend_of(given[0])
    except TypeError:  # It may be a container. If not, this is raised again.
        return _call_unseen(definition, given, axis, dtype, keepdims)
    if (signature := backend.signature(given)) is None:
        return _call_unseen(definition, given, axis, dtype, keepdims)
    key = (definition, signature, axis, dtype, keepdims, switched_off())
    if (known := _seen.get(key)) is None:
        return first_call(backend, definition, given, axis, dtype, keepdims, key)
    run, operands_of = known
    results = run(*operands_of(given))
    return results[0] if len(results) == 1 else tuple(results)


def _call_unseen(
    definition: Definition, given: tuple[Any, ...], axis: Axes, dtype: Any, keepdims: bool
) -> Any:
    """For arguments that have no signature as they are."""
    if tracer := fx.tracer_of(given):
        node = public_call(definition, given, axis, dtype, keepdims)
        return tracer.create_proxy("call_function", *node)
    if any(map(containers.is_wrapped, given[: len(definition.roles)])):
        plain = containers.Unwrapped(definition, given, axis, keepdims)
        results = call(definition, tuple(plain.given), plain.axis, UNSET, dtype, keepdims)
        return results if results is given[-1] else plain.rewrapped(results)
    backend = backend_of(given[0])
    if type(given[0]) is list:  # As an array it has a signature.
        array = backend.adopt(given[0], next(iter(definition.roles)))
        return call(definition, (array, *given[1:]), axis, UNSET, dtype, keepdims)
    return first_call(backend, definition, given, axis, dtype, keepdims)


def first_call(
    backend: Backend,
    definition: Definition,
    given: Sequence[Any],
    axis: Axes,
    dtype: Any,
    keepdims: bool,
    key: Any = None,
) -> Any:
    """Check the call and make it. Its runner is remembered under `key`, if there is one."""
    out = given[-1] if len(given) > len(definition.roles) else None
    checked = CheckedCall(backend, definition, given, axis, dtype, keepdims, out is None)
    program, operands, names, main = checked.program, checked.operands, checked.names, None
    if out is not None:
        program, operands, main = out_argument.writing(checked, out)
        names = [*names, "out"]
    run = programs.runner(backend, program, operands, main)
    places = _places([*definition.roles, "out"], given, names, operands)
    # The type that integers give is a setting of the library's, which no signature holds.
    if key and places and (dtype or checked.beside.first.dtype.startswith(("float", "bfloat"))):
        _seen.keep(key, (run, _picker(places)))
    results = run(*operands)
    if definition.logits and backend.wants_logits():
        logits = first_call(backend, definition.logits, given, axis, dtype, keepdims)
        backend.attach_logits(results[0], logits)
    return out if out is not None else results[0] if len(results) == 1 else tuple(results)


def _places(
    parameters: Sequence[str], given: Sequence[Any], names: Sequence[str], operands: Sequence[Any]
) -> list[int] | None:
    """Where each operand is among the arguments; None if one had to be converted."""
    places = [parameters.index(name) for name in names if name in parameters]
    is_unchanged = len(places) == len(operands) and all(
        given[place] is operand for place, operand in zip(places, operands, strict=True)
    )
    return places if is_unchanged else None


def _picker(places: Sequence[int]) -> Callable[[Sequence[Any]], Sequence[Any]]:
    # With one place, `itemgetter` would give the item and not a tuple.
    return itemgetter(*places) if len(places) > 1 else itemgetter(slice(places[0], places[0] + 1))


# tf.function would rewrite the source of this and of all that it calls.
call.autograph_info__ = None  # type: ignore[attr-defined]
