"""Triton as a compiler only: this needs no GPU, no PyTorch and no C compiler."""

import hashlib
import linecache
import re
from functools import cache
from typing import Any

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from .. import Unavailable
from . import elementary
from .source import Text

# Triton appends these to every kernel's parameters, for scratch memory that ours do not use.
HIDDEN_POINTERS = 2


@cache
def function(body: str) -> Any:
    """Triton reads a function's source, so the generated text is registered as a file's."""
    name = f"<unisoftmax kernel {hashlib.sha256(body.encode()).hexdigest()[:16]}>"
    linecache.cache[name] = (len(body), None, body.splitlines(keepends=True), name)
    scope = dict(vars(elementary))
    exec(compile(body, name, "exec"), scope)
    return triton.jit(scope["kernel"])


def compiled(text: Text, aligned: bool, capability: int) -> Any:
    hints = {
        (i,): [["tt.divisibility", parameter.multiple]]
        for i, parameter in enumerate(text.parameters)
        if parameter.multiple > 1 and (aligned or not parameter.type.startswith("*"))
    }
    signature = {parameter.name: parameter.type for parameter in text.parameters}
    kernel = triton.compile(
        ASTSource(function(text.body), signature, {}, hints),
        target=GPUTarget("cuda", capability, 32),
        # Fused multiply-adds would round the same node differently in two places.
        options={"num_warps": text.warps, "enable_fp_fusion": False},
    )
    _require_known_parameters(kernel.asm["ptx"], text)
    return kernel


def _require_known_parameters(ptx: str, text: Text) -> None:
    """They are no public interface, and a launch with too few would read what is not there."""
    header = ptx[ptx.index(".entry") :].partition("{")[0]
    if len(re.findall(r"\.param\b", header)) != len(text.parameters) + HIDDEN_POINTERS:
        raise Unavailable(
            f"Triton {triton.__version__} gives kernels parameters that we do not know"
        )
