"""Shrink a plan's tiles until its kernels fit the device.

Only the compiler knows what a kernel takes, and the answer changes with its version.
"""

from .. import Request, Unavailable, building
from . import Hardware, compiler
from .compiler import Binary
from .plan import GpuPlan
from .source import Text

_SHRINKS = (1, 2, 4, 8)
HARMLESS_SPILL_BYTES = 64  # A few values that stay in L1 cost less than a smaller tile would.


def fitted(request: Request, hardware: Hardware) -> GpuPlan:
    """The first plan that stays in registers, or else the one that spills least."""
    spills: dict[GpuPlan, int] = {}
    for shrink in _SHRINKS:
        plan = GpuPlan(request, hardware.l2_bytes, shrink)
        binaries = [binary(step.text, True, hardware) for step in plan.steps]
        if all(each.shared_bytes <= hardware.shared_bytes for each in binaries):
            spills[plan] = max(each.spilled_bytes for each in binaries)
            if spills[plan] <= HARMLESS_SPILL_BYTES:
                return plan
    if not spills:
        raise Unavailable("no kernel fits the shared memory of this GPU")
    return min(spills, key=spills.__getitem__)


def binary(text: Text, aligned: bool, hardware: Hardware) -> Binary:
    key = (text, aligned, hardware)
    return building.once(key, "compiling this kernel", lambda: compiler.compiled(*key))
