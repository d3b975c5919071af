"""The design's rules, read off the source."""

import ast
import graphlib
import re
from collections import Counter

import pytest

import unisoftmax
from tests.fresh import ROOT

PACKAGE = ROOT / "unisoftmax"
MODULES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted(PACKAGE.rglob("*.py"))
}
BASE = {"_types", "_shapes", "_switch", "_loading"}
# What each part may import, beside itself.
MAY_IMPORT = {
    **dict.fromkeys(BASE, frozenset()),
    "_graph": BASE,
    "_functions": {*BASE, "_graph"},
    "_kernels": {*BASE, "_graph"},
    "_backends": {*BASE, "_graph", "_kernels"},
    "_tracing": {*BASE, "_graph", "_backends"},
    "_call": {*BASE, "_graph", "_kernels", "_backends", "_functions", "_tracing"},
    "_api": {"_call", "_functions"},
    "__init__": {"_api", "_call", "_loading", "_switch"},
}
FRAMEWORKS = {"numpy", "torch", "jax", "cupy", "dask", "tensorflow"}
DEFINITIONS = [
    function.definition.chosen({})
    for function in map(unisoftmax.__dict__.get, unisoftmax.__all__)
    if hasattr(function, "definition")
]


def nodes(module):
    return list(ast.walk(ast.parse(MODULES[module].read_text())))


def imports(module):
    """The package's modules that it imports, and the other packages."""
    here, inside, outside = MODULES[module].relative_to(PACKAGE).parts[:-1], set(), set()
    for node in nodes(module):
        if isinstance(node, ast.Import):
            outside |= {alias.name.split(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and not node.level:
            outside.add(node.module.split(".")[0])
        elif isinstance(node, ast.ImportFrom):
            base = [*here[: len(here) - node.level + 1], *filter(None, [node.module])]
            names = [".".join([*base, alias.name]) for alias in node.names]
            inside |= {name if name in MODULES else ".".join(base) for name in names}
    return inside, outside


@pytest.mark.parametrize("module", MODULES)
def test_imports_run_one_way(module):
    part, (inside, outside) = module.split(".")[0], imports(module)
    assert {name.split(".")[0] for name in inside} <= {part, *MAY_IMPORT[part]}
    assert "unisoftmax" not in outside
    if part in ("_graph", "_functions", "_kernels"):
        assert not outside & FRAMEWORKS


def test_no_imports_run_in_a_circle():
    sorter = graphlib.TopologicalSorter({module: imports(module)[0] for module in MODULES})
    assert set(sorter.static_order()) == set(MODULES)


@pytest.mark.parametrize(
    "module",
    [name for name in MODULES if name.startswith(("_backends", "_kernels", "_graph", "_tracing"))],
)
def test_no_back_end_or_kernel_names_a_function_or_an_operand(module):
    assert not re.search(r"(?<!uni)softmax|logsumexp|entropy|jacobian", MODULES[module].read_text())
    operands = {name for definition in DEFINITIONS for name in definition.parameters}
    assert {"x", "mask", "temperature", "target", "grad", "offset"} <= operands
    texts = {node.value for node in nodes(module) if isinstance(node, ast.Constant)}
    # Derivatives label the gradients that they take.
    assert texts & operands <= ({"grad"} if module == "_graph.derivatives" else set())


def test_no_two_classes_share_a_name():
    names = [node.name for m in MODULES for node in nodes(m) if isinstance(node, ast.ClassDef)]
    assert [
        name for name, count in Counter(n.lstrip("_") for n in names).items() if count > 1
    ] == []


def test_the_harness_uses_only_public_names():
    for path in (ROOT / "conformance").rglob("*.py"):
        assert not re.search(r"unisoftmax\._[a-z]|from unisoftmax import _", path.read_text()), path
