"""The design's rules, read off the source."""

import ast
import re

import pytest

from tests.fresh import ROOT

PACKAGE = ROOT / "unisoftmax"
# A module may import from its own layer and from those below it.
LAYERS = [
    {"_types", "_switch", "_axes", "_shapes"},
    {"_formulas", "_task", "_masked_arrays"},
    {"_phases", "_gradients"},
    {"_graph"},
    {"_kernels"},
    {"_backends"},
    {"_operands"},
    {"_arguments", "_dispatch"},
    {"_api"},
    {"_explain"},
    {"__init__"},
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}


def imports(path):
    """Each import's first name: within the package if it is relative."""
    here = path.relative_to(PACKAGE).parts[:-1]
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from ((False, alias.name.split(".")[0]) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = [*here[: len(here) - node.level + 1]] if node.level else []
            for alias in node.names:
                yield (
                    bool(node.level),
                    [*base, *filter(None, (node.module or "").split(".")), alias.name][0],
                )


@pytest.mark.parametrize(
    "path", sorted(PACKAGE.rglob("*.py")), ids=lambda p: str(p.relative_to(PACKAGE))
)
def test_imports_run_one_way(path):
    layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
    found = list(imports(path))
    assert [name for inside, name in found if inside and LEVEL[name] > LEVEL[layer]] == []
    outside = {name for inside, name in found if not inside}
    assert "unisoftmax" not in outside
    if layer in ("_kernels", "_formulas"):
        assert not outside & {"numpy", "torch", "jax", "cupy", "dask", "tensorflow"}


def test_no_compiler_names_a_function():
    for path in (PACKAGE / "_kernels").rglob("*.py"):
        assert not re.search(r"(?<!uni)softmax|logsumexp|entropy", path.read_text()), path


def test_the_harness_uses_only_public_names():
    for path in (ROOT / "conformance").rglob("*.py"):
        assert not re.search(r"unisoftmax\._[a-z]|from unisoftmax import _", path.read_text()), path
