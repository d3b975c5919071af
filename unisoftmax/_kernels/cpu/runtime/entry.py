"""From a Python call to a kernel running on a team of threads.

The way in is a generated built-in function, which costs a tenth of a ctypes call.
"""

import ctypes
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

from ... import Unavailable
from ..code import ADDRESS, F64, I32, I64, VOID, Code, Value
from ..target import Target, host, immortal, load
from . import native, pool

# How each argument of a call becomes the 64 bits of an operand. Any higher code is the
# address of a Python function that gives an array's address.
INTEGER, FLOAT, BUFFER = range(3)
_MAX_ARGUMENTS = 32


class Job(NamedTuple):
    kernel: int
    items: int
    grain: int  # The fewest items claimed at a time.
    stage_items: int  # An item waits for all those of earlier stages.
    threads: int  # That take part.
    team: int  # OpenMP's threads, of which the rest stay idle. Asked for fewer, it would end them.
    openmp: int  # The address of GOMP_parallel, to run on that team; 0 for our own pool.
    private_bytes: int
    shared_bytes: int
    releases_gil: bool


def argument_codes(kinds: Sequence[type], address_of: Callable[[Any], int] | None) -> list[int]:
    if len(kinds) > _MAX_ARGUMENTS:
        raise Unavailable(f"a kernel takes at most {_MAX_ARGUMENTS} operands")
    array_code = BUFFER if address_of is None else id(immortal(address_of))
    codes: dict[type, int] = {int: INTEGER, float: FLOAT, object: array_code}
    return [codes[kind] for kind in kinds]


def bind(job: Job, plan: Sequence[int], arguments: Sequence[int]) -> Callable[..., None]:
    """A function that runs the job on operands passed as `arguments` describes."""
    padded = [*arguments, *[0] * (_MAX_ARGUMENTS - len(arguments))]
    table = array("q", [*job, *padded, *plan]).tobytes()
    function: Callable[..., None] = _new_builtin(ctypes.byref(method()), table, None)
    return function


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_METH_FASTCALL, _PYBUF_STRIDES, _PY_BUFFER_BYTES = 0x80, 0x18, 80
_new_builtin = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


@cache
def method() -> Any:
    address = load(lambda module: emit(module, host()), "entry", host())
    return immortal(_MethodDefinition(b"kernel", address, _METH_FASTCALL, None))


# One call's state, on the caller's stack. Counters have cache lines of their own.
_TABLE, _SCRATCH, _OPERANDS = 0, 8, 16
_SEATS = _OPERANDS + 8 * _MAX_ARGUMENTS + 64
_CLAIMED, _DONE, _STATE_BYTES = _SEATS + 8, _SEATS + 128, _SEATS + 192


def emit(module: Any, target: Target) -> None:
    work = _emit_work(module, target)
    worker = pool.emit_worker(module, target, work)
    code = Code(module, "entry", I64, [ADDRESS, ADDRESS, I64])
    bound, args, count = code.parameters
    state, view = code.stack(_STATE_BYTES), code.stack(_PY_BUFFER_BYTES)
    table = native.python(code, "PyBytes_AsString", ADDRESS, bound)
    job = _read_job(table)
    _read_operands(code, table, args, count, state.offset(_OPERANDS), view)

    size = job["private_bytes"] * job["threads"] + job["shared_bytes"] + 64
    scratch = native.python(code, "PyMem_Malloc", I64, size)
    with code.when(scratch.equals(0)):
        code.give(native.python(code, "PyErr_NoMemory", I64))
    code.store(state.offset(_TABLE), table)
    code.store(state.offset(_SCRATCH), (scratch + 63) & -64)
    for counter in (_SEATS, _CLAIMED, _DONE):
        code.store(state.offset(counter), 0)

    with code.when(job["releases_gil"].equals(0)):
        code.call("work", VOID, state)
    with code.when(job["releases_gil"].differs(0)):
        thread = native.python(code, "PyEval_SaveThread", I64)
        with code.when(job["openmp"].differs(0)):
            threads, flags = job["team"].to(I32), code.constant(0, I32)
            code.call(job["openmp"], VOID, work.address, state, threads, flags)
        with (
            code.when(job["openmp"].equals(0)),
            pool.helped(code, target, worker, state, job["threads"]),
        ):
            code.call("work", VOID, state)
        native.python(code, "PyEval_RestoreThread", VOID, thread)
    native.python(code, "PyMem_Free", VOID, scratch)
    native.python(code, "Py_IncRef", VOID, id(None))
    code.give(code.integer(id(None)))


def _read_job(table: Value) -> dict[str, Value]:
    return {name: table.code.load(table.offset(8 * i)) for i, name in enumerate(Job._fields)}


def _read_operands(
    code: Code, table: Value, args: Value, count: Value, first: Value, view: Value
) -> None:
    with code.range(0, count) as i:
        operand = first.offset(i * 8)
        kind, arg = (
            code.load(table.offset((i + len(Job._fields)) * 8)),
            code.load(args.offset(i * 8)),
        )
        with code.when(kind.equals(INTEGER)):
            code.store(operand, native.python(code, "PyLong_AsUnsignedLongLongMask", I64, arg))
        with code.when(kind.equals(FLOAT)):
            code.store(operand, native.python(code, "PyFloat_AsDouble", F64, arg))
        with code.when(kind.equals(BUFFER)):
            flags = code.constant(_PYBUF_STRIDES, I32)
            with code.when(native.python(code, "PyObject_GetBuffer", I32, arg, view, flags) < 0):
                code.give(code.integer(0))
            code.store(operand, code.load(view))
            native.python(code, "PyBuffer_Release", VOID, view)  # The caller keeps it alive.
        with code.when(kind > BUFFER):
            address = native.python(code, "PyObject_CallOneArg", I64, kind, arg)
            with code.when(address.equals(0)):
                code.give(address)
            code.store(operand, native.python(code, "PyLong_AsUnsignedLongLongMask", I64, address))
            native.python(code, "Py_DecRef", VOID, address)


def _emit_work(module: Any, target: Target) -> Code:
    """What every thread of the team runs: claim items until none is left."""
    code = Code(module, "work", VOID, [ADDRESS])
    (state,) = code.parameters
    table = code.load(state.offset(_TABLE), ADDRESS)
    job, plan = _read_job(table), table.offset(8 * (len(Job._fields) + _MAX_ARGUMENTS))
    shared = code.load(state.offset(_SCRATCH), ADDRESS)
    seat = code.update("add", state.offset(_SEATS), 1)
    with code.when(seat >= job["threads"]):
        code.give()
    private = shared.offset(job["shared_bytes"] + seat * job["private_bytes"])
    with _float_mode(code, target), code.repeat() as only_while:
        # Large shares first: threads that work side by side fight over lines and huge pages.
        left = (job["items"] - code.observe(state.offset(_CLAIMED))).at_least(0)
        share = (job["stage_items"] < job["items"]).where(1, left // job["threads"])
        share = share.at_least(job["grain"])
        first = code.update("add", state.offset(_CLAIMED), share)
        only_while(first < job["items"])
        # Earlier items belong to threads that are already running, so this cannot deadlock.
        earlier = first - first % job["stage_items"]
        pool.wait(code, target, lambda: code.observe(state.offset(_DONE)) >= earlier)
        last = (first + share).at_most(job["items"])
        code.call(job["kernel"], VOID, plan, state.offset(_OPERANDS), first, last, private, shared)
        code.update("add", state.offset(_DONE), last - first)
    code.give()
    return code


@contextmanager
def _float_mode(code: Code, target: Target) -> Iterator[None]:
    """Give every thread the same rounding, and flush subnormal results, which stall x86."""
    if not target.is_x86:
        yield
        return
    theirs, ours = code.stack(4), code.stack(4)
    code.store(ours, code.constant(0x9F80, I32))
    code.call("llvm.x86.sse.stmxcsr", VOID, theirs)
    code.call("llvm.x86.sse.ldmxcsr", VOID, ours)
    yield
    code.call("llvm.x86.sse.ldmxcsr", VOID, theirs)
