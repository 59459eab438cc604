"""The shape of the source, where import-linter's layers cannot see it."""

import ast
from collections import Counter
from graphlib import TopologicalSorter

from tests.support.shared import REPOSITORY

FILES = {
    ".".join(file.relative_to(top).with_suffix("").parts).removesuffix(".__init__"): file
    for top in (REPOSITORY / "sdk", REPOSITORY / "exporter")
    for file in top.rglob("*.py")
}


def imports_of(file):
    """The modules that a file imports anywhere, also in a function or for its types alone."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            names = (f"{node.module}.{each.name}" for each in node.names)
            yield from (name if name in FILES else node.module for name in names)


def test_no_files_import_each_other_in_a_circle():
    # Only the value codec, which is recursive, uses relative imports.
    graph = {name: set(imports_of(file)) & FILES.keys() - {name} for name, file in FILES.items()}
    assert "playhead.boundary.scope" in graph["playhead.boundary.seam"]
    assert set(TopologicalSorter(graph).static_order()) == FILES.keys()


def test_no_folder_has_many_more_than_twenty_files():
    counts = Counter(file.parent for file in FILES.values() if "cli" not in file.parent.parts)
    assert {folder: count for folder, count in counts.items() if count > 22} == {}
