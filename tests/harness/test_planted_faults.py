"""The core level passes a simple softmax, and catches each fault planted in it."""

import pytest

from conformance import run
from tests.harness.softmaxes import FAULTS, simple


def test_a_simple_softmax_in_wider_precision_passes_core():
    records = run(simple, ["numpy"], "core")
    assert {record.check for record in records if record.status != "passed"} == {
        "agreement.softmax",  # It needs a second back end.
        "ordinary.options",  # It has none.
    }


def test_it_passes_where_long_double_is_only_a_double(monkeypatch):
    monkeypatch.setattr("numpy.longdouble", float)
    assert not [record.detail for record in run(simple, ["numpy"], "core") if record.failed]


@pytest.mark.parametrize("faulty", FAULTS, ids=lambda softmax: softmax.__name__)
def test_core_catches_the_fault_and_its_snippet_reproduces_it(faulty):
    (record,) = run(faulty, ["numpy"], "core", checks=[FAULTS[faulty]])
    assert record.failed
    assert "raised" not in record.detail or faulty.__name__ == "needs_a_writable_input"
    with pytest.raises(AssertionError):
        exec(record.snippet, {})
    exec(record.snippet.replace(faulty.__name__, "simple"), {})
