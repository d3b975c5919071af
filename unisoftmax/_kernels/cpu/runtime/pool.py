"""Worker threads that live in native code, so that handing them a job takes under a microsecond.

Each has a mailbox. The caller posts a job, works on it too, then takes back every post not yet
opened and waits for the rest. So it never waits for a thread to wake, and no worker touches a job
after the call returns. One caller has the pool at a time; others work alone.
"""

import ctypes
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ..code import ADDRESS, I32, I64, VOID, Code, Value
from ..target import Target, immortal
from . import native

MAX_THREADS = 256

_IDLE, _POSTED, _BUSY, _ASLEEP = range(4)
_JOB, _ALARM, _THREAD, _AVOIDED = (
    8,
    16,
    24,
    32,
)  # Offsets in a mailbox, which starts with its state.
_MAILBOX_BYTES = 128  # Apart, so that workers share no cache line. Number 0 says who has the pool.
_PAUSES_AWAKE = 4096  # About 100 microseconds. A worker that yielded would lose its turn to BLAS's.
_PAUSES_A_TURN = 32

_mailboxes = immortal((ctypes.c_int64 * (MAX_THREADS * _MAILBOX_BYTES // 8))())
if hasattr(os, "register_at_fork"):
    # A child has none of the threads, and starts its own.
    os.register_at_fork(
        after_in_child=lambda: ctypes.memset(_mailboxes, 0, ctypes.sizeof(_mailboxes))
    )


def emit_worker(module: Any, target: Target, work: Code) -> Code:
    code = Code(module, "worker", VOID, [ADDRESS])
    (mailbox,) = code.parameters
    with code.repeat():
        with _spinning(
            code, target, lambda n: code.observe(mailbox).differs(_POSTED) & (n < _PAUSES_AWAKE)
        ):
            pass
        with code.when(code.replace(mailbox, _IDLE, _ASLEEP).equals(_IDLE)):
            _arm(code, mailbox)
        with code.when(code.replace(mailbox, _POSTED, _BUSY).equals(_POSTED)):
            code.call(work.function.name, VOID, code.load(mailbox.offset(_JOB), ADDRESS))
            code.update("xchg", mailbox, _IDLE)
    code.give()
    return code


@contextmanager
def helped(code: Code, target: Target, worker: Code, job: Value, threads: Value) -> Iterator[None]:
    """Up to `threads - 1` workers take part in the job while the body runs."""
    pool = code.integer(ctypes.addressof(_mailboxes)).as_address()
    has_pool = code.replace(pool, 0, 1).equals(0)
    team = has_pool.where(threads, 1)
    core, cores = native.current_core(code), code.stack(native.CORE_SET_BYTES)
    with code.range(1, team) as number:
        mailbox = pool.offset(number * _MAILBOX_BYTES)
        with code.when(code.load(mailbox.offset(_ALARM)).equals(0)):
            _start(code, worker, mailbox)
        # In a virtual machine Linux often wakes a thread on its waker's core, and leaves it there.
        thread = code.load(mailbox.offset(_THREAD))
        with code.when(thread.differs(0) & code.load(mailbox.offset(_AVOIDED)).differs(core)):
            native.keep_off(code, thread, core, cores)
            code.store(mailbox.offset(_AVOIDED), core)
        code.store(mailbox.offset(_JOB), job)
        with code.when(code.update("xchg", mailbox, _POSTED).equals(_ASLEEP)):
            native.python(code, "PyThread_release_lock", VOID, code.load(mailbox.offset(_ALARM)))
    yield
    with code.range(1, team) as number:
        mailbox = pool.offset(number * _MAILBOX_BYTES)
        with code.when(code.replace(mailbox, _POSTED, _IDLE).equals(_BUSY)):
            wait(code, target, lambda: code.observe(mailbox).differs(_BUSY))
    with code.when(has_pool):
        code.update("xchg", pool, 0)


def wait(code: Code, target: Target, ready: Callable[[], Value]) -> None:
    """Wait for another thread's work, giving way in case that thread needs this core."""
    with (
        _spinning(code, target, lambda _: ~ready()) as pauses,
        code.when((pauses % _PAUSES_A_TURN).equals(0)),
    ):
        native.give_way(code)


@contextmanager
def _spinning(code: Code, target: Target, goes_on: Callable[[Value], Value]) -> Iterator[Value]:
    counter = code.stack(8)
    code.store(counter, 1)
    with code.repeat() as only_while:
        pauses = code.load(counter)
        only_while(goes_on(pauses))
        native.pause(code, target)
        yield pauses
        code.store(counter, pauses + 1)


def _start(code: Code, worker: Code, mailbox: Value) -> None:
    # If either call fails, posts to this mailbox are simply taken back.
    alarm = native.python(code, "PyThread_allocate_lock", I64)
    with code.when(alarm.differs(0)):
        code.store(mailbox.offset(_ALARM), alarm)
        _arm(code, mailbox)
        thread = native.python(code, "PyThread_start_new_thread", I64, worker.address, mailbox)
        code.store(mailbox.offset(_THREAD), thread.equals(-1).where(0, thread))
        code.store(mailbox.offset(_AVOIDED), -1)


def _arm(code: Code, mailbox: Value) -> None:
    """Take the mailbox's lock. Once it is held, this sleeps until a caller releases it."""
    alarm = code.load(mailbox.offset(_ALARM))
    native.python(code, "PyThread_acquire_lock", I32, alarm, code.constant(1, I32))
