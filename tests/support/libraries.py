"""Skips the tests of a library that pyproject.toml leaves out on this Python.

A library that is absent for any other reason fails its tests, so a broken environment shows.
"""

import platform
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

_PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
_MARKERS = {
    requirement.name: requirement.marker
    for group in _PROJECT["dependency-groups"].values()
    for requirement in (Requirement(each) for each in group if isinstance(each, str))
    if requirement.marker
}


def needs(distribution):
    return pytest.mark.skipif(
        not _MARKERS[distribution].evaluate(),
        reason=f"{distribution} has no release for Python {platform.python_version()}",
    )
