"""Finds the fakes that a test has put in place, which no other process would see."""

from __future__ import annotations

import gc
import os
import sys

import pytest


def in_place() -> dict[tuple[int, str], str]:
    """What `monkeypatch` and `unittest.mock` have replaced: by owner and name, as a label."""
    patcher = getattr(sys.modules.get("unittest.mock"), "_patch", ())
    found = []
    for each in gc.get_objects():
        if type(each) is pytest.MonkeyPatch:
            found += [(owner, name) for owner, name, _ in (*each._setattr, *each._setitem)]
        elif type(each) is patcher and "temp_original" in vars(each):
            found.append((each.target, each.attribute))
    return {
        (id(owner), str(name)): f"{getattr(owner, '__name__', type(owner).__name__)}.{name}"
        for owner, name in found
        if owner is not os.environ  # Another process does inherit that.
    }
