"""LLVM's builder, wrapped so that emitter code reads as the loop that it emits."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeAlias, cast

from llvmlite import ir

Type: TypeAlias = Any
BOOL, I8, I16, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 16, 32, 64))
F16, F32, F64, VOID = ir.HalfType(), ir.FloatType(), ir.DoubleType(), ir.VoidType()
ADDRESS = I8.as_pointer()
TYPES = {"bool": BOOL, "int32": I32, "int64": I64, "float32": F32, "float64": F64}


def vector(element: Type, lanes: int) -> Type:
    return ir.VectorType(element, lanes)


def bits(element: Type) -> int:
    return int(element.width) if isinstance(element, ir.IntType) else _FLOAT_BITS[str(element)]


_FLOAT_BITS = {"half": 16, "float": 32, "double": 64}


def _arithmetic(
    on_integers: str, on_floats: str = "", reflected: bool = False
) -> Callable[[Value, Value | float], Value]:
    def method(self: Value, other: Value | float) -> Value:
        operands = (self.raw, self.like(other).raw)
        instruction = getattr(self.code.builder, on_floats if self.is_float else on_integers)
        return Value(self.code, instruction(*(operands[::-1] if reflected else operands)))

    return method


def _comparison(symbol: str) -> Callable[[Value, Value | float], Value]:
    def method(self: Value, other: Value | float) -> Value:
        builder = self.code.builder
        compare = builder.fcmp_ordered if self.is_float else builder.icmp_signed
        return Value(self.code, compare(symbol, self.raw, self.like(other).raw))

    return method


class Value:
    """A scalar or a vector, with operators. Numbers take its type, and integers are signed."""

    def __init__(self, code: Code, raw: Any) -> None:
        self.code, self.raw, self.type = code, raw, raw.type
        self.lanes: int = getattr(raw.type, "count", 0)
        self.element: Type = raw.type.element if self.lanes else raw.type
        self.is_float = not isinstance(self.element, ir.IntType | ir.PointerType)

    __add__ = __radd__ = _arithmetic("add", "fadd")
    __mul__ = __rmul__ = _arithmetic("mul", "fmul")
    __sub__, __rsub__ = _arithmetic("sub", "fsub"), _arithmetic("sub", "fsub", reflected=True)
    __truediv__ = _arithmetic("", "fdiv")
    __floordiv__, __mod__ = _arithmetic("udiv"), _arithmetic("urem")  # Of counts, never negative.
    __and__, __or__, __xor__ = _arithmetic("and_"), _arithmetic("or_"), _arithmetic("xor")
    __lshift__, __rshift__ = _arithmetic("shl"), _arithmetic("lshr")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))
    equals, differs = _comparison("=="), _comparison("!=")

    def __neg__(self) -> Value:
        return Value(self.code, self.code.builder.fneg(self.raw)) if self.is_float else 0 - self

    def __invert__(self) -> Value:
        return self ^ -1

    def __abs__(self) -> Value:
        return self.code.intrinsic("fabs", self)

    def like(self, other: Value | float) -> Value:
        return other if isinstance(other, Value) else self.code.constant(other, self.type)

    def where(self, chosen: Value | float, otherwise: Value | float) -> Value:
        model = chosen if isinstance(chosen, Value) else otherwise
        like = model.like if isinstance(model, Value) else self.code.integer
        select = self.code.builder.select
        return Value(self.code, select(self.raw, like(chosen).raw, like(otherwise).raw))

    def at_least(self, floor: Value | float) -> Value:
        """NaN stays NaN, and a NaN floor is ignored: one instruction on x86."""
        return (self < floor).where(floor, self)

    def at_most(self, ceiling: Value | float) -> Value:
        return (self > ceiling).where(ceiling, self)

    def unordered(self, other: Value) -> Value:
        """Whether either is NaN."""
        return Value(self.code, self.code.builder.fcmp_unordered("uno", self.raw, other.raw))

    def everywhere(self) -> Value:
        """Whether every lane of a condition holds."""
        packed = self.code.builder.bitcast(self.raw, ir.IntType(self.lanes))
        return Value(self.code, packed).equals(-1)

    def fma(self, factor: Value | float, term: Value | float) -> Value:
        return self.code.intrinsic("fmuladd", self, self.like(factor), self.like(term))

    def to(self, element: Type, signed: bool = True) -> Value:
        """The same number in another type."""
        if element == self.element:
            return self
        widens = bits(element) > bits(self.element)
        if isinstance(element, ir.IntType):
            name = (
                "fptosi" if self.is_float else ("sext" if signed else "zext") if widens else "trunc"
            )
        elif self.is_float:
            name = "fpext" if widens else "fptrunc"
        else:
            name = "sitofp" if signed else "uitofp"
        return self._cast(name, element)

    def view(self, element: Type | None = None) -> Value:
        """The same bits in another type, by default an integer."""
        element = element or ir.IntType(bits(self.element))
        return self._cast("bitcast", element)

    def as_address(self) -> Value:
        return self._cast("inttoptr", ADDRESS)

    def as_integer(self) -> Value:
        return self._cast("ptrtoint", I64)

    def offset(self, nbytes: Value | int) -> Value:
        return Value(self.code, self.code.builder.gep(self.raw, [self.code.integer(nbytes).raw]))

    def splat(self, lanes: int) -> Value:
        return self.code.pack([self]).shuffle([0] * lanes)

    def split(self, count: int) -> list[Value]:
        size = self.lanes // count
        return [self.shuffle(range(start, start + size)) for start in range(0, self.lanes, size)]

    def lane(self, index: int) -> Value:
        return Value(self.code, self.code.builder.extract_element(self.raw, I32(index)))

    def shuffle(self, picks: Iterable[int], other: Value | None = None) -> Value:
        indices = [I32(pick) for pick in picks]
        mask = ir.Constant(vector(I32, len(indices)), indices)
        return Value(
            self.code, self.code.builder.shuffle_vector(self.raw, (other or self).raw, mask)
        )

    def _cast(self, instruction: str, element: Type) -> Value:
        target = vector(element, self.lanes) if self.lanes else element
        return Value(self.code, getattr(self.code.builder, instruction)(self.raw, target))


class Code:
    """One function being written."""

    def __init__(self, module: Any, name: str, result: Type, parameters: Sequence[Type]) -> None:
        self.module = module
        self.function = ir.Function(module, ir.FunctionType(result, parameters), name)
        self.function.attributes.add("nounwind")
        self.address = Value(self, self.function)
        self.builder = ir.IRBuilder(self.function.append_basic_block())
        self.parameters = [Value(self, raw) for raw in self.function.args]
        self._constants: dict[object, Value] = {}

    def constant(self, number: float, type_: Type) -> Value:
        key = (repr(number), str(type_))
        if key not in self._constants:
            self._constants[key] = Value(self, ir.Constant(type_, number))
        return self._constants[key]

    def integer(self, number: Value | float) -> Value:
        return number if isinstance(number, Value) else self.constant(number, I64)

    def lane_numbers(self, element: Type, lanes: int) -> Value:
        return Value(self, ir.Constant(vector(element, lanes), list(range(lanes))))

    def pack(self, scalars: Sequence[Value]) -> Value:
        packed = ir.Constant(vector(scalars[0].type, len(scalars)), ir.Undefined)
        for lane, scalar in enumerate(scalars):
            packed = self.builder.insert_element(packed, scalar.raw, I32(lane))
        return Value(self, packed)

    def load(self, address: Value, type_: Type = I64) -> Value:
        return Value(self, self.builder.load(self.pointer(address, type_), align=1))

    # Atomic operations on 64-bit integers, sequentially consistent. Each gives the old value.

    def observe(self, address: Value) -> Value:
        return Value(self, self.builder.load_atomic(self.pointer(address, I64), "seq_cst", 8))

    def update(self, operation: str, address: Value, operand: Value | int) -> Value:
        pointer, raw = self.pointer(address, I64), self.integer(operand).raw
        return Value(self, self.builder.atomic_rmw(operation, pointer, raw, "seq_cst"))

    def replace(self, address: Value, expected: int, new: int) -> Value:
        result = self.builder.cmpxchg(
            self.pointer(address, I64), I64(expected), I64(new), "seq_cst"
        )
        return Value(self, self.builder.extract_value(result, 0))

    def store(self, address: Value, value: Value | int) -> None:
        value = self.integer(value)
        self.builder.store(value.raw, self.pointer(address, value.type), align=1)

    def load_where(self, lanes: Value, address: Value, otherwise: Value) -> Value:
        """Memory is touched only under the chosen lanes."""
        name, pointer, alignment = self._masked("load", address, otherwise)
        return self.call(name, otherwise.type, pointer, alignment, lanes, otherwise)

    def store_where(self, lanes: Value, address: Value, value: Value) -> None:
        name, pointer, alignment = self._masked("store", address, value)
        self.call(name, VOID, value, pointer, alignment, lanes)

    def _masked(self, operation: str, address: Value, like: Value) -> tuple[str, Value, Value]:
        kind = f"v{like.lanes}{'f' if like.is_float else 'i'}{bits(like.element)}"
        pointer = Value(self, self.pointer(address, like.type))
        return f"llvm.masked.{operation}.{kind}.p0{kind}", pointer, self.constant(1, I32)

    def pointer(self, address: Value, type_: Type) -> Any:
        return self.builder.bitcast(address.raw, type_.as_pointer())

    def stack(self, nbytes: int) -> Value:
        with self.builder.goto_entry_block():
            space = self.builder.alloca(I8, nbytes)
        space.align = 16
        return Value(self, space)

    def intrinsic(self, name: str, *args: Value) -> Value:
        """An LLVM operation on float vectors of one type."""
        first = args[0]
        return self.call(f"llvm.{name}.v{first.lanes}f{bits(first.element)}", first.type, *args)

    def call(self, callee: str | Value, result: Type, *args: Value) -> Value:
        """Call a function by its name or its address."""
        signature = ir.FunctionType(result, [arg.type for arg in args])
        if isinstance(callee, Value):
            target = self.builder.inttoptr(callee.raw, signature.as_pointer())
        else:
            target = self.module.globals.get(callee) or ir.Function(self.module, signature, callee)
        return Value(self, self.builder.call(target, [arg.raw for arg in args]))

    def prefetch(self, address: Value, level: int = 1) -> None:
        """Into that level of the cache."""
        hints = (self.constant(hint, I32) for hint in (0, 4 - level, 1))
        self.call("llvm.prefetch.p0i8", VOID, address, *hints)

    def when(self, condition: Value) -> AbstractContextManager[Any]:
        return cast("AbstractContextManager[Any]", self.builder.if_then(condition.raw))

    @contextmanager
    def repeat(self) -> Iterator[Callable[[Value], None]]:
        """A loop that is left through the function it yields: `with repeat() as only_while`."""
        builder = self.builder
        head, done = builder.append_basic_block(), builder.append_basic_block()
        builder.branch(head)
        builder.position_at_end(head)

        def only_while(condition: Value) -> None:
            body = builder.append_basic_block()
            builder.cbranch(condition.raw, body, done)
            builder.position_at_end(body)

        yield only_while
        builder.branch(head)
        builder.position_at_end(done)

    @contextmanager
    def range(
        self, start: Value | int, stop: Value | int, step: Value | int = 1, *carried: list[Value]
    ) -> Iterator[Value]:
        """A counted loop, tested at its foot. Values assigned to the `carried` lists outlive it."""
        builder, counter, before = self.builder, [self.integer(start)], self.builder.block
        body, done = builder.append_basic_block(), builder.append_basic_block()
        builder.cbranch((counter[0] < stop).raw, body, done)
        places = [(values, i) for values in (counter, *carried) for i in range(len(values))]
        initial = [values[i].raw for values, i in places]

        def join(block: Any) -> list[Any]:
            builder.position_at_end(block)
            phis = [builder.phi(raw.type) for raw in initial]
            for (values, i), phi, raw in zip(places, phis, initial, strict=True):
                phi.add_incoming(raw, before)
                values[i] = Value(self, phi)
            return phis

        looping = join(body)
        yield counter[0]
        counter[0] += step
        builder.cbranch((counter[0] < stop).raw, body, done)
        foot, final = builder.block, [values[i].raw for values, i in places]
        for phis in (looping, join(done)):
            for phi, raw in zip(phis, final, strict=True):
                phi.add_incoming(raw, foot)

    def give(self, result: Value | None = None) -> None:
        if result is None:
            self.builder.ret_void()
        else:
            self.builder.ret(result.raw)
