"""Run a program's steps on a back end."""

from collections.abc import Callable, Sequence
from functools import partial

from .._backends.base import Backend, Runner
from .._graph.program import Program
from .._graph.task import Task
from .._types import Array

Prepare = Callable[[Task, Sequence[Array]], Runner]


def runner(
    backend: Backend, program: Program, operands: Sequence[Array], main: Prepare | None = None
) -> Callable[..., Sequence[Array]]:
    """For any operands with this signature. `main` prepares a main step that writes to `out`."""
    run = _steps_runner(backend, program, operands, main or backend.runner)
    if (
        main
        or not backend.gives_scalars
        or all(port.axes for step in program.steps for port in step.task.outputs)
    ):
        return run
    return lambda *operands: [result if result.ndim else result[()] for result in run(*operands)]


def _steps_runner(
    backend: Backend, program: Program, operands: Sequence[Array], main: Prepare
) -> Callable[..., Sequence[Array]]:
    first, *others = program.steps
    every, results = tuple(range(len(operands))), range(len(first.task.outputs))
    if (
        not others
        and first.reads == every
        and program.results == tuple(len(every) + k for k in results)
    ):
        return main(first.task, operands).run
    known: dict[int, Runner] = {}

    def run_step(k: int, operands: list[Array]) -> Sequence[Array]:
        if k not in known:  # Only now are there arrays to prepare it for.
            prepare = main if k == program.main else backend.runner
            known[k] = prepare(program.steps[k].task, operands)
        results: Sequence[Array] = known[k].run(*operands)
        return results

    return partial(program.run, run_step)


def path(backend: Backend, program: Program, operands: Sequence[Array], main: Prepare) -> Runner:
    """What `main` gives for the main step. The small steps before it are run."""
    step = program.steps[program.main]
    before = program._replace(steps=program.steps[: program.main], results=step.reads)
    found = before.run(lambda k, reads: backend.run(program.steps[k].task, reads), *operands)
    return main(step.task, found)
