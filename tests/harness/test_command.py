"""The command: exit statuses, the table, and the JSON and HTML reports."""

import json
import re
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest

from conformance import backends
from conformance.__main__ import main

MODULE = "tests.harness.softmaxes"


@pytest.fixture
def only_numpy(monkeypatch, tmp_path):
    """In the command's workers, every other array library is missing."""
    for module in "array_api_strict", "torch", "jax", "cupy", "dask", "tensorflow":
        (tmp_path / f"{module}.py").write_text(f"raise ImportError('there is no {module}')")
    monkeypatch.syspath_prepend(tmp_path)


@pytest.fixture(autouse=True)
def _restore_the_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def command(subject, *arguments, check="axes.*"):
    words = ["--subject", subject, "--level", "core", "--check", check, *map(str, arguments)]
    try:
        return main(words)
    except SystemExit as stop:
        return stop.code


def test_a_pass_exits_with_0_and_shows_the_table(capsys):
    assert command(f"{MODULE}:simple", "--backend", "numpy") == 0
    output = capsys.readouterr().out
    assert re.search(r"axes\.negative +ok \d+%", output)
    assert "3 passed, 0 failed" in output


def test_a_failure_exits_with_1_and_prints_a_snippet_that_runs():
    def python(*words):
        root = Path(__file__).parents[2]
        return subprocess.run([sys.executable, *words], cwd=root, capture_output=True, text=True)

    subject = f"{MODULE}:epsilon_in_the_denominator"
    done = python("-m", "conformance", "--backend=numpy", "--check=axes.pos*", "--subject", subject)
    assert done.returncode == 1
    snippet = re.search(r"^import numpy.*?^verify.*?$", done.stdout, re.DOTALL | re.MULTILINE)[0]
    assert len(snippet) < 300
    assert "times the bound" in python("-c", snippet).stderr


@pytest.mark.usefixtures("only_numpy")
@pytest.mark.parametrize(
    ("subject", "arguments", "message"),
    [
        ("scipy", ["--backend", "torch"], "the back end torch cannot run"),
        ("scipy", ["--backend", "abacus"], "invalid choice"),
        ("scipy", ["--level", "some"], "invalid choice"),
        ("scipy", ["--check", "nothing"], "no check of the core level matches"),
        ("scipy", ["--json", "no/such/folder/x.json"], "existing folder"),
        ("scipy", ["--tolerance", "0"], "finite, positive"),
        ("abacus", [], "no subject is called"),
        ("no_such_module:softmax", [], "No module named"),
        (f"{MODULE}:missing", [], "has no attribute"),
        (f"{MODULE}:FAULTS", [], "not a function"),
        ("torch", [], "cannot load torch"),
    ],
)
def test_wrong_usage_exits_with_2(subject, arguments, message, capsys):
    assert command(subject, *arguments) == 2
    assert message in capsys.readouterr().err


def test_it_exits_with_2_if_no_check_ran(capsys):
    assert command("scipy", "--backend", "numpy", check="agreement.*") == 2
    assert "No check ran" in capsys.readouterr().err


@pytest.mark.usefixtures("only_numpy")
def test_missing_back_ends_are_listed_with_the_reason(capsys, tmp_path):
    assert command(f"{MODULE}:simple", "--json", tmp_path / "report.json") == 0
    assert re.search(r"^cupy: not run: .*cupy", capsys.readouterr().out, re.MULTILINE)
    report = json.loads((tmp_path / "report.json").read_text())
    assert set(report["left_out"]) == set(backends.NAMES) - {"numpy"}
    assert {r["status"] for r in report["records"] if r["backend"] != "numpy"} == {"not run"}


@pytest.mark.usefixtures("only_numpy")
def test_a_subject_that_always_raises_fails():
    assert command(f"{MODULE}:shouts_markup") == 1


def test_json_is_strict_even_with_infinite_errors(tmp_path):
    path = tmp_path / "report.json"
    assert command(f"{MODULE}:hides_nan", "--backend=numpy", "--json", path, check="*.nan") == 1
    report = json.loads(path.read_text(), parse_constant=pytest.fail)
    (record,) = report["records"]
    assert (record["status"], record["worst"], report["exit_status"]) == ("failed", "inf", 1)
    assert "verify(" in record["snippet"]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags = []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))


def test_the_page_is_self_contained_and_escapes_the_subjects_words(tmp_path, capsys):
    path = tmp_path / "report.html"
    assert command(f"{MODULE}:shouts_markup", "--backend=numpy", "--html", path) == 1
    assert "[/bold] <script>" in capsys.readouterr().out
    tags = Page(path.read_text("utf-8")).tags
    assert not {"script", "link", "img"} & {tag for tag, _ in tags}
    links = {attributes["href"] for tag, attributes in tags if tag == "a"}
    assert len(links) == 3
    assert links == {f"#{attributes['id']}" for tag, attributes in tags if tag == "section"}


def test_the_plot_crosses_the_bound_where_the_fault_begins(tmp_path):
    path, subject = tmp_path / "report.html", f"{MODULE}:sixteen_bit_index"
    command(subject, "--backend=numpy", "--html", path, check="accuracy.long_rows")
    plot = ElementTree.fromstring(re.search("<svg.*?</svg>", path.read_text("utf-8"))[0])
    bound = float(re.search(r" ([\d.]+)H", plot.find("path[@class='bound']").get("d"))[1])
    above = {
        int(point.find("title").text.split()[-1]): float(point.get("cy")) < bound
        for point in plot.iter("circle")
    }
    assert above == {length: length > 65_536 for length in above}
    assert len(set(above.values())) == 2


def test_rows_and_columns_are_separate_series(tmp_path):
    command(
        "scipy", "--backend=numpy", "--html", path := tmp_path / "report.html", check="accuracy.*"
    )
    plot = ElementTree.fromstring(re.search("<svg.*?</svg>", path.read_text("utf-8"))[0])
    bound = float(re.search(r" ([\d.]+)H", plot.find("path[@class='bound']").get("d"))[1])
    highest = {
        g.get("class"): min(float(c.get("cy")) for c in g.iter("circle")) for g in plot.iter("g")
    }
    assert highest["columns"] < bound < highest["rows"]  # NumPy's sum is pairwise only along rows.


def test_the_smallest_tolerance_is_reported_and_passes(tmp_path, capsys):
    path, options = tmp_path / "report.json", {"check": "[ai][cn]*"}
    assert command("scipy", "--backend=numpy", "--json", path, **options) == 1
    needed = json.loads(path.read_text())["smallest_tolerance"]
    *_, heading, first, second, advice, _ = capsys.readouterr().out.splitlines()
    assert (heading, first.split()[0], second.split()[0]) == (
        "Failed:",
        "accuracy.columns",
        "invariance.sum",
    )
    assert advice.endswith(f"--tolerance {needed:g}")
    assert command("scipy", "--backend=numpy", "--tolerance", needed, **options) == 0
    assert f"with every bound times {needed:g}" in capsys.readouterr().out
    assert command("scipy", "--backend=numpy", "--tolerance", needed * 0.98, **options) == 1


def test_no_tolerance_excuses_a_wrong_special_value(capsys):
    assert command(f"{MODULE}:hides_nan", "--backend=numpy", "--tolerance=1e30", check="*.nan") == 1
    assert "No tolerance passes 1 of the checks" in capsys.readouterr().out
