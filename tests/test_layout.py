"""Imports run downwards through the package, and never in a circle."""

import ast
import graphlib
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "plinkglm"

#: From the bottom up. A part may import from its own floor and from those below.
FLOORS = [
    {"_version", "arguments", "arrays", "exceptions", "parallel", "threads"},
    {"distributions", "metrics", "datasets"},
    {"links"},
    {"likelihoods", "design"},
    {"estimation"},
    {"bayes", "diagnostics", "plots"},
    {"models"},
    {"selection", "studies", "sklearn"},
    {""},  # The package's own __init__.
]
FLOOR = {part: height for height, parts in enumerate(FLOORS) for part in parts}
STRANGERS = {"likelihoods", "design"}


def imports(node):
    """Yield the import statements that can run, those inside functions too."""
    if isinstance(node, ast.Import | ast.ImportFrom):
        yield node
    typing_only = isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")
    for child in node.orelse if typing_only else ast.iter_child_nodes(node):
        yield from imports(child)


def import_graph(package):
    """Map each module of a package to the package's modules that it imports."""
    paths = {
        path: path.relative_to(package.parent).with_suffix("") for path in package.rglob("*.py")
    }
    names = {path: ".".join(stem.parts).removesuffix(".__init__") for path, stem in paths.items()}
    graph = {name: set() for name in names.values()}
    for path, name in names.items():
        for node in imports(ast.parse(path.read_text(encoding="utf-8"))):
            for alias in node.names:
                target = alias.name
                if isinstance(node, ast.ImportFrom):
                    anchor = paths[path].parts[: -node.level] if node.level else ()
                    source = ".".join([*anchor, *filter(None, [node.module])])
                    target = f"{source}.{target}" if f"{source}.{target}" in graph else source
                if target in graph:
                    graph[name].add(target)
    return graph


def part(module):
    return [*module.split("."), ""][1]


def faults(graph):
    if unplaced := {part(module) for module in graph} - set(FLOOR):
        return [f"{name} has no place in FLOORS" for name in sorted(unplaced)]
    found = [
        f"{module} imports {target}"
        for module, targets in graph.items()
        for target in targets
        if FLOOR[part(target)] > FLOOR[part(module)] or {part(module), part(target)} == STRANGERS
    ]
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        found.append(f"cycle: {' <- '.join(error.args[1])}")
    return found


def test_the_package_keeps_to_its_floors():
    assert faults(import_graph(PACKAGE)) == []


def test_no_module_imports_a_private_name():
    found = [
        f"{path.relative_to(PACKAGE)} imports {alias.name}"
        for path in PACKAGE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("plinkglm")
        for alias in node.names
        if alias.name.startswith("_") and not alias.name.endswith("__")
    ]
    assert found == []


@pytest.mark.parametrize(
    ("sources", "expected"),
    [
        ({"links": "def f():\n import plinkglm.models", "models": ""}, "imports plinkglm.models"),
        (
            {"design": "from . import likelihoods", "likelihoods": ""},
            "imports plinkglm.likelihoods",
        ),
        ({"bayes": "from .plots import a", "plots": "from plinkglm import bayes"}, "cycle"),
        ({"extras": ""}, "no place"),
        ({"links": "if TYPE_CHECKING:\n import plinkglm.models", "models": ""}, None),
    ],
)
def test_faults_are_found(tmp_path, sources, expected):
    package = tmp_path / "plinkglm"
    package.mkdir()
    for name, source in sources.items():
        (package / f"{name}.py").write_text(source)
    assert [expected in fault for fault in faults(import_graph(package))] == [True] * bool(expected)
