"""One call of a subject, described in NumPy arrays so that any back end can make it."""

from __future__ import annotations

import hashlib
import reprlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from ..oracle.formats import Array

PARAMETERS = {
    "softmax": ("x",),
    "log_softmax": ("x",),
    "logsumexp": ("x",),
    "cross_entropy": ("x", "target"),
    "entropy": ("x",),
    "kl_divergence": ("x", "other"),
    "softmax_backward": ("grad", "y"),
    "log_softmax_backward": ("grad", "y"),
    "logsumexp_backward": ("grad", "x"),
    "cross_entropy_backward": ("grad", "x", "target"),
    "softmax_jacobian": ("y",),
}


@dataclass(frozen=True, eq=False)
class Call:
    function: str
    arguments: Mapping[str, Any]
    """By name, the positional ones first. `dtype` is a name."""
    layout: str | Mapping[str, str] = "contiguous"
    """For every array, or by argument."""
    way: str = "eager"
    cotangent: Array | None = None
    """If given, the back end differentiates the call, with this gradient of its result."""
    learned: tuple[str, ...] = ()
    """The arguments to differentiate beside `x`."""
    on_host: tuple[str, ...] = ()
    """The arguments that stay NumPy arrays."""
    together: bool = False
    """Take the value and the gradients of its sum by the subject's own `value_and_grad`."""
    x64: bool = False
    """Switch JAX's 64-bit types on even if no argument needs them."""

    @classmethod
    def of(cls, function: str, /, *arrays: Any, **keywords: Any) -> Call:
        """From a function's own arguments, mixed with any of this class's fields."""
        if function not in PARAMETERS:
            raise ValueError(f"no function is called {function!r}; choose from {list(PARAMETERS)}")
        if len(arrays) != len(PARAMETERS[function]):
            raise TypeError(f"{function} takes the arrays {PARAMETERS[function]}")
        manner = {name: keywords.pop(name) for name in _MANNER if name in keywords}
        return cls(
            function, dict(zip(PARAMETERS[function], arrays, strict=True)) | keywords, **manner
        )

    @property
    def arrays(self) -> dict[str, Array]:
        return {
            key: value for key, value in self.arguments.items() if isinstance(value, np.ndarray)
        }

    @property
    def main(self) -> str:
        """The argument whose type, device and slices the result follows."""
        return "x" if "x" in self.arguments else "y"

    @property
    def axis(self) -> Any:
        return self.arguments.get("dim", self.arguments.get("axis", -1))

    @property
    def manner(self) -> dict[str, Any]:
        """The fields that differ from their defaults."""
        return {
            name: value
            for name, default in _MANNER.items()
            if isinstance(value := getattr(self, name), np.ndarray) or value != default
        }

    @property
    def features(self) -> set[str]:
        """What a subject must offer beside an integer axis."""
        features = set(self.arguments) - {"axis", *PARAMETERS[self.function]}
        if self.axis is None:
            features.add("axis=None")
        if isinstance(self.axis, tuple):
            features.add("a tuple of axes")
        return features

    @property
    def needs_x64(self) -> bool:
        moved = (array for name, array in self.arrays.items() if name not in self.on_host)
        wide = any(array.itemsize == 8 for array in moved)
        return self.x64 or wide or self.arguments.get("dtype") == "float64"

    def layout_of(self, name: str) -> str:
        return self.layout if isinstance(self.layout, str) else self.layout.get(name, "contiguous")

    def applier(self, function: Callable[..., Any], *leading: Any) -> Callable[[Any], Any]:
        """`function` of a mapping of arguments, which passes by position those that must be."""
        positional = PARAMETERS[self.function]

        def apply(arguments: Mapping[str, Any]) -> Any:
            keywords = {key: value for key, value in arguments.items() if key not in positional}
            return function(*leading, *[arguments[name] for name in positional], **keywords)

        return apply

    def digest(self) -> bytes:
        """Equal for calls that have the same true result."""
        state = hashlib.sha256(f"{self.function} {_described(self.arguments)}".encode())
        for array in self.arrays.values():
            state.update(array.tobytes())
        return state.digest()

    def __str__(self) -> str:
        manner = {name: value for name, value in self.manner.items() if name != "x64"}
        return f"{self.function}({_described({**self.arguments, **manner}, _BRIEF.repr)})"


_BRIEF = reprlib.Repr()
_BRIEF.maxlist = 2
_MANNER = {entry.name: entry.default for entry in fields(Call)[2:]}


def _described(arguments: Mapping[str, Any], shown: Callable[[Any], str] = repr) -> str:
    return ", ".join(
        f"{name}={value.dtype.name}{list(value.shape)}"
        if isinstance(value, np.ndarray)
        else f"{name}={shown(value)}"
        for name, value in arguments.items()
    )
