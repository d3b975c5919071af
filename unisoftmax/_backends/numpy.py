"""NumPy arrays, and lists and numbers, which become them."""

from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from .. import _loading
from .._graph.task import Task
from .._kernels import Request, cpu
from .._types import ITEMSIZE, Array, Namespace
from . import fused, masked_arrays, sums
from .base import Runner, number_signature
from .portable import Axes, Evaluator
from .strided import Allocator, Strided


class NumPyEvaluator(Evaluator):
    """CuPy's too."""

    def type_named(self, name: str) -> Any:
        return np.dtype(name)  # It knows bfloat16 once ml_dtypes has been imported.

    def cast(self, array: Array, dtype: str, copy: bool = False) -> Array:
        # Arithmetic on 0-d arrays gives scalars, which this makes arrays again.
        return self.xp.asarray(array).astype(self.type_named(dtype), copy=copy)

    def where_is(self, array: Array) -> dict[str, Any]:
        return {}

    def sum(self, values: Array, axes: Axes) -> Array:
        accurate = sums.widened if values.dtype == np.float32 else sums.by_halves
        return accurate(self.xp, values, axes)

    def gap(self, values: Array, peak: Array, spare: Array) -> Array:
        return self.apply("subtract", (values, peak), spare)  # No compiler stands between steps.

    def apply(self, op: str, args: Sequence[Array], spare: Array) -> Array:
        # New memory costs more than most operations do.
        return getattr(self.xp, op)(*args, out=spare)


class NumPyLike(Strided):
    """What CuPy has in common with NumPy."""

    def name_of(self, dtype: Any) -> str:
        try:
            return _name_of(dtype)
        except TypeError:
            return str(dtype)

    def default_float(self, array: Array) -> str:
        return "float64"

    def widest_integer(self, array: Array) -> str:
        return "int64"

    def offers(self, dtype: str, array: Array) -> bool:
        return True

    def steps(self, array: Array) -> Sequence[float]:
        size = array.itemsize
        return [stride / size if stride % size else stride // size for stride in array.strides]

    def is_readable(self, array: Array) -> bool:
        return array.dtype.isnative and not any(step % array.itemsize for step in array.strides)


class NumPy(NumPyLike):
    gives_scalars = True

    def array_api(self) -> Namespace:
        return _loading.module("array_api_compat.numpy", None)

    def is_watched(self) -> str:
        return "np.errstate asks for errors" if "raise" in np.geterr().values() else ""

    def adopt(self, value: Any, name: str) -> Array:
        try:
            value = masked_arrays.stacked(value)
            return value if masked_arrays.is_masked(value) else np.asarray(value)
        except ValueError as error:
            raise TypeError(f"{name} is a ragged {type(value).__name__}: {error}") from None

    def device(self, array: Array) -> Any:
        return None

    def signature(self, operands: Sequence[Any]) -> Hashable:
        key: tuple[Hashable, ...] = ()
        for value in operands:
            if value is None:
                key += (None,)
            elif type(value) is np.ndarray:
                key += (value.shape, value.strides, value.dtype)
            elif (number := number_signature(value)) is not None:
                key += (number,)
            else:
                return None
        return key

    def prepare(self, task: Task, operands: Sequence[Array]) -> Runner:
        if not any(map(masked_arrays.is_masked, operands)):
            return fused.runner(self, task, operands)
        data = [masked_arrays.filled(value, "itself", "") for value in operands]
        return self.runner(task, data)._replace(run=partial(masked_arrays.run, self.run, task))

    def writer(self, task: Task, operands: Sequence[Array], out: Array) -> Runner | None:
        has_mask = any(map(masked_arrays.is_masked, [*operands, out]))
        return None if has_mask else fused.writer(self, task, operands, out)

    def allocator(
        self, like: Array, shape: tuple[int, ...], strides: tuple[int, ...], dtype: str
    ) -> Allocator:
        kind, steps = np.dtype(dtype), tuple(stride * ITEMSIZE[dtype] for stride in strides)
        if list(strides) == sorted(strides, reverse=True):
            return lambda _: np.empty(shape, kind)
        return lambda _: np.ndarray(shape, kind, strides=steps)

    def overlaps(self, array: Array, out: Array) -> bool:
        if array is out or not np.may_share_memory(array, out):
            return False
        return bool(array.__array_interface__ != out.__array_interface__)

    def claim(self, out: Array) -> None:
        if not out.flags.writeable:
            raise ValueError("out is read-only")

    def launcher(self, request: Request, first: Array) -> tuple[Callable[..., None], str]:
        cores = _loading.module(".cores", __package__)
        return cpu.launcher(request, team=lambda: (cores.usable(), 0))


@cache
def _name_of(dtype: Any) -> str:
    found = np.dtype(dtype)
    return found.name if found.kind not in "US" else f"text ({found})"


NUMPY = NumPy("NumPy", NumPyEvaluator(np))
