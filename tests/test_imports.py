"""The import graph is acyclic and layered, including function-level and type-only imports."""

import ast
import enum
from pathlib import Path

import networkx as nx
import pytest

import gflowlab

PACKAGE_DIRECTORY = Path(gflowlab.__file__).parent


def get_module_name(path):
    module_parts = path.relative_to(PACKAGE_DIRECTORY.parent).with_suffix("").parts
    return ".".join(module_parts).removesuffix(".__init__")


MODULE_PATHS = {get_module_name(path): path for path in PACKAGE_DIRECTORY.rglob("*.py")}


def iterate_imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                qualified_name = f"{node.module}.{alias.name}"
                yield qualified_name if qualified_name in MODULE_PATHS else node.module


IMPORT_GRAPH = nx.DiGraph(
    (importing_module, imported_module)
    for importing_module, path in MODULE_PATHS.items()
    for imported_module in iterate_imported_modules(path)
)


def test_import_graph_is_acyclic():
    assert next(nx.simple_cycles(IMPORT_GRAPH), None) is None


@pytest.mark.parametrize(
    ("layer", "forbidden_prefixes"),
    [
        ("gflowlab.metrics", ("gflowlab.agent", "gflowlab.engine")),
        ("gflowlab.training", ("gflowlab.agent", "gflowlab.engine")),
        ("gflowlab.irl", ("tensorflow", "gflowlab.agent")),
        ("gflowlab.agent", ("gflowlab.viz", "matplotlib", "ipywidgets")),
    ],
)
def test_layer_does_not_import_higher_layers(layer, forbidden_prefixes):
    dependencies = set()
    for module in IMPORT_GRAPH:
        if module.startswith(layer):
            dependencies |= nx.descendants(IMPORT_GRAPH, module)
    assert dependencies
    assert [module for module in dependencies if module.startswith(forbidden_prefixes)] == []


def test_every_public_name_resolves():
    for name in gflowlab.__all__:
        member = getattr(gflowlab, name)
        member_name = member.name if isinstance(member, enum.Enum) else member.__name__
        assert member_name.rpartition(".")[2] == name
