"""Calls from generated code into CPython and the operating system."""

import ctypes
import sys
from typing import Any

from .code import I32, VOID, Code, Type, Value
from .target import Target


def python(code: Code, name: str, result: Type, *args: Value | int) -> Value:
    """Call a function of CPython's stable ABI."""
    return _call(code, getattr(ctypes.pythonapi, name), result, *args)


def give_way(code: Code) -> None:
    """Let another thread have this core, if one is waiting for it."""
    if sys.platform == "win32":
        _call(code, ctypes.windll.kernel32.SwitchToThread, I32)
    else:
        _call(code, ctypes.CDLL(None).sched_yield, I32)


def pause(code: Code, target: Target) -> None:
    """Idle for some tens of nanoseconds."""
    if target.is_x86:
        code.call("llvm.x86.sse2.pause", VOID)
    else:
        code.call("llvm.aarch64.isb", VOID, code.constant(15, I32))


def _call(code: Code, function: Any, result: Type, *args: Value | int) -> Value:
    address = ctypes.cast(function, ctypes.c_void_p).value or 0
    return code.call(code.integer(address), result, *map(code.integer, args))
