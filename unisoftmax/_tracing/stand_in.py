"""What a traced function is given in place of its arrays."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from functools import cache, partial
from math import prod
from typing import Any, NoReturn

from .._types import ITEMSIZE, Array
from . import recording
from .recording import RECORDERS, Recorded, recorded

# The names of NumPy's, CuPy's and PyTorch's own functions, where they are not the array API's.
_RENAMED = {"absolute": "abs", "power": "pow", "amax": "max", "amin": "min", "clamp": "clip"}
_RENAMED |= {"bitwise_and": "logical_and", "bitwise_or": "logical_or", "invert": "logical_not"}
_RENAMED |= {"true_divide": "divide"}
_UNLIKE_THE_STANDARD = ("sign", "squeeze", "asarray", "cube")  # PyTorch's sign of NaN is 0.
_TORCH_OPERATORS = "add sub mul div pow lt le gt ge eq ne and or xor".split()  # noqa: SIM905
_OUR_MODULES = (__name__.partition("._tracing")[0] + "._", "array_api_compat")


def _forward(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args: recorded(args[0], name, function, args)


def _operators(name: str, function: Callable[..., Any]) -> tuple[Callable[..., Any], ...]:
    """The forward one, the reflected one and the one in place."""

    def in_place(self: StandIn, other: Any) -> StandIn:
        result, before = RECORDERS[name](function, self, other).value, self.value
        if self.is_shared or (result.shape, result.dtype) != (before.shape, before.dtype):
            self.trace.refuse(f"{name} in place changes an argument, a view, or a type")
        self.value = result
        return self

    return _forward(name, function), lambda a, b: recorded(a, name, function, (b, a)), in_place


def _refusing(what: str) -> Callable[..., NoReturn]:
    def method(self: StandIn, *args: Any, **options: Any) -> NoReturn:
        self.trace.refuse(what)

    return method


class StandIn(Recorded):
    """It has an array's shape and type, and no values."""

    __slots__ = ()

    __add__, __radd__, __iadd__ = _operators("add", operator.add)
    __sub__, __rsub__, __isub__ = _operators("subtract", operator.sub)
    __mul__, __rmul__, __imul__ = _operators("multiply", operator.mul)
    __truediv__, __rtruediv__, __itruediv__ = _operators("divide", operator.truediv)
    __rpow__, __ipow__ = _operators("pow", operator.pow)[1:]
    __and__, __rand__, __iand__ = _operators("logical_and", operator.and_)
    __or__, __ror__, __ior__ = _operators("logical_or", operator.or_)
    __xor__, __rxor__, __ixor__ = _operators("logical_xor", operator.xor)
    __lt__, __le__ = _forward("less", operator.lt), _forward("less_equal", operator.le)
    __gt__, __ge__ = _forward("greater", operator.gt), _forward("greater_equal", operator.ge)
    __eq__, __ne__ = _forward("equal", operator.eq), _forward("not_equal", operator.ne)
    __neg__, __pos__ = _forward("negative", operator.neg), _forward("positive", operator.pos)
    __abs__, __invert__ = _forward("abs", abs), _forward("logical_not", operator.invert)
    __getitem__ = recording.indexed

    __matmul__ = __rmatmul__ = _refusing("matmul is not among the steps that are fused")
    __floordiv__ = __rfloordiv__ = _refusing("floor_divide is not among the steps that are fused")
    __mod__ = __rmod__ = _refusing("remainder is not among the steps that are fused")
    __setitem__ = _refusing("an assignment to entries changes an array")
    __bool__ = _refusing("a branch (bool) asks for an array's values")
    __float__ = __int__ = __index__ = _refusing("float or int asks for an array's values")
    __array__ = __dlpack__ = __iter__ = _refusing("a conversion asks for an array's values")
    __str__ = __format__ = __reduce_ex__ = _refusing("print or copy asks for an array's values")

    @property
    def shape(self) -> tuple[Any, ...]:
        return self.value.shape

    @property
    def ndim(self) -> int:
        return len(self.value.shape)

    @property
    def dtype(self) -> Any:
        return self.library.dtype_named(self.value.dtype, self.trace.first)

    @property
    def itemsize(self) -> int:
        return ITEMSIZE[self.value.dtype]

    @property
    def device(self) -> Any:
        return self.trace.first.device

    @property
    def mT(self) -> Array:
        return recording.matrix_transpose(None, self)

    @property
    def T(self) -> Array:
        return recording.permute_dims(None, self, tuple(reversed(range(self.ndim))))

    def __pow__(self, exponent: Any) -> Any:
        return RECORDERS["pow"](operator.pow, self, exponent)

    def __len__(self) -> int:
        return len(range(self.shape[0]))

    def __repr__(self) -> str:
        self.trace.refusals.append("repr asks for an array's values")
        return f"<a stand-in for {self.value.dtype}{list(self.shape)}, from tracing>"

    def __array_namespace__(self, api_version: str | None = None) -> Any:
        return self.library.namespace

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance` asks for it. The function may then take a branch that an array would not."""
        caller = sys._getframe(1)
        is_ours = caller.f_globals.get("__name__", "").startswith(_OUR_MODULES)
        if "isinstance" in caller.f_code.co_names and not is_ours:
            self.trace.refusals.append("isinstance asks for an array's class")
        return type(self)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.trace.first, name):
            raise AttributeError(name)
        if name == "size" and not callable(self.trace.first.size):
            return prod(self.shape)
        if name in ("where", "T") or not callable(getattr(self.trace.first, name)):
            self.trace.refuse(f".{name} is not among the steps that are fused")
        return partial(self._native, name, _method(name), self)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **options: Any) -> Any:
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        return self._native(name, ufunc, *args, **options)

    def __cupy_override_elementwise_kernel__(self, kernel: Any, *args: Any, **options: Any) -> Any:
        if not kernel.name.startswith("cupy_"):  # A user's own may be called anything.
            self.trace.refuse(f"{kernel.name} is not among the steps that are fused")
        return self._native(kernel.name.removeprefix("cupy_"), kernel, *args, **options)

    def __array_function__(self, function: Any, _: Any, args: Any, options: Any) -> Any:
        return self._native(function.__name__, function, *args, **options)

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, args: Any = (), options: Any = None) -> Any:
        name, options = function.__name__, options or {}
        given = [*args, *options.values()]
        given += [item for value in given if type(value) in (list, tuple) for item in value]
        self = next(value for value in given if type(value) is cls)
        if name.strip("_") in _TORCH_OPERATORS and (name.startswith("__") or name[-1] != "_"):
            return NotImplemented  # A tensor's operator: Python goes on to our reflected one.
        is_method = "Tensor" in function.__qualname__
        return self._native(f"Tensor.{name}" if is_method else name, function, *args, **options)

    def _native(self, name: str, function: Any, /, *args: Any, **options: Any) -> Any:
        """A method, or one of the library's own functions, that means what the standard's does."""
        if name in _UNLIKE_THE_STANDARD or _RENAMED.get(name, name) not in RECORDERS:
            self.trace.refuse(f"{name} is not among the steps that are fused")
        if options.get("out", True) is None:  # CuPy's functions pass it on to the methods.
            del options["out"]
        return RECORDERS[_RENAMED.get(name, name)](function, *args, **options)


@cache
def _method(name: str) -> Callable[..., Any]:
    return lambda array, *args, **options: getattr(array, name)(*args, **options)
