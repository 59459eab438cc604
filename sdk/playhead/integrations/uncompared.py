"""What a recording of format 1 holds in place of a run's `context=` or `deps=`."""

from __future__ import annotations

from typing import Any

from playhead.boundary.scope import NOTHING, active


class Dependencies:
    """A replay lists it as unchecked. Those recordings store this class's module and name."""


def uncompared(name: str, value: Any) -> dict[str, Dependencies]:
    """Later formats compare the real object, in the input of each tool that is given it."""
    is_format_1 = (active() or NOTHING).format == 1
    return {name: Dependencies()} if is_format_1 and value is not None else {}
