"""A pytest plugin that puts us in the place of SciPy's and scikit-learn's own functions.

Their own tests then run on ours; see the `swapped` session. The adapters only rename arguments and
apply SciPy's promotion, and never fall back to the original.
"""

from collections import Counter

import numpy as np
import pytest
import scipy.special
import sklearn.mixture._base
import sklearn.naive_bayes

import unisoftmax as us

calls = Counter()
COMPLEX = ("complex", "gh21610", "gh21709", "gh22601", "1j")  # We take no complex input.


def softmax(x, axis=None):
    calls["softmax"] += 1
    return us.softmax(x, axis)


def log_softmax(x, axis=None):
    calls["log_softmax"] += 1
    return us.log_softmax(x, axis)


def logsumexp(a, axis=None, b=None, keepdims=False, return_sign=False, xp=None):
    calls["logsumexp"] += 1
    if b is not None:  # In SciPy the weights may enlarge `a`, and widen its type.
        a, b = np.broadcast_arrays(a, b)
        a = a.astype(np.result_type(a, b))
    return us.logsumexp(a, axis, weights=b, keepdims=keepdims, return_sign=return_sign)


for adapter in softmax, log_softmax, logsumexp:
    original = getattr(scipy.special, adapter.__name__)
    table = scipy._lib._array_api.xp_capabilities_table  # Their tests look each function up here.
    table[adapter] = table[original]
    setattr(scipy.special, adapter.__name__, adapter)
sklearn.mixture._base._logsumexp = sklearn.naive_bayes._logsumexp = logsumexp


def pytest_collection_modifyitems(config, items):
    left_out = [item for item in items if any(word in item.name for word in COMPLEX)]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]


def pytest_sessionfinish(session):
    if not calls:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_terminal_summary(terminalreporter):
    terminalreporter.line(f"calls of unisoftmax: {dict(calls)}")
