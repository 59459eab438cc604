"""Finds a test's active mocks and monkeypatches, which another process would not see."""

import gc
import os
import sys
from types import ModuleType

import pytest

# pytest and its plugins patch these for their own needs.
_TEST_TOOLS = frozenset({"_pytest", "pytest", "unittest", "mock"})


def active_patches() -> dict[tuple[int, str], str]:
    """Map (owner's id, attribute) to `owner.attribute` for each active monkeypatch or mock.

    Patches of `os.environ`, and of pytest or mock themselves, are left out.
    """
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
        # Another process does inherit the environment.
        if owner is not os.environ and _package_of(owner) not in _TEST_TOOLS
    }


def _package_of(owner: object) -> str:
    kind = owner if isinstance(owner, type) else type(owner)
    name = owner.__name__ if isinstance(owner, ModuleType) else kind.__module__
    return name.partition(".")[0]
