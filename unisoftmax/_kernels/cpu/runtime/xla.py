"""From a custom call of XLA's to a kernel running on XLA's own threads.

A compiled program names its job by a key that is made of the job's content, never by an address.
So a program from a cache finds its job again, and one from another process fails with a message.
"""

import ctypes
from collections.abc import Sequence
from functools import cache
from typing import Any

from ..code import ADDRESS, I32, I64, VOID, Code, Value
from ..target import Target, host, immortal, load
from . import native, pool, work

# Offsets in the structures of xla/ffi/api/c_api.h, which later versions only add to.
_API_VERSION = (0, 1)
_EXTENSION, _API, _CONTEXT, _ARGUMENTS, _RESULTS, _ATTRIBUTES = 8, 16, 24, 40, 80, 120  # CallFrame
_COUNT, _BUFFERS, _VALUES = 16, 32, 40  # Args, Rets and Attrs
_DATA, _SCALAR, _METADATA = 24, 8, 24  # Buffer, Scalar, Metadata_Extension
_MAJOR, _MINOR, _TRAITS = 24, 28, 32  # Metadata
_CREATE_ERROR, _DESTROY_ERROR, _SCHEDULE, _THREAD_COUNT = 48, 64, 136, 144  # Api
_NOT_FOUND, _RESOURCE_EXHAUSTED = 5, 8

# An argument's code is its size in bytes, or this for a 64-bit number that is passed by value.
NUMBER = -1
_HUGE_RESULT_BYTES = 2**22
_STACK_SCRATCH_BYTES = 4096  # In a loop of tiny calls, an allocation would cost as much as one.

# Jobs lie in a hash table with chains. A link is the next one's address, a key, and a job's table.
_NEXT, _KEY, _TABLE = 0, 8, 16
_BUCKETS = 4096
_buckets = immortal((ctypes.c_int64 * _BUCKETS)())

_USERS = work.STATE_BYTES  # After a call's state: how many threads may still read it.
_MESSAGES = {
    _NOT_FOUND: b"this program calls a kernel that unisoftmax has not built in this process; "
    b"lower the program here too, or make it with jax.export or inside unisoftmax.portable()",
    _RESOURCE_EXHAUSTED: b"unisoftmax could not allocate a kernel's scratch memory",
}
_message_buffers = {k: immortal(ctypes.create_string_buffer(text)) for k, text in _MESSAGES.items()}


def register(key: int, job: work.Job, plan: Sequence[int], codes: Sequence[int]) -> None:
    """For as long as the process lives, since nothing tells us when a program is dropped."""
    words = [_buckets[key % _BUCKETS], key, *work.table_of(job, codes, plan)]
    _buckets[key % _BUCKETS] = ctypes.addressof(immortal((ctypes.c_int64 * len(words))(*words)))


@cache
def handler() -> Any:
    return ctypes.CFUNCTYPE(None)(load(lambda module: emit(module, host()), "handler", host()))


def emit(module: Any, target: Target) -> None:
    work.emit(module, target)
    helper = _emit_helper(module)
    code = Code(module, "handler", I64, [ADDRESS])
    (frame,) = code.parameters
    _answer_questions(frame)
    table = _find_job(frame)
    job = work.read_job(table)
    with code.when(job["threads"].equals(1) & (work.scratch_bytes(job) <= _STACK_SCRATCH_BYTES)):
        state, scratch = code.stack(work.STATE_BYTES), code.stack(_STACK_SCRATCH_BYTES)
        _read_operands(frame, table, state.offset(work.OPERANDS))
        work.run_alone(state, table, scratch.as_integer(), target)
        code.give(code.integer(0))
    memory = native.allocate(code, work.scratch_bytes(job) + (_USERS + 8))
    with code.when(memory.equals(0)):
        _fail(frame, _RESOURCE_EXHAUSTED)
    state = memory.as_address()
    work.begin(state, table, memory + (_USERS + 8))
    _read_operands(frame, table, state.offset(work.OPERANDS))

    # A task cannot be taken back from XLA's pool. So the call waits only until the work is done,
    # and a helper that starts later finds nothing to claim. The last to leave frees the state.
    code.store(state.offset(_USERS), 1)
    with code.when(job["threads"] > 1), code.range(1, job["threads"].at_most(_threads(frame))):
        code.update("add", state.offset(_USERS), 1)
        with code.when(~_succeeds(frame, _SCHEDULE, helper.address, state)):
            code.update("sub", state.offset(_USERS), 1)
    code.call("work", VOID, state)
    pool.wait(code, target, lambda: code.observe(state.offset(work.DONE)) >= job["items"])
    _leave(state)
    code.give(code.integer(0))


def _emit_helper(module: Any) -> Code:
    code = Code(module, "helper", VOID, [ADDRESS])
    (state,) = code.parameters
    code.call("work", VOID, state)
    _leave(state)
    code.give()
    return code


def _leave(state: Value) -> None:
    with state.code.when(state.code.update("sub", state.offset(_USERS), 1).equals(1)):
        native.free(state.code, state)


def _answer_questions(frame: Value) -> None:
    """On registration, XLA asks which version of its interface the handler speaks."""
    code = frame.code
    with code.when(code.load(frame.offset(_EXTENSION)).differs(0)):
        metadata = _follow(frame, _EXTENSION, _METADATA)
        for offset, value in zip((_MAJOR, _MINOR, _TRAITS), (*_API_VERSION, 0), strict=True):
            code.store(metadata.offset(offset), code.constant(value, I32))
        code.give(code.integer(0))


def _find_job(frame: Value) -> Value:
    code = frame.code
    key, cursor = code.load(_follow(frame, _ATTRIBUTES + _VALUES, 0, _SCALAR)), code.stack(8)
    buckets = code.integer(ctypes.addressof(_buckets)).as_address()
    code.store(cursor, code.observe(buckets.offset(key % _BUCKETS * 8)))
    with code.repeat() as only_while:
        with code.when(code.load(cursor).equals(0)):
            _fail(frame, _NOT_FOUND)
        link = code.load(cursor, ADDRESS)
        only_while(code.load(link.offset(_KEY)).differs(key))
        code.store(cursor, code.load(link.offset(_NEXT)))
    return code.load(cursor, ADDRESS).offset(_TABLE)


def _read_operands(frame: Value, table: Value, operands: Value) -> None:
    code, first = frame.code, frame.code.integer(0)
    for listed in (_ARGUMENTS, _RESULTS):
        count = code.load(frame.offset(listed + _COUNT))
        with code.range(0, count) as i:
            buffer = _follow(_follow(frame, listed + _BUFFERS).offset(i * 8), 0)
            data, nbytes = code.load(buffer.offset(_DATA)), work.argument_code(table, first + i)
            code.store(operand := operands.offset((first + i) * 8), data)
            with code.when(nbytes.equals(NUMBER)):
                code.store(operand, code.load(data.as_address()))
            with code.when((nbytes >= _HUGE_RESULT_BYTES) & (listed == _RESULTS)):
                native.advise_huge_pages(code, data, nbytes)
        first = count


def _threads(frame: Value) -> Value:
    """How many XLA has for work inside an operation; 1 if it has no pool."""
    code = frame.code
    code.store(count := code.stack(8), 1)
    _succeeds(frame, _THREAD_COUNT, count)
    return code.load(count)


def _succeeds(frame: Value, function: int, *fields: Value) -> Value:
    """Call a function of the execution context."""
    error = _call(frame, function, _follow(frame, _CONTEXT), *fields)
    with frame.code.when(error.differs(0)):
        _call(frame, _DESTROY_ERROR, error)
    return error.equals(0)


def _fail(frame: Value, status: int) -> None:
    code, message = frame.code, ctypes.addressof(_message_buffers[status])
    code.give(_call(frame, _CREATE_ERROR, code.integer(message), code.integer(status)))


def _call(frame: Value, function: int, *fields: Value) -> Value:
    """Each function takes one structure: its size, no extension, and then its fields."""
    code, nbytes = frame.code, 8 * (2 + len(fields))
    arguments = code.stack(nbytes)
    for i, field in enumerate((code.integer(nbytes), code.integer(0), *fields)):
        code.store(arguments.offset(8 * i), field)
    return code.call(code.load(_follow(frame, _API).offset(function)), I64, arguments)


def _follow(pointer: Value, *offsets: int) -> Value:
    for offset in offsets:
        pointer = pointer.code.load(pointer.offset(offset), ADDRESS)
    return pointer
