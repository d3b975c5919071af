"""A workload made ready to time in each library, with its arrays already there."""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any

import ml_dtypes  # noqa: F401  (gives NumPy its bfloat16)
import numpy as np
import scipy.special

import unisoftmax as us

from . import runtimes
from .cases import Case
from .workloads import WORKLOADS, host_arrays, pulled_back

Call = Callable[[], Any]
OURS = "ours"  # Contenders whose names start so.


class Contest:
    """Methods give a contender's call, or None if its library does not offer the job."""

    def __init__(self, workload: str, case: Case, dtype: str, device: str = "cpu") -> None:
        self.name, self.job, self.case = workload, WORKLOADS[workload], case
        self.dtype, self.device, self.axis = dtype, device, case.axis
        self.left_out: dict[str, str] = {}  # Each peer, and why.
        arrays = host_arrays(self.job.arrays, case.shape, case.axis)
        self.arrays = [
            self._laid_out(a.astype(dtype) if a.dtype.kind == "f" else a) for a in arrays
        ]

    def checked(self, names: Sequence[str]) -> dict[str, Call]:
        """A peer that is missing, fails or gets it wrong is left out. If we do, that is raised."""
        expected, calls = self._expected(), {}
        tolerance = {"float16": 0.02, "bfloat16": 0.15}.get(self.dtype, 1e-4) * abs(expected).max()
        for name in names:
            try:
                if (call := CONTENDERS[name](self)) is None:
                    continue
                with np.errstate(all="ignore"):
                    result = call()
                    error = (
                        0
                        if "floor" in name
                        else abs(_first(result, expected.size) - expected).max()
                    )
                if not error <= tolerance:
                    raise AssertionError(f"{name} is wrong: {self.name}, {self.dtype}, {self.case}")
                calls[name] = call
            except Exception as reason:
                if name.startswith(OURS):
                    raise
                self.left_out[name] = f"{type(reason).__name__}: {reason}"
        return calls

    def ours_numpy(self) -> Call:
        return partial(self.job.ours, self.axis, *self.arrays)

    def ours_into_out(self) -> Call:
        (x,) = self.arrays
        return partial(getattr(us, self.name), x, self.axis, out=np.empty_like(x))

    def ours_portable(self) -> Call:
        return us.portable()(self.ours_numpy())

    def ours_torch(self, compiled: bool = False) -> Call:
        if self.job.loss:
            return self._with_autograd(partial(self.job.loss, self.axis), compiled)
        return partial(_compile(partial(self.job.ours, self.axis), compiled), *self._tensors())

    def torch(self, compiled: bool = False) -> Call:
        import torch

        job = partial(self.job.torch, torch, self.axis)
        if self.job.loss:
            return self._with_autograd(job, compiled)
        return partial(_compile(job, compiled), *self._tensors())

    def ours_jax(self) -> Call:
        import jax

        if loss := self.job.loss:
            return self._jitted(jax.value_and_grad(lambda *a: loss(self.axis, *a).sum()))
        if self.name == "softmax_with_gradient":
            return self._jitted(partial(pulled_back, jax, partial(us.softmax, axis=self.axis)))
        return self._jitted(partial(self.job.ours, self.axis))

    def ours_jax_formula(self) -> Call:
        """What other devices run, here on the CPU."""
        return us.portable()(self.ours_jax())

    def jax(self) -> Call:
        import jax

        return self._jitted(partial(self.job.jax, jax, self.axis))

    def scipy(self) -> Call:
        return partial(self.job.scipy, np, scipy.special, self.axis, *self.arrays)

    def ours_cupy(self) -> Call:
        import cupy

        return partial(self.job.ours, self.axis, *map(cupy.asarray, self.arrays))

    def cupy(self) -> Call:
        import cupy
        import cupyx.scipy.special as special

        return partial(self.job.scipy, cupy, special, self.axis, *map(cupy.asarray, self.arrays))

    def floor(self) -> Call:
        return partial(self.job.floor, np, *self.arrays)

    def torch_floor(self) -> Call:
        return partial(self.job.floor, None, *self._tensors())

    def cupy_floor(self) -> Call:
        import cupy

        return partial(self.job.floor, cupy, *map(cupy.asarray, self.arrays))

    def onnx(self) -> Call | None:
        if not self.job.onnx or self.dtype == "bfloat16":
            return None
        feed = dict(zip(self.job.arrays, self.arrays, strict=True))
        return runtimes.onnx(self.job.onnx, feed, self.axis)

    def xnnpack(self) -> Call | None:
        is_offered = (self.name, self.dtype, self.case[1:]) == ("softmax", "float32", (-1, None))
        return runtimes.xnnpack_softmax(*self.arrays) if is_offered else None

    def _expected(self) -> Any:
        """The result in float64, flattened; of a GPU's large arrays, only the leading slices."""
        shape, arrays = self.case.shape, self.arrays
        most = 2**22 if self.device == "cuda" else 2**25
        if self.axis != 0 and (count := max(1, most * shape[0] // prod(shape))) < shape[0]:
            arrays = [a[:count] if len(a) == shape[0] else a for a in arrays]
        wide = [a.astype(np.float64) if a.dtype.name == self.dtype else a for a in arrays]
        share = len(arrays[0]) / shape[0] if "mean" in self.name else 1
        return self.job.scipy(np, scipy.special, self.axis, *wide).ravel() * share

    def _laid_out(self, array: Any) -> Any:
        order = self.case.order
        if order is None or array.shape != self.case.shape:
            return array
        return array.transpose(order).copy().transpose(np.argsort(order))

    def _tensors(self) -> list[Any]:
        import torch

        def tensor(array: Any) -> Any:
            if array.dtype.name == "bfloat16":
                return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
            return torch.from_numpy(array)

        return [tensor(array).to(self.device, copy=True) for array in self.arrays]

    def _with_autograd(self, forward: Callable[..., Any], compiled: bool) -> Call:
        import torch

        x, *rest = self._tensors()
        x, forward = x.requires_grad_(), _compile(forward, compiled)
        ones = torch.ones_like(forward(x, *rest))
        return lambda: torch.autograd.grad(forward(x, *rest), x, ones)

    def _jitted(self, function: Callable[..., Any]) -> Call:
        import jax

        if self.device == "cuda" and jax.default_backend() != "gpu":
            raise RuntimeError("JAX sees no GPU")
        jax.config.update("jax_enable_x64", self.dtype == "float64")
        jitted, arrays = jax.jit(function), [jax.numpy.asarray(array) for array in self.arrays]
        return lambda: jax.block_until_ready(jitted(*arrays))


CONTENDERS: dict[str, Callable[[Contest], Call | None]] = {
    "ours NumPy": Contest.ours_numpy,
    "ours with out": Contest.ours_into_out,
    "ours portable": Contest.ours_portable,
    "ours PyTorch": Contest.ours_torch,
    "ours compiled": partial(Contest.ours_torch, compiled=True),
    "ours JAX": Contest.ours_jax,
    "ours JAX formula": Contest.ours_jax_formula,
    "ours CuPy": Contest.ours_cupy,
    "SciPy": Contest.scipy,
    "PyTorch": Contest.torch,
    "compiled": partial(Contest.torch, compiled=True),
    "JAX": Contest.jax,
    "ONNX": Contest.onnx,
    "XNNPACK": Contest.xnnpack,
    "CuPy": Contest.cupy,
    "floor": Contest.floor,
    "torch floor": Contest.torch_floor,
    "cupy floor": Contest.cupy_floor,
}


def _compile(function: Callable[..., Any], compiled: bool) -> Callable[..., Any]:
    return compiled_by_torch(function) if compiled else function


def compiled_by_torch(function: Callable[..., Any]) -> Callable[..., Any]:
    import torch

    def own_code(*arrays: Any) -> Any:
        return function(*arrays)

    own_code.__code__ = own_code.__code__.replace()  # So that no two share a recompilation limit.
    job: Callable[..., Any] = torch.compile(own_code, fullgraph=True, dynamic=False)
    return job


def _first(result: Any, count: int) -> Any:
    if isinstance(result, tuple | list):
        result = result[-1]
    result = result.reshape(-1)[:count]
    if hasattr(result, "detach"):
        result = result.detach().double().cpu()
    return np.asarray(result.get() if hasattr(result, "get") else result, np.float64)
