from collections.abc import Iterator
from typing import (
    Any,
    Literal,
    Protocol,
    SupportsIndex,
    TypeAlias,
    TypedDict,
    TypeVar,
    Unpack,
    overload,
)

import numpy as np
from numpy.typing import NDArray

_Item = TypeVar("_Item", covariant=True)

class _Listed(Protocol[_Item]):
    """A list or tuple. A string's `in` takes only strings, and an array's == gives no bool."""

    def __iter__(self) -> Iterator[_Item]: ...
    def __contains__(self, value: object, /) -> bool: ...
    def __eq__(self, other: object, /) -> bool: ...
    @property
    def count(self) -> object: ...

class _Nested(Protocol[_Item]):
    """The same, to any depth."""

    def __iter__(self) -> Iterator[_Item | _Nested[_Item]]: ...
    def __contains__(self, value: object, /) -> bool: ...
    def __eq__(self, other: object, /) -> bool: ...
    @property
    def count(self) -> object: ...

class _Shaped(Protocol):
    @property
    def shape(self) -> Any: ...

# An xarray seems to have every attribute, but its own `shift` takes no integer.
class _Pandas(Protocol):
    def first_valid_index(self) -> Any: ...
    def shift(self, periods: int, /) -> Any: ...

class _Polars(Protocol):
    def drop_nulls(self) -> Any: ...
    def shift(self, periods: int, /) -> Any: ...

_Floats: TypeAlias = NDArray[np.floating[Any]]
_Integers: TypeAlias = NDArray[np.integer[Any] | np.bool]
_Number: TypeAlias = float | np.floating[Any] | np.integer[Any] | np.bool
_Reals: TypeAlias = _Number | _Floats | _Integers
_ForNumPy: TypeAlias = _Reals | _Nested[_Reals] | _Polars  # All that gives a NumPy result.
_Operand: TypeAlias = _Number | _Shaped | _Nested[_Number | _Shaped]
_Booleans: TypeAlias = bool | _Shaped | _Nested[bool | _Shaped]
_Dim: TypeAlias = SupportsIndex | str | _Listed[SupportsIndex | str]
_Axis: TypeAlias = _Dim | None
_DType: TypeAlias = object  # Each library has its own, and they share nothing.

_A = TypeVar("_A", bound=_Shaped)
_F = TypeVar("_F", bound=_Floats)
_T = TypeVar("_T", bound=np.floating[Any])

class _Backward(TypedDict, total=False):
    dim: _Dim
    temperature: _Operand

class _Forward(_Backward, total=False):
    mask: _Booleans | None

class _Reducing(_Forward, total=False):
    keepdims: bool

class _Sum(_Reducing, total=False):
    weights: _Operand | None

class _Loss(_Forward, total=False):
    weight: _Shaped | _Listed[_Number] | None
    label_smoothing: _Number | _Shaped
    ignore_index: SupportsIndex | None
    reduction: Literal["none", "sum", "mean"]

# A per-slice result of NumPy or pandas is an array or a scalar, by the rank. So it is Any.
# fmt: off

@overload
def softmax(x: _F, /, axis: _Axis = ..., *, dtype: None = ..., out: _Floats | None = ...,
    **options: Unpack[_Forward]) -> _F: ...
@overload
def softmax(x: _ForNumPy, /, axis: _Axis = ..., *, dtype: type[_T] | np.dtype[_T],
    out: NDArray[_T] | None = ..., **options: Unpack[_Forward]) -> NDArray[_T]: ...
@overload
def softmax(x: _Integers, /, axis: _Axis = ..., *, dtype: None = ...,
    out: NDArray[np.float64] | None = ..., **options: Unpack[_Forward]) -> NDArray[np.float64]: ...
@overload
def softmax(x: _ForNumPy, /, axis: _Axis = ..., *, dtype: _DType = ..., out: _Floats | None = ...,
    **options: Unpack[_Forward]) -> _Floats: ...
@overload
def softmax(x: _A | _Listed[_A], /, axis: _Axis = ..., *, dtype: _DType = ...,
    out: _Shaped | None = ..., **options: Unpack[_Forward]) -> _A: ...

@overload
def log_softmax(x: _F, /, axis: _Axis = ..., *, dtype: None = ..., out: _Floats | None = ...,
    **options: Unpack[_Forward]) -> _F: ...
@overload
def log_softmax(x: _ForNumPy, /, axis: _Axis = ..., *, dtype: type[_T] | np.dtype[_T],
    out: NDArray[_T] | None = ..., **options: Unpack[_Forward]) -> NDArray[_T]: ...
@overload
def log_softmax(x: _Integers, /, axis: _Axis = ..., *, dtype: None = ...,
    out: NDArray[np.float64] | None = ..., **options: Unpack[_Forward]) -> NDArray[np.float64]: ...
@overload
def log_softmax(x: _ForNumPy, /, axis: _Axis = ..., *, dtype: _DType = ...,
    out: _Floats | None = ..., **options: Unpack[_Forward]) -> _Floats: ...
@overload
def log_softmax(x: _A | _Listed[_A], /, axis: _Axis = ..., *, dtype: _DType = ...,
    out: _Shaped | None = ..., **options: Unpack[_Forward]) -> _A: ...

@overload
def logsumexp(x: _ForNumPy | _Pandas, /, axis: _Axis = ..., *, return_sign: Literal[False] = ...,
    dtype: _DType = ..., **options: Unpack[_Sum]) -> Any: ...
@overload
def logsumexp(x: _A | _Listed[_A], /, axis: _Axis = ..., *, return_sign: Literal[False] = ...,
    dtype: _DType = ..., **options: Unpack[_Sum]) -> _A: ...
@overload
def logsumexp(x: _ForNumPy | _Pandas, /, axis: _Axis = ..., *, return_sign: Literal[True],
    dtype: _DType = ..., **options: Unpack[_Sum]) -> tuple[Any, Any]: ...
@overload
def logsumexp(x: _A | _Listed[_A], /, axis: _Axis = ..., *, return_sign: Literal[True],
    dtype: _DType = ..., **options: Unpack[_Sum]) -> tuple[_A, _A]: ...
@overload
def logsumexp(x: _Operand, /, axis: _Axis = ..., *, return_sign: bool, dtype: _DType = ...,
    **options: Unpack[_Sum]) -> Any: ...

@overload
def cross_entropy(x: _ForNumPy | _Pandas, target: _Operand, /, axis: _Axis = ..., *,
    dtype: _DType = ..., **options: Unpack[_Loss]) -> Any: ...
@overload
def cross_entropy(x: _A | _Listed[_A], target: _Operand, /, axis: _Axis = ..., *,
    dtype: _DType = ..., **options: Unpack[_Loss]) -> _A: ...

@overload
def entropy(x: _ForNumPy | _Pandas, /, axis: _Axis = ..., *, dtype: _DType = ...,
    **options: Unpack[_Reducing]) -> Any: ...
@overload
def entropy(x: _A | _Listed[_A], /, axis: _Axis = ..., *, dtype: _DType = ...,
    **options: Unpack[_Reducing]) -> _A: ...

@overload
def kl_divergence(x: _ForNumPy | _Pandas, other: _Operand, /, axis: _Axis = ..., *,
    dtype: _DType = ..., **options: Unpack[_Reducing]) -> Any: ...
@overload
def kl_divergence(x: _A | _Listed[_A], other: _Operand, /, axis: _Axis = ..., *,
    dtype: _DType = ..., **options: Unpack[_Reducing]) -> _A: ...

@overload
def softmax_backward(grad: _Operand, y: _F, /, axis: _Axis = ..., *, dtype: None = ...,
    out: _Floats | None = ..., **options: Unpack[_Backward]) -> _F: ...
@overload
def softmax_backward(grad: _Operand, y: _ForNumPy, /, axis: _Axis = ..., *,
    dtype: type[_T] | np.dtype[_T], out: NDArray[_T] | None = ...,
    **options: Unpack[_Backward]) -> NDArray[_T]: ...
@overload
def softmax_backward(grad: _Operand, y: _Integers, /, axis: _Axis = ..., *, dtype: None = ...,
    out: NDArray[np.float64] | None = ...,
    **options: Unpack[_Backward]) -> NDArray[np.float64]: ...
@overload
def softmax_backward(grad: _Operand, y: _ForNumPy, /, axis: _Axis = ..., *, dtype: _DType = ...,
    out: _Floats | None = ..., **options: Unpack[_Backward]) -> _Floats: ...
@overload
def softmax_backward(grad: _Operand, y: _A | _Listed[_A], /, axis: _Axis = ..., *,
    dtype: _DType = ..., out: _Shaped | None = ..., **options: Unpack[_Backward]) -> _A: ...

@overload
def log_softmax_backward(grad: _Operand, y: _F, /, axis: _Axis = ..., *, dtype: None = ...,
    out: _Floats | None = ..., **options: Unpack[_Backward]) -> _F: ...
@overload
def log_softmax_backward(grad: _Operand, y: _ForNumPy, /, axis: _Axis = ..., *,
    dtype: type[_T] | np.dtype[_T], out: NDArray[_T] | None = ...,
    **options: Unpack[_Backward]) -> NDArray[_T]: ...
@overload
def log_softmax_backward(grad: _Operand, y: _Integers, /, axis: _Axis = ..., *, dtype: None = ...,
    out: NDArray[np.float64] | None = ...,
    **options: Unpack[_Backward]) -> NDArray[np.float64]: ...
@overload
def log_softmax_backward(grad: _Operand, y: _ForNumPy, /, axis: _Axis = ..., *, dtype: _DType = ...,
    out: _Floats | None = ..., **options: Unpack[_Backward]) -> _Floats: ...
@overload
def log_softmax_backward(grad: _Operand, y: _A | _Listed[_A], /, axis: _Axis = ..., *,
    dtype: _DType = ..., out: _Shaped | None = ..., **options: Unpack[_Backward]) -> _A: ...

@overload
def logsumexp_backward(grad: _Operand, x: _F, /, axis: _Axis = ..., *, dtype: None = ...,
    **options: Unpack[_Sum]) -> _F: ...
@overload
def logsumexp_backward(grad: _Operand, x: _ForNumPy, /, axis: _Axis = ..., *,
    dtype: type[_T] | np.dtype[_T], **options: Unpack[_Sum]) -> NDArray[_T]: ...
@overload
def logsumexp_backward(grad: _Operand, x: _Integers, /, axis: _Axis = ..., *, dtype: None = ...,
    **options: Unpack[_Sum]) -> NDArray[np.float64]: ...
@overload
def logsumexp_backward(grad: _Operand, x: _ForNumPy, /, axis: _Axis = ..., *, dtype: _DType = ...,
    **options: Unpack[_Sum]) -> _Floats: ...
@overload
def logsumexp_backward(grad: _Operand, x: _A | _Listed[_A], /, axis: _Axis = ..., *,
    dtype: _DType = ..., **options: Unpack[_Sum]) -> _A: ...

@overload
def cross_entropy_backward(grad: _Operand, x: _F, target: _Operand, /, axis: _Axis = ..., *,
    dtype: None = ..., out: _Floats | None = ..., **options: Unpack[_Loss]) -> _F: ...
@overload
def cross_entropy_backward(grad: _Operand, x: _ForNumPy, target: _Operand, /, axis: _Axis = ..., *,
    dtype: type[_T] | np.dtype[_T], out: NDArray[_T] | None = ...,
    **options: Unpack[_Loss]) -> NDArray[_T]: ...
@overload
def cross_entropy_backward(grad: _Operand, x: _Integers, target: _Operand, /, axis: _Axis = ..., *,
    dtype: None = ..., out: NDArray[np.float64] | None = ...,
    **options: Unpack[_Loss]) -> NDArray[np.float64]: ...
@overload
def cross_entropy_backward(grad: _Operand, x: _ForNumPy, target: _Operand, /, axis: _Axis = ..., *,
    dtype: _DType = ..., out: _Floats | None = ..., **options: Unpack[_Loss]) -> _Floats: ...
@overload
def cross_entropy_backward(grad: _Operand, x: _A | _Listed[_A], target: _Operand, /,
    axis: _Axis = ..., *, dtype: _DType = ..., out: _Shaped | None = ...,
    **options: Unpack[_Loss]) -> _A: ...

@overload
def softmax_jacobian(y: NDArray[_T], /) -> NDArray[_T]: ...
@overload
def softmax_jacobian(y: _ForNumPy | _Pandas, /) -> _Floats: ...
@overload
def softmax_jacobian(y: _A | _Listed[_A], /) -> _A: ...
