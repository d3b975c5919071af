"""The manual's snippets and the docstrings' examples run, and its links lead somewhere."""

import ast
import doctest
import re
import sys

import pytest

import unisoftmax
from tests.fresh import ROOT, run_python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SNIPPETS = {page.name: re.findall(r"```python\n(.*?)```", page.read_text(), re.S) for page in PAGES}


@pytest.mark.parametrize("page", [name for name, snippets in SNIPPETS.items() if snippets])
def test_a_pages_snippets_run_in_order(page, tmp_path):
    # A line `print(...)  # text` promises that text.
    program = "\n".join(SNIPPETS[page])
    printed = run_python(
        "import os, sys, conformance\n"
        "sys.modules['unisoftmax_conformance'] = conformance\n"
        f"os.chdir({str(tmp_path)!r})\n{program}\nprint('ended')",
        "-W",
        "default",
    )
    assert printed.endswith("ended")
    for promised in re.findall(r"^\s*print\(.*\)  # (.*)$", program, re.M):
        assert promised in printed


@pytest.mark.parametrize(
    "module",
    sorted({getattr(unisoftmax, n).__module__ for n in unisoftmax.__all__}),
)
def test_docstrings(module):
    failed, tried = doctest.testmod(sys.modules[module])
    assert (failed, tried > 0) == (0, True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_tour():
    assert "softmax on NumPy: fused" in run_python("from examples.tour import main; main()")


def test_the_fused_examples_are_those_that_are_tested():
    def bodies(source):
        functions = (node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef))
        return {node.name: list(map(ast.dump, node.body)) for node in functions}

    assert bodies("\n".join(SNIPPETS["fuse.md"])) == bodies(
        (ROOT / "examples/fused.py").read_text()
    )
