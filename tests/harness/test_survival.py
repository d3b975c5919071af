"""The command outlives its subject, and shows that subject's words as text."""

import json
import os
import signal
import subprocess
import sys

import pytest

from tests.fresh import ROOT

RIGHT = "import ctypes, os, sys, time\nfrom tests.harness.softmaxes import simple\n"


def started(tmp_path, source, *options, backends=("--backend=numpy",)):
    (tmp_path / "theirs.py").write_text(RIGHT + source)
    words = ["-m", "conformance", "--subject=theirs", *backends, "--level=core", "--check=axes.*"]
    words += ["--json=report.json", "--html=report.html", *options]
    environment = {**os.environ, "PYTHONPATH": str(ROOT), "PYTHONIOENCODING": "ascii"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    # A job that a shell starts in the background ignores SIGINT, and a child would inherit that.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return subprocess.Popen([sys.executable, *words], cwd=tmp_path, env=environment, **pipes)
    finally:
        signal.signal(signal.SIGINT, before)


def finished(*arguments, **options):
    with started(*arguments, **options) as process:
        return process.communicate(timeout=100)[0], process.returncode


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("sys.exit(0)", "SystemExit"),
        ("os._exit(0)", "exited with status 0"),
        ("ctypes.string_at(0)", "SIGSEGV"),
        ("raise OSError('\\x1b[2J')", r"OSError: \x1b[2J"),
    ],
)
def test_a_subject_that_ends_on_import_is_status_2(source, words, tmp_path):
    output, status = finished(tmp_path, source)
    assert (status, "cannot load theirs" in output, words in output) == (2, True, True)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("ctypes.string_at(0)", "SIGSEGV"),
        ("os._exit(0)", "status 0"),
        ("time.sleep(99)", "no answer in 5 s"),
    ],
)
def test_a_check_that_ends_the_process_fails_and_the_others_run(fault, words, tmp_path):
    source = f"def softmax(x, axis):\n    if 1 in x.shape: {fault}\n    return simple(x, axis)"
    output, status = finished(
        tmp_path, source, "--timeout=5" if "sleep" in fault else "--timeout=99"
    )
    records = json.loads((tmp_path / "report.json").read_text())["records"]
    assert [r["status"] for r in records if r["check"] != "axes.length_one"] == ["passed"] * 2
    assert (status, words in output, words in (tmp_path / "report.html").read_text()) == (
        1,
        True,
        True,
    )


def test_a_crash_in_the_very_first_call_fails_every_check(tmp_path):
    for module in "array_api_strict", "torch", "jax", "cupy", "dask", "tensorflow":
        (tmp_path / f"{module}.py").write_text("raise ImportError")
    output, status = finished(tmp_path, "def softmax(x, axis): os.abort()", backends=())
    assert (status, "0 passed, 3 failed" in output) == (1, True)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_no_worker_outlives_the_command(number, tmp_path):
    source = "def softmax(x, axis):\n    print(os.getpid(), flush=True)\n    time.sleep(99)"
    with started(tmp_path, source) as process:
        assert int(process.stdout.readline()) != process.pid
        process.send_signal(number)
        process.communicate(timeout=60)  # The pipe stays open for as long as the worker lives.
    assert process.returncode != 0


def test_a_subjects_words_stay_text(tmp_path):
    source = "def softmax(x, axis): raise ValueError('\\ud800 \\x1b[31m\\r\\xe9' + 'a' * 10**6)"
    output, status = finished(tmp_path, source)
    reports = [(tmp_path / name).read_text("utf-8") for name in ("report.json", "report.html")]
    assert (status, "\x1b" in output, r"\ud800 \x1b[31m\r" in output) == (1, False, True)
    assert all("ud800" in text and len(text) < 30_000 for text in (output, *reports))
