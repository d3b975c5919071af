"""Triton as a compiler only: this needs no GPU, no PyTorch and no C compiler."""

import hashlib
import linecache
import re
import subprocess
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import triton
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.compiler import get_ptxas, ptx_get_version
from triton.compiler import ASTSource

from .. import Unavailable
from . import Hardware, elementary
from .source import Text

# Triton appends these to every kernel's parameters, for scratch memory that ours do not use.
HIDDEN_POINTERS = 2


class Binary(NamedTuple):
    ptx: str
    cubin: bytes
    shared_bytes: int
    spilled_bytes: int  # Of each thread's values, that found no register.


@cache
def function(body: str) -> Any:
    """Triton reads a function's source, so the generated text is registered as a file's."""
    name = f"<unisoftmax kernel {hashlib.sha256(body.encode()).hexdigest()[:16]}>"
    linecache.cache[name] = (len(body), None, body.splitlines(keepends=True), name)
    scope = dict(vars(elementary))
    exec(compile(body, name, "exec"), scope)
    return triton.jit(scope["kernel"])


def compiled(text: Text, aligned: bool, hardware: Hardware) -> Binary:
    hints = {
        (i,): [["tt.divisibility", parameter.multiple]]
        for i, parameter in enumerate(text.parameters)
        if parameter.multiple > 1 and (aligned or not parameter.type.startswith("*"))
    }
    signature = {parameter.name: parameter.type for parameter in text.parameters}
    assembler = _assembler(hardware)
    kernel = triton.compile(
        ASTSource(function(text.body), signature, {}, hints),
        target=GPUTarget("cuda", hardware.capability, 32),
        options={
            "num_warps": text.warps,
            "ptx_version": ptx_get_version(assembler.version),
            "enable_fp_fusion": False,  # It would round the same node differently in two places.
        },
    )
    ptx, cubin = kernel.asm["ptx"], kernel.asm["cubin"]
    _require_known_parameters(ptx, text)
    with TemporaryDirectory() as folder:
        source, binary = Path(folder, "kernel.ptx"), Path(folder, "kernel.cubin")
        if assembler == get_ptxas(hardware.capability):
            binary.write_bytes(cubin)
        else:  # Triton's own setting for this would hold for the whole process.
            source.write_text(ptx)
            target = _found(r"\.target (\w+)", ptx)
            _output(assembler.path, "--fmad=false", f"--gpu-name={target}", source, "-o", binary)
        usage = _output(triton.knobs.nvidia.cuobjdump.path, "-res-usage", binary)
        spilled_bytes = int(_found(r"STACK:(\d+)", usage))
        return Binary(ptx, binary.read_bytes(), kernel.metadata.shared, spilled_bytes)


def _assembler(hardware: Hardware) -> Any:
    """A driver loads nothing that a later major version of CUDA assembled. Triton brings two."""
    for tool in get_ptxas(hardware.capability), triton.knobs.nvidia.ptxas:
        if int(tool.version.partition(".")[0]) <= hardware.cuda_version:
            return tool
    raise Unavailable(
        f"Triton assembles with CUDA {tool.version}, and this driver is for {hardware.cuda_version}"
    )


def _require_known_parameters(ptx: str, text: Text) -> None:
    """They are no public interface, and a launch with too few would read what is not there."""
    header = ptx[ptx.index(".entry") :].partition("{")[0]
    if len(re.findall(r"\.param\b", header)) != len(text.parameters) + HIDDEN_POINTERS:
        raise Unavailable(
            f"Triton {triton.__version__} gives kernels parameters that we do not know"
        )


def _output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def _found(pattern: str, text: str) -> str:
    return str(re.findall(pattern, text)[0])
