"""The GPU command's own workings, on the CPU. Nothing here runs on a device."""

import json
import subprocess
import sys
import time

import pytest

from benchmarks import contenders
from benchmarks.cases import Case
from benchmarks.gpu import children, timings, verdicts
from benchmarks.suites import Table, gpu_tables

BODIES = {
    "passes": "pass",
    "fails": "assert 1 == 2",
    "skips": "import pytest; pytest.skip('no device')",
    "crashes": "import os; os.abort()",
    "hangs": "import time; time.sleep(600)",
}


@pytest.fixture
def verdict_of(tmp_path):
    def verdict(*kinds, seconds=120, **options):
        tests = [f"def test_{i}_{kind}(): {BODIES[kind]}" for i, kind in enumerate(kinds)]
        (tmp_path / "test_planted.py").write_text("\n".join(tests))
        job = verdicts.Job("planted", [str(tmp_path)], **options)
        (found,) = verdicts.run([job], time.monotonic() + seconds)
        verdicts.show([found])
        return json.loads(json.dumps(found))

    return verdict


def test_shares_run_each_test_once(verdict_of):
    found = verdict_of(*["passes"] * 4, "skips", shares=2)
    assert (found["verdict"], found["counts"]) == ("passed", {"passed": 4, "skipped": 1})


def test_a_failure_is_kept_with_its_reason(verdict_of):
    found = verdict_of("fails", "passes")
    assert found["verdict"] == "failed"
    assert ["assert 1 == 2" in detail for detail in found["failures"].values()] == [True]


def test_a_crash_is_a_failure_and_keeps_what_came_before(verdict_of):
    found = verdict_of("passes", "crashes", "passes")
    assert (found["verdict"], found["counts"]) == ("failed", {"passed": 1, "not reached": 2})


def test_the_deadline_ends_a_hang(verdict_of):
    found = verdict_of("passes", "hangs", seconds=10)
    assert (found["verdict"], len(found["not reached"])) == ("out of time", 1)


def test_what_did_not_run_has_not_passed(verdict_of):
    assert verdict_of("skips")["verdict"] == "not run"
    assert verdict_of("passes", under=["no-such-sanitizer"])["verdict"] == "not run"


def test_a_tools_own_status_fails_passing_tests(verdict_of):
    assert verdict_of("passes", under=["sh", "-c", '"$@"; exit 99', "tool"])["verdict"] == "failed"


def test_a_missing_peer_is_reported_and_the_rest_are_timed(monkeypatch):
    monkeypatch.setitem(sys.modules, "jax", None)
    names = ["ours NumPy", "JAX", "SciPy", "floor"]
    row = timings.measured(Table("softmax", "float32", [], []), Case((4, 10)), names, lambda: None)
    assert list(row["microseconds"]) == ["ours NumPy", "SciPy", "floor"]
    assert row["left out"]["JAX"].startswith("ModuleNotFoundError")
    assert None not in (row["ours / floor"], row["best peer / ours"])


def test_a_wrong_result_of_ours_is_a_failure(monkeypatch):
    monkeypatch.setitem(contenders.CONTENDERS, "ours NumPy", contenders.Contest.floor)
    table = Table("softmax", "float32", [], [])
    row = timings.measured(table, Case((4, 10)), ["ours NumPy"], lambda: None)
    assert (row["verdict"], "is wrong" in row["reason"]) == ("failed", True)


def test_cases_past_the_deadline_are_listed_as_not_run():
    rows = timings.run(["cupy"], time.monotonic())
    assert len(rows) == sum(len(table.cases) for table in gpu_tables())
    assert {(row["verdict"], row["reason"]) for row in rows} == {("not run", "out of time")}


def test_without_a_gpu_it_fails_and_says_why(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    command = [sys.executable, "-m", "benchmarks.gpu", "--output", tmp_path / "report.json"]
    assert subprocess.run(command, cwd=children.ROOT, capture_output=True).returncode == 1
    report = json.loads((tmp_path / "report.json").read_text())
    assert (list(report["not run"]), report["tests"]) == (["torch-cuda", "cupy"], [])
