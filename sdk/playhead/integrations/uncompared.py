"""The object that a program gives a framework for its tools to use, as `context=` or `deps=`."""

from __future__ import annotations

from typing import Any


class Dependencies:
    """Stands in its place, so that a replay lists it as unchecked.

    Comparing the real one would fail on unchanged code: tools change it, and stubs do not.
    """


def uncompared(name: str, value: Any) -> dict[str, Dependencies]:
    return {} if value is None else {name: Dependencies()}
