"""The four floating-point formats, and the precision that a call works in."""

from __future__ import annotations

import importlib
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


@dataclass(frozen=True)
class Format:
    name: str
    eps: float
    tiny: float  # The smallest normal number.
    max: float

    def spacing(self, magnitude: Array) -> Array:
        """One unit in the last place at `magnitude`."""
        _, exponent = np.frexp(np.clip(magnitude, self.tiny, self.max))
        return np.asarray(np.ldexp(self.eps, exponent - 1))


FORMATS = {
    "float16": Format("float16", 2.0**-10, 2.0**-14, 65504.0),
    "bfloat16": Format("bfloat16", 2.0**-7, 2.0**-126, (2 - 2.0**-7) * 2.0**127),
    "float32": Format("float32", 2.0**-23, 2.0**-126, (2 - 2.0**-23) * 2.0**127),
    "float64": Format("float64", 2.0**-52, 2.0**-1022, (2 - 2.0**-52) * 2.0**1023),
}


def dtype_name(dtype: Any) -> str:
    return dtype if isinstance(dtype, str) else str(np.dtype(dtype).name)


def numpy_dtype(name: str) -> np.dtype[Any]:
    """NumPy's type of that name. bfloat16 needs ml_dtypes."""
    return np.dtype(importlib.import_module("ml_dtypes").bfloat16 if name == "bfloat16" else name)


@dataclass(frozen=True)
class Precision:
    working: Format
    result: Format

    @classmethod
    def of(cls, array: Array, dtype: Any) -> Precision:
        """The precision of a call on `array`. Integers give float64 unless `dtype` is given."""
        given = array.dtype.name
        if given not in FORMATS and array.dtype.kind not in "iub":
            raise TypeError(f"the oracle takes real numbers, not {given}")
        default = given if given in FORMATS else "float64"
        result = default if dtype is None else dtype_name(dtype)
        if result not in FORMATS:
            raise TypeError(f"dtype must be one of {', '.join(FORMATS)}, not {result}")
        return cls(
            FORMATS["float64" if "float64" in (given, result) else "float32"], FORMATS[result]
        )

    @property
    def u(self) -> float:
        return self.working.eps

    @property
    def is_double(self) -> bool:
        return self.working.name == "float64"

    def final_rounding(self, magnitude: Array) -> Array | float:
        """The error of storing a working value in the result's type."""
        if self.result == self.working:
            return 0.0
        rounding = self.result.spacing(magnitude) / 2
        if self.is_double:  # Libraries narrow by way of float32, which may flush subnormals.
            single = FORMATS["float32"]
            halfway = 0.0 if self.result == single else single.spacing(magnitude) / 2
            return rounding + halfway + single.tiny
        return rounding
