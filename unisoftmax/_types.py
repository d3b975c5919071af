"""The vocabulary that the layers share."""

from typing import Any, TypeAlias

Array: TypeAlias = Any  # The array API has no static type.
Namespace: TypeAlias = Any

# Types go by name between the layers, since no library's dtype objects suit the others.
HALVES = ("float16", "bfloat16")
FLOATS = (*HALVES, "float32", "float64")
INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
ITEMSIZE = dict(
    zip((*FLOATS, *INTEGERS, "bool"), (2, 2, 4, 8, 1, 2, 4, 8, 1, 2, 4, 8, 1), strict=True)
)

# A number between this and its reciprocal can scale float32 values with no special care.
ORDINARY_LIMIT = 2.0**100


def integer_range(dtype: str) -> range:
    count = 1 << 8 * ITEMSIZE[dtype]
    return range(count) if dtype.startswith("u") else range(-count // 2, count // 2)
