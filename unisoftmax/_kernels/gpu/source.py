"""The text of one Triton kernel being written, and the parameters that it turns out to need."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

TYPES = {
    "float16": "fp16",
    "bfloat16": "bf16",
    "float32": "fp32",
    "float64": "fp64",
    "bool": "u8",
    **{f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"u{bits}" for bits in (8, 16, 32, 64)},
}


class Place(NamedTuple):
    """A value that is known only at launch: an argument, or with index -1 the scratch memory."""

    argument: int
    offset: int = 0


class Parameter(NamedTuple):
    name: str
    type: str
    multiple: int  # What the compiler may assume divides it; for an address, if it is aligned.


class Text(NamedTuple):
    """All that a compiled kernel depends on, but for the alignment of its arrays."""

    body: str
    parameters: tuple[Parameter, ...]
    warps: int


class Source:
    def __init__(self, integer_type: str) -> None:
        self.integer_type = integer_type
        self.values: dict[Parameter, Place | int] = {}
        self._lines: list[str] = []
        self._depth = 1

    def parameter(self, name: str, type_: str, place: Place, multiple: int = 1) -> str:
        self.values[Parameter(name, type_, multiple)] = place
        return name

    def integer(self, name: str, value: int, *, fixed: bool = False, hinted: bool = False) -> str:
        """Loads are 16 bytes wide only if the compiler knows that sizes and strides allow it."""
        if fixed:
            return str(value)
        multiple = next(m for m in (8, 4, 1) if value % m == 0) if hinted else 1
        self.values[Parameter(name, self.integer_type, multiple)] = value
        return name

    def line(self, text: str) -> None:
        self._lines.append("    " * self._depth + text)

    def let(self, expression: str, name: str = "v") -> str:
        variable = f"{name}_{len(self._lines)}"
        self.line(f"{variable} = {expression}")
        return variable

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.line(f"{header}:")
        self._depth += 1
        yield
        self._depth -= 1

    def text(self, warps: int) -> Text:
        header = f"def kernel({', '.join(parameter.name for parameter in self.values)}):"
        return Text("\n".join([header, *self._lines, ""]), tuple(self.values), warps)
