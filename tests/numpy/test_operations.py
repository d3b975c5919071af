"""The table of operations: each one's kernel, and each one's derivative."""

import numpy as np
import pytest

from tests import operations
from unisoftmax._backends.numpy import NUMPY
from unisoftmax._call.checked import CheckedCall
from unisoftmax._graph import derivatives
from unisoftmax._graph.operations import OPERATIONS


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", operations.NAMES)
def test_fused_matches_portable_over_the_whole_range(name, dtype):
    operations.check_against_numpy(name, dtype, operations.fused)


@pytest.mark.parametrize("name", [name for name in OPERATIONS if OPERATIONS[name].slopes])
def test_the_derivative_matches_a_central_difference(name):
    function, step = operations.function_for(name), 2.0**-12
    grid = np.arange(0.5 if name in ("sqrt", "log", "log1p", "pow") else -2.75, 3, 0.5)
    operands = [values.ravel() for values in np.meshgrid(grid, grid + 0.125)]
    task = CheckedCall(NUMPY, function.definition, operands, -1).task
    found = derivatives.gradients(
        NUMPY.run, task, (0, 1), dict(enumerate(operands)), [np.ones_like(operands[0])], False
    )
    for k, (da, db) in enumerate(np.eye(2) * step):
        rise = function(operands[0] + da, operands[1] + db)
        rise -= function(operands[0] - da, operands[1] - db)
        np.testing.assert_allclose(found[k], rise / (2 * step), rtol=1e-5)


def test_an_operation_that_the_table_lacks_is_named():
    function = operations.function_of(
        operations.define(x=operations.Values(), gives=[operations.Full()])(
            lambda xp, along, x: xp.sin(x)
        )
    )
    with pytest.raises(AttributeError, match=r"formulas have no xp\.sin; they have add"):
        function([1.0])
