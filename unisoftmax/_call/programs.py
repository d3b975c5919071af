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
    """For any operands with this signature. `main` prepares the main step, if the back end does not."""
    main, (first, *others) = main or backend.runner, program.steps
    if not others and first.reads == tuple(range(len(operands))):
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
