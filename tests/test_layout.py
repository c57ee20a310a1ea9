"""`tox -e layers` finds circles among files and folders side by side. These pass through a package's own file."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]


def module_name(path):
    parts = path.relative_to(ROOT).with_suffix("").parts
    return ".".join(["rlathlon", *(part for part in parts if part not in ("app", "__init__"))])


def imports_of(path, modules):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            inner = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in modules else node.module for name in inner)


def test_no_files_import_each_other_in_a_circle():
    folders = [path.parent for path in ROOT.glob("*/__init__.py") if path.parent.name not in ("tests", "benchmarks")]
    modules = {module_name(path): path for folder in folders for path in folder.rglob("*.py")}
    graph = {name: modules.keys() & imports_of(path, modules) for name, path in modules.items()}
    assert "rlathlon.api.runs" in graph["rlathlon"]
    TopologicalSorter(graph).prepare()  # its CycleError names the circle
