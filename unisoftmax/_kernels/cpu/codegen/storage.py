"""Between values as arrays store them and vectors of the types that formulas compute in."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

from ..code import BOOL, F16, F32, F64, I8, I16, I32, I64, TYPES, Code, Type, Value, vector

# How an operand's entries lie under a vector's lanes. Short slices may also be packed, each
# starting where the last one ends, or beside each other, as columns are.
Spacing: TypeAlias = Literal["adjacent", "same", "apart", "packed", "beside"]

STORED = {
    "float16": I16,
    "bfloat16": I16,
    "float32": F32,
    "float64": F64,
    "bool": I8,
    **{f"{u}int{t.width}": t for u in ("", "u") for t in (I8, I16, I32, I64)},
}


def read(address: Value, stride: Value, spacing: Spacing, stored: Type, lanes: int) -> Value:
    code = address.code
    if spacing == "adjacent":
        return code.load(address, vector(stored, lanes))
    if spacing == "same":
        return code.load(address, stored).splat(lanes)
    return gather(code, [address.offset(stride * lane) for lane in range(lanes)], stored)


def write(address: Value, stride: Value, spacing: Spacing, stored: Value) -> None:
    if spacing == "adjacent":
        address.code.store(address, stored)
    else:
        scatter([address.offset(stride * lane) for lane in range(stored.lanes)], stored)


def gather(code: Code, addresses: Sequence[Value], stored: Type) -> Value:
    return code.pack([code.load(address, stored) for address in addresses])


def scatter(addresses: Sequence[Value], stored: Value) -> None:
    for lane, address in enumerate(addresses):
        stored.code.store(address, stored.lane(lane))


def decode(stored: Value, dtype: str, wanted: str, has_half: bool) -> Value:
    if dtype == "bool":
        return stored.differs(0).to(TYPES[wanted], signed=False)
    if dtype == "bfloat16":
        stored = (stored.to(I32, signed=False) << 16).view(F32)
    elif dtype == "float16":
        stored = stored.view(F16).to(F32) if has_half else _from_half(stored)
    return stored.to(TYPES[wanted], signed=not dtype.startswith("u"))


def encode(value: Value, dtype: str, has_half: bool) -> Value:
    if dtype == "bfloat16":
        single = value.to(F32)
        rounded = _rounded_off(single.view(), 16)
        return single.unordered(single).where(0x7FC0, rounded).to(I16)
    if dtype == "float16":
        single = value.to(F32)
        return single.to(F16).view(I16) if has_half else _to_half(single)
    return value.to(STORED[dtype], signed=value.element != BOOL)


def _rounded_off(pattern: Value, places: int) -> Value:
    """Drop low bits, rounding to nearest and ties to even."""
    below_half = (1 << places - 1) - 1
    return (pattern + ((pattern >> places) & 1) + below_half) >> places


# Without half-precision instructions LLVM calls a C runtime that the process may not have.

_REBIAS = (127 - 15) << 23


def _from_half(stored: Value) -> Value:
    pattern = stored.to(I32, signed=False)
    size = pattern & 0x7FFF
    normal = (size << 13) + (size >= 0x7C00).where(size.like(2 * _REBIAS), _REBIAS)
    subnormal = (size.to(F32) * 2.0**-24).view()
    return ((size < 0x400).where(subnormal, normal) | ((pattern & 0x8000) << 16)).view(F32)


def _to_half(single: Value) -> Value:
    size = abs(single)
    normal = _rounded_off(size.view() - _REBIAS, 13).at_most(0x7C00)
    subnormal = (size + 0.5).view() - size.like(0.5).view()  # The addition does the rounding.
    pattern = size.unordered(size).where(0x7E00, (size < 2.0**-14).where(subnormal, normal))
    return (pattern | ((single.view() >> 16) & 0x8000)).to(I16)
