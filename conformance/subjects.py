"""What is judged: unisoftmax, a library's own functions, or anyone's module, object or function."""

from __future__ import annotations

import contextlib
import functools
import importlib
import pkgutil
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any

from .adapter import Adapter
from .backends import Function, Unavailable
from .naming import described, importable_name, printable
from .trials.call import PARAMETERS

__all__ = ["NAMES", "Subject", "load"]

DEFAULT = "unisoftmax"
PORTABLE = "unisoftmax-portable"

_ANY_AXES = frozenset({"a tuple of axes", "axis=None"})
_OF_SUMS = frozenset({"keepdims", "weights", "return_sign"})


@dataclass(frozen=True, eq=False)
class Subject:
    name: str
    functions: Mapping[str, Function]
    """By unisoftmax's names, and taking its arguments."""
    features: Mapping[str, frozenset[str]] | None = None
    """The options that each function takes beside an integer axis. None means all of them."""
    backends: tuple[str, ...] | None = None
    """The back ends that it serves. None means that it may serve any."""
    scope: Callable[[], AbstractContextManager[Any]] = field(default=contextlib.nullcontext)
    explain: Function | None = None
    value_and_grad: Function | None = None
    source: Any = field(default=None, repr=False)
    """What `load` makes it from: a name that another process can load too, or an object."""

    def lacks(self, function: str, features: set[str]) -> str | None:
        """The first thing that this call needs and the subject does not offer."""
        if function not in self.functions:
            return function
        missing = set() if self.features is None else features - self.features[function]
        return f"{function} with {min(missing)}" if missing else None


def _unisoftmax() -> Subject:
    library = importlib.import_module("unisoftmax")
    functions = {name: getattr(library, name) for name in PARAMETERS}
    return Subject(
        DEFAULT, functions, explain=library.explain, value_and_grad=library.value_and_grad
    )


def _portable() -> Subject:
    return replace(_unisoftmax(), name=PORTABLE, scope=importlib.import_module(DEFAULT).portable)


def _peer(
    name: str, backends: tuple[str, ...], **offers: tuple[Function, frozenset[str]]
) -> Subject:
    functions = {key: function for key, (function, _) in offers.items()}
    return Subject(
        name, functions, {key: features for key, (_, features) in offers.items()}, backends
    )


def _renamed(function: Function, *, axis: str = "axis", **names: str) -> Function:
    """A peer's function under our keywords, and along the last axis unless told otherwise."""
    names["axis"] = axis

    def call(x: Any, **options: Any) -> Any:
        given = {"axis": -1, **options}
        return function(x, **{names.get(key, key): value for key, value in given.items()})

    return call


def _scipy_like(name: str, module: str, backend: str) -> Subject:
    special = importlib.import_module(module)
    return _peer(
        name,
        (backend,),
        softmax=(_renamed(special.softmax), _ANY_AXES),
        log_softmax=(_renamed(special.log_softmax), _ANY_AXES),
        logsumexp=(_renamed(special.logsumexp, weights="b"), _ANY_AXES | _OF_SUMS),
    )


def _torch() -> Subject:
    torch = importlib.import_module("torch")

    def cross_entropy(x: Any, target: Any, axis: int = -1, **options: Any) -> Any:
        def rows(array: Any) -> Any:
            return torch.atleast_2d(array.movedim(axis, -1)).flatten(end_dim=-2)

        flat = rows(target) if target.is_floating_point() else target.flatten().long()
        losses = torch.nn.functional.cross_entropy(
            rows(x), flat, **{"reduction": "none", **options}
        )
        return losses.reshape(x.movedim(axis, -1).shape[:-1]) if losses.ndim else losses

    def entropy(x: Any, axis: int = -1) -> Any:
        return torch.distributions.Categorical(
            logits=x.movedim(axis, -1), validate_args=False
        ).entropy()

    def kl_divergence(x: Any, other: Any, axis: int = -1) -> Any:
        logs = other.log_softmax(axis), x.log_softmax(axis)
        return torch.nn.functional.kl_div(*logs, reduction="none", log_target=True).sum(axis)

    return _peer(
        "torch",
        ("torch", "torch-cuda"),
        softmax=(_renamed(torch.softmax, axis="dim"), frozenset({"dtype"})),
        log_softmax=(_renamed(torch.log_softmax, axis="dim"), frozenset({"dtype"})),
        logsumexp=(
            _renamed(torch.logsumexp, axis="dim", keepdims="keepdim"),
            frozenset({"a tuple of axes", "keepdims"}),
        ),
        cross_entropy=(
            cross_entropy,
            frozenset({"ignore_index", "weight", "label_smoothing", "reduction"}),
        ),
        entropy=(entropy, frozenset()),
        kl_divergence=(kl_divergence, frozenset()),
    )


def _jax() -> Subject:
    nn, masked = importlib.import_module("jax.nn"), _ANY_AXES | {"mask"}
    return _peer(
        "jax",
        ("jax",),
        softmax=(_renamed(nn.softmax, mask="where"), masked),
        log_softmax=(_renamed(nn.log_softmax, mask="where"), masked),
        logsumexp=(_renamed(nn.logsumexp, mask="where", weights="b"), masked | _OF_SUMS),
    )


def _keras() -> Subject:
    keras = importlib.import_module("keras")

    def softmax(x: Any, axis: Any = -1, mask: Any = None) -> Any:
        dtype = x.dtype.name if x.dtype.is_floating else None
        return keras.layers.Softmax(axis, dtype=dtype)(x, mask=mask)

    return _peer(
        "keras",
        ("tensorflow",),
        softmax=(softmax, frozenset({"a tuple of axes", "mask"})),
        log_softmax=(_renamed(keras.ops.log_softmax), _ANY_AXES),
        logsumexp=(_renamed(keras.ops.logsumexp), _ANY_AXES | {"keepdims"}),
    )


def _own(name: str, found: Any) -> Subject:
    """A lone function is a softmax, unless it has the name of another of ours."""
    functions = {
        key: getattr(found, key) for key in PARAMETERS if callable(getattr(found, key, None))
    }
    if not functions and callable(found):
        own_name = name.replace(":", ".").rpartition(".")[2]
        functions = {own_name if own_name in PARAMETERS else "softmax": found}
    if not functions:
        raise ValueError(
            f"{name} is a {type(found).__name__}: not a function, and it has none of "
            f"{', '.join(PARAMETERS)}"
        )
    adapters = {key: Adapter(key, function) for key, function in functions.items()}
    features = {key: adapter.options | _ANY_AXES for key, adapter in adapters.items()}
    return Subject(name, adapters, features, value_and_grad=getattr(found, "value_and_grad", None))


_SUBJECTS: dict[str, Callable[[], Subject]] = {
    DEFAULT: _unisoftmax,
    PORTABLE: _portable,
    "scipy": functools.partial(_scipy_like, "scipy", "scipy.special", "numpy"),
    "torch": _torch,
    "jax": _jax,
    "cupyx": functools.partial(_scipy_like, "cupyx", "cupyx.scipy.special", "cupy"),
    "keras": _keras,
}
NAMES = tuple(_SUBJECTS)


def load(subject: Any) -> Subject:
    """The subject for one of `NAMES`, a `MODULE` or `MODULE:NAME`, or the object itself."""
    if isinstance(subject, Subject):
        return subject
    if not isinstance(subject, str):
        importable = importable_name(subject)
        return replace(
            _own(importable or described(subject), subject), source=importable or subject
        )
    try:
        found = _SUBJECTS[subject]() if subject in _SUBJECTS else pkgutil.resolve_name(subject)
    except (Exception, SystemExit) as error:  # Importing runs the user's code.
        reason = printable(f"{subject}: {type(error).__name__}: {error}")
        if isinstance(error, ModuleNotFoundError) and error.name == subject not in _SUBJECTS:
            choices = ", ".join(NAMES)
            raise ValueError(
                f"no subject is called {subject!r}; give MODULE, MODULE:FUNCTION or {choices}"
            ) from None
        raise Unavailable(f"cannot load {reason}") from error
    return replace(found if isinstance(found, Subject) else _own(subject, found), source=subject)
