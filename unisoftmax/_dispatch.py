"""Run a public call. One whose signature has been seen before skips every check."""

import sys
from collections.abc import Callable
from typing import Any

from ._axes import LAST, UNSET, chosen
from ._backends import first_backend
from ._backends.base import Memo
from ._operands import Checked
from ._switch import switched_off

_seen = Memo()
_TOLD_APART = (type(None), int, float)  # A signature holds enough of their values.


def call(
    check: Callable[..., Checked], given: tuple[Any, ...], axis: Any, dim: Any, *options: Any
) -> Any:
    if (backend := first_backend(given[0])) is None:
        return sys.modules["torch"].compiler.disable(call)(check, given, axis, dim, *options)
    axis = -1 if axis is LAST and dim is UNSET else chosen(axis, dim)
    signature = backend.signature(given)
    if signature is not None:
        key = (check, signature, axis, options, switched_off.get())
        if (run := _seen.get(key)) is not None:
            return run(*given)

    _, task, operands, restore = check(*given, axis, *options)
    run = backend.runner(task, operands).run
    if signature is not None and restore is None and len(operands) == len(given):
        pairs = zip(task.names, operands, given, strict=True)
        # A runner takes the arguments as given, so none may have needed more than a look.
        if all(used is raw if name else type(raw) in _TOLD_APART for name, used, raw in pairs):
            _seen.keep(key, run)
    return run(*operands) if restore is None else restore(run(*operands))


# tf.function would rewrite the source of this and of all that it calls.
call.autograph_info__ = None  # type: ignore[attr-defined]
