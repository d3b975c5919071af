"""Triton as a compiler only: this needs no GPU, no PyTorch and no C compiler."""

import hashlib
import linecache
from functools import cache
from typing import Any

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from . import elementary
from .source import Text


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
    return triton.compile(
        ASTSource(function(text.body), signature, {}, hints),
        target=GPUTarget("cuda", capability, 32),
        # Fused multiply-adds would round the same node differently in two places.
        options={"num_warps": text.warps, "enable_fp_fusion": False},
    )
