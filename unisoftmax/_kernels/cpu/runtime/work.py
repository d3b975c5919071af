"""A job, and what each thread of a team does with it: claim items until none is left.

A job's table holds its fields, a code for each argument, and then the kernel's own table.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from ... import Unavailable
from ..code import ADDRESS, I32, VOID, Code, Value
from ..target import Target
from . import pool

MAX_ARGUMENTS = 96

# One call's state. Counters have cache lines of their own.
_TABLE, _SCRATCH, OPERANDS = 0, 8, 16
_SEATS = OPERANDS + 8 * MAX_ARGUMENTS + 64
_CLAIMED, DONE, STATE_BYTES = _SEATS + 8, _SEATS + 128, _SEATS + 192


class Job(NamedTuple):
    kernel: int
    items: int
    grain: int  # The fewest items claimed at a time.
    stage_items: int  # An item waits for all those of earlier stages.
    threads: int  # That take part.
    team: int  # OpenMP's threads, of which the rest stay idle. Asked for fewer, it would end them.
    openmp: int  # The address of GOMP_parallel, to run on that team; 0 for our own pool.
    private_bytes: int
    shared_bytes: int
    releases_gil: bool


def table_of(job: Job, codes: Sequence[int], kernels_table: Sequence[int]) -> list[int]:
    if len(codes) > MAX_ARGUMENTS:
        raise Unavailable(f"a kernel takes at most {MAX_ARGUMENTS} operands")
    return [*job, *codes, *[0] * (MAX_ARGUMENTS - len(codes)), *kernels_table]


def read_job(table: Value) -> dict[str, Value]:
    return {name: table.code.load(table.offset(8 * i)) for i, name in enumerate(Job._fields)}


def argument_code(table: Value, place: Value) -> Value:
    return table.code.load(table.offset((place + len(Job._fields)) * 8))


def scratch_bytes(job: dict[str, Value]) -> Value:
    return job["private_bytes"] * job["threads"] + job["shared_bytes"] + 64


def begin(state: Value, table: Value, scratch: Value) -> None:
    """Fill in a call's state, but for its operands."""
    code = state.code
    code.store(state.offset(_TABLE), table)
    code.store(state.offset(_SCRATCH), (scratch + 63) & -64)
    for counter in (_SEATS, _CLAIMED, DONE):
        code.store(state.offset(counter), 0)


def run_alone(state: Value, table: Value, scratch: Value, target: Target) -> None:
    """All items on this thread, with none of a team's counters."""
    code, job, start = state.code, read_job(table), ((scratch + 63) & -64).as_address()
    everything = (code.integer(0), job["items"])
    with _float_mode(code, target):
        code.call(
            job["kernel"],
            VOID,
            _kernels_table(table),
            state.offset(OPERANDS),
            *everything,
            start,
            start,
        )


def _kernels_table(table: Value) -> Value:
    return table.offset(8 * (len(Job._fields) + MAX_ARGUMENTS))


def emit(module: Any, target: Target) -> Code:
    """The function `work`, of a call's state."""
    code = Code(module, "work", VOID, [ADDRESS])
    (state,) = code.parameters
    table = code.load(state.offset(_TABLE), ADDRESS)
    job, plan = read_job(table), _kernels_table(table)
    shared = code.load(state.offset(_SCRATCH), ADDRESS)
    seat = code.update("add", state.offset(_SEATS), 1)
    with code.when(seat >= job["threads"]):
        code.give()
    private = shared.offset(job["shared_bytes"] + seat * job["private_bytes"])
    with _float_mode(code, target), code.repeat() as only_while:
        # Large shares first: threads that work side by side fight over lines and huge pages.
        left = (job["items"] - code.observe(state.offset(_CLAIMED))).at_least(0)
        share = (job["stage_items"] < job["items"]).where(1, left // job["threads"])
        share = share.at_least(job["grain"])
        first = code.update("add", state.offset(_CLAIMED), share)
        only_while(first < job["items"])
        # Earlier items belong to threads that are already running, so this cannot deadlock.
        earlier = first - first % job["stage_items"]
        pool.wait(code, target, lambda: code.observe(state.offset(DONE)) >= earlier)
        last = (first + share).at_most(job["items"])
        code.call(job["kernel"], VOID, plan, state.offset(OPERANDS), first, last, private, shared)
        code.update("add", state.offset(DONE), last - first)
    code.give()
    return code


@contextmanager
def _float_mode(code: Code, target: Target) -> Iterator[None]:
    """Give every thread the same rounding, and flush subnormal results, which stall x86."""
    if not target.is_x86:
        yield
        return
    theirs, ours = code.stack(4), code.stack(4)
    code.store(ours, code.constant(0x9F80, I32))
    code.call("llvm.x86.sse.stmxcsr", VOID, theirs)
    code.call("llvm.x86.sse.ldmxcsr", VOID, ours)
    yield
    code.call("llvm.x86.sse.ldmxcsr", VOID, theirs)
