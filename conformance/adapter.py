"""Call someone's own function with our arguments, as far as its signature names them."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

from .backends import Function
from .trials.call import PARAMETERS

# Our defaults. They are passed to a function that has another, or none.
_DEFAULTS = {
    "temperature": 1.0,
    "label_smoothing": 0.0,
    "reduction": "none",
    "keepdims": False,
    "return_sign": False,
}
_OPTIONS = {*_DEFAULTS, "dim", "mask", "weight", "weights", "ignore_index", "dtype", "out"}
_BY_POSITION = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


class Adapter:
    """The arrays go by position. The axis goes as `axis` or `dim`, or else next after them."""

    def __init__(self, name: str, function: Function) -> None:
        self._name, self._function = name, function
        parameters = list(_parameters(function).values())
        after_arrays = [
            p
            for k, p in enumerate(parameters)
            if k >= len(PARAMETERS[name]) or p.kind not in _BY_POSITION
        ]
        self._named = {
            p.name: p for p in after_arrays if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)
        }
        self.options = frozenset(_OPTIONS & set(self._named))
        self._axis_keyword = next((word for word in ("axis", "dim") if word in self._named), None)
        self._takes_axis_next = any(
            p.name not in self.options and p.kind in (*_BY_POSITION, p.VAR_POSITIONAL)
            for p in after_arrays[:1]
        )

    def __call__(self, *arrays: Any, **options: Any) -> Any:
        for key in self.options - {*options, "dim"}:
            default = self._named[key].default
            if key in _DEFAULTS and default is not None and default != _DEFAULTS[key]:
                options[key] = _DEFAULTS[key]
            elif default is inspect.Parameter.empty:
                x = max(arrays, key=lambda array: len(getattr(array, "shape", ())))
                options[key] = (x == x) | (x != x) if key == "mask" else None  # It keeps all.
        if "dim" in options or self._name == "softmax_jacobian":
            return self._function(*arrays, **options)
        axis = options.pop("axis", -1)
        if self._axis_keyword:
            return self._function(*arrays, **{self._axis_keyword: axis}, **options)
        if self._takes_axis_next:
            return self._function(*arrays, axis, **options)
        if axis not in (-1, max(len(array.shape) for array in arrays) - 1):
            raise NotImplementedError(f"{self._name} with an axis other than the last")
        return self._function(*arrays, **options)


def _parameters(function: Function) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except ValueError:  # A function of an extension module, such as torch.softmax.
        return inspect.signature(lambda *args: None).parameters
