"""The processor that kernels are built for, and the way from LLVM IR to running code."""

import ctypes
import itertools
import os
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import llvmlite.binding as llvm
from llvmlite import ir

from ... import _loading
from .. import Unavailable


class Target(NamedTuple):
    triple: str
    cpu: str
    features: str
    vector_bits: int
    has_half: bool  # Instructions that convert float16.
    has_fma: bool

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")


_X86 = (
    llvm.get_process_triple()
    if "x86_64" in llvm.get_process_triple()
    else "x86_64-unknown-linux-gnu"
)
BUILDS = {
    "sse2": Target(_X86, "x86-64", "", 128, False, False),
    "avx2": Target(_X86, "haswell", "", 256, True, True),
    "avx512": Target(_X86, "skylake-avx512", "", 512, True, True),
    "neon": Target("aarch64-unknown-linux-gnu", "generic", "+neon,-sve", 128, True, True),
}

# Of each x86 build, the instructions that its processor's name stands for and kernels may use.
_NEEDS = {
    "sse2": ["sse2"],
    "avx2": ["avx2", "fma", "f16c", "bmi2"],
    "avx512": ["avx512bw", "avx512dq", "avx512vl"],
}

_serial_numbers = itertools.count()


def runnable_builds() -> list[str]:
    """Of the x86 builds, narrowest first."""
    features = llvm.get_host_cpu_features()
    return [name for name, needs in _NEEDS.items() if all(map(features.get, needs))]


@cache
def host() -> Target:
    """This processor, or the narrower build that UNISOFTMAX_CPU names."""
    triple = llvm.get_process_triple()
    if triple.startswith(("aarch64", "arm64")):
        # A processor's name may imply SVE that the system has masked, and its list of features
        # may hold sve2 without sve. The kernels need only NEON.
        return BUILDS["neon"]._replace(triple=triple)
    if not triple.startswith("x86_64"):
        raise Unavailable(f"there are no kernels for {triple}")
    if name := os.environ.get("UNISOFTMAX_CPU"):
        if name not in (runnable := runnable_builds()):
            raise ValueError(f"UNISOFTMAX_CPU is {name!r}; this processor runs {runnable}")
        return BUILDS[name]
    features = llvm.get_host_cpu_features()
    vector_bits = 512 if features.get("avx512bw") else 256 if features.get("avx2") else 128
    has = bool(features.get("f16c")), bool(features.get("fma"))
    return Target(triple, llvm.get_host_cpu_name(), features.flatten(), vector_bits, *has)


def start() -> None:
    """Raise unless code can be compiled and run here."""
    llvm.check_jit_execution()  # Where executable memory is forbidden, a kernel would crash.
    _engine(host())


def assembly(emit: Callable[[Any], None], target: Target) -> str:
    with _loading.lock:
        return str(_machine(target).emit_assembly(_parsed(emit, target)))


def load(emit: Callable[[Any], None], name: str, target: Target) -> int:
    """Compile the module that `emit` fills, and give the address of one of its functions."""
    with _loading.lock:
        engine, module = _engine(target), _parsed(emit, target)
        function = module.get_function(name)
        function.name = name = f"{name}{next(_serial_numbers)}"
        engine.add_module(module)
        engine.finalize_object()
        address = int(engine.get_function_address(name))
        engine.remove_module(module)  # The machine code stays.
        module.close()
        return address


def immortal(value: Any) -> Any:
    """Native threads may outlive the interpreter's clean-up, so what they use is never freed."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
    return value


def _parsed(emit: Callable[[Any], None], target: Target) -> Any:
    # Emitters write SSA with their loops already shaped, so no optimiser runs before the back end.
    module = ir.Module()
    module.triple = target.triple
    emit(module)
    parsed = llvm.parse_assembly(str(module))
    parsed.verify()
    return parsed


def _machine(target: Target) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    family = llvm.Target.from_triple(target.triple)
    return family.create_target_machine(target.cpu, target.features, opt=2, jit=True)


@cache
def _engine(target: Target) -> Any:
    return immortal(llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine(target)))
