"""unisoftmax's two paths: what `explain` says of them, and the fused one's reproducible bits."""

from __future__ import annotations

from .. import subjects
from ..trials.record import NotOffered
from ..trials.trial import Trial
from ._inputs import FAMILY, calls_for, rows
from ._registry import check


@check("paths.explain", "explain gives a path and a reason, and portable() turns kernels off.")
def explain(trial: Trial) -> None:
    if trial.subject.explain is None:
        raise NotOffered("explain")
    portable = subjects.load(subjects.PORTABLE).scope
    for call in calls_for(FAMILY, rows()):
        ask = call.applier(trial.subject.explain, trial.subject.functions[call.function])
        with trial.case(), trial.column.prepared(call) as arguments:
            before = ask(arguments)
            with portable():
                inside = ask(arguments)
            trial.fused.add(before.fused)
            trial.require(before.reason and before.reason in str(before), "it prints no reason")
            trial.require(inside.fused is False, "it is fused inside portable()")
            trial.require(ask(arguments).fused is before.fused, "portable() outlasts its block")
