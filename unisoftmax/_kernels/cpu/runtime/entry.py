"""From a Python call to a kernel running on a team of threads.

The way in is a generated built-in function, which costs a tenth of a ctypes call.
"""

import ctypes
from array import array
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from ..code import ADDRESS, F64, I32, I64, VOID, Code, Value
from ..target import Target, host, immortal, load
from . import native, pool, work

# How each argument of a call becomes the 64 bits of an operand. Any higher code is the
# address of a Python function that gives an array's address.
INTEGER, FLOAT, BUFFER = range(3)


def argument_codes(kinds: Sequence[type], address_of: Callable[[Any], int] | None) -> list[int]:
    array_code = BUFFER if address_of is None else id(immortal(address_of))
    codes: dict[type, int] = {int: INTEGER, float: FLOAT, object: array_code}
    return [codes[kind] for kind in kinds]


def bind(job: work.Job, plan: Sequence[int], arguments: Sequence[int]) -> Callable[..., None]:
    """A function that runs the job on operands passed as `arguments` describes."""
    table = array("q", work.table_of(job, arguments, plan)).tobytes()
    function: Callable[..., None] = _new_builtin(ctypes.byref(handler()), table, None)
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
def handler() -> Any:
    address = load(lambda module: emit(module, host()), "entry", host())
    return immortal(_MethodDefinition(b"kernel", address, _METH_FASTCALL, None))


def emit(module: Any, target: Target) -> None:
    working = work.emit(module, target)
    worker = pool.emit_worker(module, target, working)
    code = Code(module, "entry", I64, [ADDRESS, ADDRESS, I64])
    bound, args, count = code.parameters
    state, view = code.stack(work.STATE_BYTES), code.stack(_PY_BUFFER_BYTES)
    table = native.python(code, "PyBytes_AsString", ADDRESS, bound)
    job = work.read_job(table)
    _read_operands(code, table, args, count, state.offset(work.OPERANDS), view)

    scratch = native.python(code, "PyMem_Malloc", I64, work.scratch_bytes(job))
    with code.when(scratch.equals(0)):
        code.give(native.python(code, "PyErr_NoMemory", I64))
    work.begin(state, table, scratch)

    with code.when(job["releases_gil"].equals(0)):
        work.run_alone(state, table, scratch, target)
    with code.when(job["releases_gil"].differs(0)):
        thread = native.python(code, "PyEval_SaveThread", I64)
        with code.when(job["openmp"].differs(0)):
            threads, flags = job["team"].to(I32), code.constant(0, I32)
            code.call(job["openmp"], VOID, working.address, state, threads, flags)
        with (
            code.when(job["openmp"].equals(0)),
            pool.helped(code, target, worker, state, job["threads"]),
        ):
            code.call("work", VOID, state)
        native.python(code, "PyEval_RestoreThread", VOID, thread)
    native.python(code, "PyMem_Free", VOID, scratch)
    native.python(code, "Py_IncRef", VOID, id(None))
    code.give(code.integer(id(None)))


def _read_operands(
    code: Code, table: Value, args: Value, count: Value, first: Value, view: Value
) -> None:
    with code.range(0, count) as i:
        operand = first.offset(i * 8)
        kind, arg = work.argument_code(table, i), code.load(args.offset(i * 8))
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
