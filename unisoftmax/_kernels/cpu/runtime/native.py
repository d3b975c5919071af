"""Calls from generated code into CPython and the operating system."""

import ctypes
import mmap
import sys
from typing import Any

from ..code import I32, I64, VOID, Code, Type, Value
from ..target import Target

CORE_SET_BYTES = 128


def python(code: Code, name: str, result: Type, *args: Value | int) -> Value:
    """Call a function of CPython's C API."""
    return _call(code, getattr(ctypes.pythonapi, name), result, *args)


def allocate(code: Code, nbytes: Value) -> Value:
    """By the C library, since the thread may be none of Python's. 0 if it fails."""
    return _call(code, _c_library().malloc, I64, nbytes)


def free(code: Code, address: Value) -> None:
    _call(code, _c_library().free, VOID, address)


def advise_huge_pages(code: Code, start: Value, nbytes: Value) -> None:
    """Faulting in small pages costs more than a kernel. NumPy gives the same advice."""
    if hasattr(mmap, "MADV_HUGEPAGE"):
        advice = code.constant(mmap.MADV_HUGEPAGE, I32)
        _call(code, _c_library().madvise, I32, start & -mmap.PAGESIZE, nbytes, advice)


def give_way(code: Code) -> None:
    """Let another thread have this core, if one is waiting for it."""
    if sys.platform == "win32":
        _call(code, ctypes.windll.kernel32.SwitchToThread, I32)
    else:
        _call(code, _c_library().sched_yield, I32)


def current_core(code: Code) -> Value:
    """The calling thread's core, or -1 where the system does not say."""
    if sys.platform != "linux":
        return code.integer(-1)
    return _call(code, _c_library().sched_getcpu, I32).to(I64)


def keep_off(code: Code, thread: Value, core: Value, cores: Value) -> None:
    """Let a thread run wherever the calling one may, but on `core`. `cores` is CORE_SET_BYTES."""
    if sys.platform == "linux":
        libc, zero = _c_library(), code.constant(0, I32)
        is_known = _call(code, libc.sched_getaffinity, I32, zero, CORE_SET_BYTES, cores).equals(0)
        with code.when(is_known & (core >= 0)):
            word = cores.offset(core // 64 * 8)
            code.store(word, code.load(word) & ~(code.integer(1) << core % 64))
            _call(code, libc.pthread_setaffinity_np, I32, thread, CORE_SET_BYTES, cores)


def pause(code: Code, target: Target) -> None:
    """Idle for some tens of nanoseconds."""
    if target.is_x86:
        code.call("llvm.x86.sse2.pause", VOID)
    else:
        code.call("llvm.aarch64.isb", VOID, code.constant(15, I32))


def _c_library() -> Any:
    return ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)


def _call(code: Code, function: Any, result: Type, *args: Value | int) -> Value:
    address = ctypes.cast(function, ctypes.c_void_p).value or 0
    return code.call(code.integer(address), result, *map(code.integer, args))
