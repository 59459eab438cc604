"""Finds a test's recording file, and the replay options in its markers."""

import os
from pathlib import Path
from typing import Any

import pytest

from playhead.replayer.options import InvalidOptionError
from playhead.runtime.kept_recordings import FOLDER, REPLAY_OPTIONS, SUFFIX, file_stem, project_root
from playhead.runtime.settings import unknown_name_message
from playhead_pytest.users import MARKER


def root_of(item: pytest.Item) -> Path:
    """Return a test's project root. pytest's rootdir, which varies by invocation, is a fallback."""
    root = project_root(item.path.parent)
    for folder in item.path.parents:
        if folder == root or (folder / FOLDER).is_dir():
            return folder
    return item.config.rootpath


def recording_of(item: pytest.Function) -> Path:
    root = root_of(item)
    match _name_of(item):
        case None:
            stem = _own_stem(item, root)
        case str() as name if name:
            stem = file_stem(name)
        case os.PathLike() as path:
            return root / os.fsdecode(path)
        case other:
            raise InvalidOptionError(f"The {MARKER} marker takes a name or a Path, not {other!r}.")
    return root / FOLDER / (stem + SUFFIX)


def keywords_of(item: pytest.Item) -> dict[str, Any]:
    """Return the replay options in the markers of a test, its class and module. Nearest wins."""
    keywords: dict[str, Any] = {}
    for marker in item.iter_markers(MARKER):
        keywords = {**marker.kwargs, **keywords}
    keywords.pop("name", None)
    for name in keywords.keys() - REPLAY_OPTIONS:
        raise InvalidOptionError(
            f"The {MARKER} marker {unknown_name_message(name, REPLAY_OPTIONS, 'option')}."
        )
    return keywords


def _name_of(item: pytest.Item) -> object:
    for marker in item.iter_markers(MARKER):
        if len(marker.args) > 1:
            raise InvalidOptionError(
                f"The {MARKER} marker takes one name. Give options as keywords."
            )
        if marker.args or "name" in marker.kwargs:
            return marker.args[0] if marker.args else marker.kwargs["name"]
    return None


def _own_stem(item: pytest.Function, root: Path) -> str:
    module = item.path.with_suffix("")
    base = next((b for b in (root / "tests", root) if module.is_relative_to(b)), module.parent)
    classes = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
    return file_stem(".".join([*module.relative_to(base).parts, *classes, item.name]))
