"""The Python call, `verify` and the pytest helper."""

import sys

import numpy as np
import pytest

from conformance import Status, Unavailable, backends, checks, run, verify
from conformance.testing import parametrize_with_checks
from tests.harness import softmaxes


def test_every_check_has_its_own_name_and_a_one_line_reason():
    registered = checks._registry._CHECKS
    assert len({check.name for check in registered}) == len(registered)
    assert all(check.reason.endswith(".") and "\n" not in check.reason for check in registered)


def test_what_a_subject_lacks_is_not_offered():
    names = ["axes.positive", "axes.tuples", "log_softmax.bound", "mask.values"]
    records = {r.check: r for r in run(softmaxes.integer_axes_only, ["numpy"], checks=names)}
    assert [records[name].status for name in names] == [Status.PASSED, *[Status.NOT_OFFERED] * 3]
    assert "one axis at a time" in records["axes.tuples"].detail
    assert "softmax with mask" in records["mask.values"].detail


def test_scipy_fails_where_it_is_known_to():
    names = ["long_row", "long_column", "log_near_zero", "logsumexp_near_zero", "unsigned"]
    records = run("scipy", ["numpy"], checks=[f"pitfalls.{name}" for name in names])
    failed = {record.check.removeprefix("pitfalls.") for record in records if record.failed}
    assert failed == {"long_column", "log_near_zero", "unsigned"}


def test_a_failure_keeps_its_input_and_counts_every_case():
    (record,) = run(softmaxes.dropped_tail, ["numpy"], checks=["accuracy.short_rows"])
    assert record.call.arguments["x"].shape[-1] == 9
    assert 0 < record.failures < record.cases


def test_verify_judges_one_call():
    x = np.float32([[0, -30]])
    verify("softmax", x, axis=1, subject="scipy", layout="stepped")
    with pytest.raises(AssertionError, match=r"entry \(0, 0\) is 0.0"):
        verify("log_softmax", x, axis=1, subject="scipy")
    with pytest.raises(Unavailable, match="softmax with temperature"):
        verify("softmax", x, temperature=2.0, subject="scipy")


@pytest.mark.parametrize("layout", backends.load("numpy").layouts)
def test_a_layout_keeps_the_values_and_changes_the_memory(layout):
    x = np.broadcast_to(np.arange(20.0).reshape(4, 5), (3, 4, 5)).copy()
    laid = backends.load("numpy").from_numpy(x, layout)
    np.testing.assert_array_equal(laid, x)
    assert not np.shares_memory(laid, x)
    plain = laid.flags.carray and laid.dtype.isnative and laid.ctypes.data % 16 == 0
    assert plain == (layout == "contiguous")


def test_the_pytest_helper_passes_fails_skips_and_expects(tmp_path, capsys):
    (tmp_path / "test_theirs.py").write_text(
        """
from conformance.testing import parametrize_with_checks
from tests.harness.softmaxes import hides_nan

@parametrize_with_checks(
    hides_nan,
    checks=["axes.positive", "axes.negative", "special.nan", "special.plus_*", "mask.values"],
    expected_failures={"special.nan": "it hides NaN", "numpy-axes.neg*": "a stale entry"},
)
def test_softmax(check):
    check()
"""
    )
    assert pytest.main([str(tmp_path), "-ra", "-p", "no:cacheprovider"]) == 1
    output = capsys.readouterr().out
    assert "2 failed, 1 passed, 1 skipped, 1 xfailed" in output
    for words in "it hides NaN", "[XPASS(strict)] a stale entry", "To reproduce", "not offered":
        assert words in output


def test_the_pytest_helper_refuses_an_expected_failure_that_matches_nothing():
    with pytest.raises(ValueError, match="match no check"):
        parametrize_with_checks("scipy", expected_failures={"special.typo": "never runs"})


def test_a_subject_that_exits_the_process_fails():
    (record,) = run(lambda x, axis: sys.exit(0), ["numpy"], checks=["arrays.result"])
    assert "raised SystemExit" in record.detail


def test_the_check_of_huge_offsets_catches_a_wrapped_row(monkeypatch):
    """Its logic only, on a few NumPy rows."""

    def wraps(x, axis):
        return softmaxes.simple(x[np.arange(len(x)) % 16], axis)

    monkeypatch.setattr(checks.pitfalls, "HUGE_ROWS", 17)
    monkeypatch.setattr(backends.load("numpy"), "on_gpu", True)
    for subject, status in (softmaxes.simple, "passed"), (wraps, "failed"):
        (record,) = run(subject, ["numpy"], checks=["pitfalls.gpu_offsets"])
        assert record.status == status
