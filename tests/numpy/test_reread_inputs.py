"""A compiler may compute a formula's input again for each pass, and round it differently.

Here every reduction, and the last pass, reads its own copy of each operand, a rounding off the
others. No result may then move by more than such a rounding moves the true one.
"""

import numpy as np
import pytest

import unisoftmax as us
from conformance import oracle
from conformance.checks._inputs import FAMILY, call_for, rows
from unisoftmax._backends.numpy import NUMPY
from unisoftmax._backends.portable import Evaluator
from unisoftmax._call.checked import CheckedCall
from unisoftmax._graph.nodes import REDUCTIONS, graph_of, input_node, rewritten
from unisoftmax._graph.recorder import lowered


def with_a_copy_for_each_pass(task, operands, rng):
    graph, known = lowered(task.graph, frozenset()), {}
    inputs, ports, operands = list(graph.inputs), list(task.inputs), list(operands)

    def reading_a_copy(roots):
        copies = {}
        for node in graph.nodes:
            if node.op == "input" and node.varies and node.dtype == graph.work:
                value, copies[node] = (
                    operands[node.value],
                    input_node(len(inputs), inputs[node.value]),
                )
                nudged = np.nextafter(value, rng.choice([-np.inf, np.inf], value.shape), dtype="f")
                operands.append(
                    np.where((rng.random(value.shape) < 0.3) | (value == 0), value, nudged)
                )
                inputs.append(inputs[node.value])
                ports.append(ports[node.value])
        return rewritten(roots, known=known | copies)

    for node in graph.nodes:
        if node.op in REDUCTIONS:
            (known[node],) = reading_a_copy([node])
    outputs = reading_a_copy(graph.outputs)
    jittered = graph_of(dict(enumerate(inputs)), outputs, graph.work)
    return Evaluator(np).run(task._replace(formula=jittered, inputs=tuple(ports)), *operands)[0]


def logits():
    """Ties, saturated rows, and top probabilities right at each threshold of the formulas."""
    tops = np.repeat([0.6, 0.75, np.exp(-0.25), np.exp(-0.5), 1 / (1 + np.exp(-0.5))], 40)
    at_thresholds = np.full((len(tops), 37), -60.0)
    at_thresholds[:, :2] = np.log([tops, 1 - tops]).T + 1
    patterns = rows(patterns=["ordinary", "flat", "ties", "saturated", "two levels", "sawtooth"])
    return np.concatenate([at_thresholds, np.tile(patterns, (20, 1))]).astype("float32")


@pytest.mark.parametrize("soft", [False, True])
@pytest.mark.parametrize("name", FAMILY)
def test_no_result_jumps(name, soft):
    call, definition = call_for(name, logits(), soft=soft), getattr(us, name).definition.chosen({})
    given = [call.arguments.get(key, role.default) for key, role in definition.roles.items()]
    checked = CheckedCall(NUMPY, definition, given, -1)
    found = with_a_copy_for_each_pass(checked.task, checked.operands, np.random.default_rng(0))
    expected = call.applier(getattr(oracle, name))(call.arguments).value
    size = np.maximum(
        1, abs(expected).max(-1, keepdims=True) if expected.ndim > 1 else abs(expected)
    )
    assert (abs(found - expected) / size).max() < 64 * np.finfo("float32").eps
