"""The tape and forward mode, through the tasks of `_graph/derivatives.py`."""

from collections.abc import Callable, Sequence

import tensorflow as tf

from ..._graph import derivatives
from ..._graph.derivatives import Places
from ..._graph.task import Task
from ..._types import Array
from .evaluator import EVALUATOR, FOLDING_EVALUATOR

_FORWARD_ORDER = 3  # Of the derivatives that forward mode can take in a graph.


def run(task: Task, operands: Sequence[Array]) -> Sequence[Array]:
    if not tf.executing_eagerly():  # A rule must hold this graph's tensors, not an outer one's.
        operands = [tf.identity(value) if tf.is_tensor(value) else value for value in operands]
    wanted = tuple(i for i in derivatives.float_inputs(task) if tf.is_tensor(operands[i]))
    results: Sequence[Array] = ()
    in_forward_mode = False

    def backward(*grads: Array) -> list[Array]:
        nonlocal in_forward_mode
        in_forward_mode = not results  # It asks at once, before the call has returned.
        saved = dict(enumerate([*operands, *(run(task, operands) if in_forward_mode else results)]))
        with tf.device(operands[0].device):
            # That of tf.gather is sparse.
            dense = [None if grad is None else tf.convert_to_tensor(grad) for grad in grads]
            found = derivatives.gradients(run, task, wanted, saved, dense)
        return [found.get(place) for place in wanted]

    def ruled(evaluate: Callable[[Task, Places, list[Array]], Sequence[Array]]) -> Sequence[Array]:
        def forward(*learned: Array) -> tuple[list[Array], Callable[..., list[Array]]]:
            own = dict(enumerate(operands)) | dict(zip(wanted, learned, strict=True))
            return list(evaluate(task, wanted, list(own.values()))), backward

        return list(tf.custom_gradient(forward)(*(operands[place] for place in wanted)))

    if not wanted:
        return EVALUATOR.run(task, *operands)
    results = ruled(_detached)
    if in_forward_mode and not tf.executing_eagerly():
        # In a graph it then discards the answer, and differentiates the steps inside the rule.
        results = ruled(_expanded)
    return results


def _detached(task: Task, wanted: Places, operands: list[Array]) -> Sequence[Array]:
    return EVALUATOR.run(task, *_stopped(wanted, operands))


def _expanded(task: Task, wanted: Places, operands: list[Array]) -> Sequence[Array]:
    """In TensorFlow's operations alone, yet with our derivatives; see `derivatives.taylor`."""
    steps = [
        derivatives.zero_step(EVALUATOR.xp, operands[place], tf.stop_gradient, _FORWARD_ORDER)
        for place in wanted
    ]
    expansion = derivatives.taylor(task, wanted, _FORWARD_ORDER)
    return FOLDING_EVALUATOR.run(expansion, *_stopped(wanted, operands), *steps)


def _stopped(wanted: Places, operands: list[Array]) -> list[Array]:
    return [tf.stop_gradient(value) if i in wanted else value for i, value in enumerate(operands)]
