"""Formats the report of `verify --links`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from playhead.analysis.links.check import Links
from playhead.cli.terminal import counted
from playhead.envelope.difference import printable

_LISTED = 20


def lines(links: Links) -> Iterator[str]:
    """Yield a summary, every broken link, and the first few links that were not checked."""
    yield (
        f"{counted(links.checked, 'link')} held, {counted(len(links.faults), 'fault')}, "
        f"{len(links.unchecked)} unchecked"
    )
    for fault in links.faults:
        yield printable(f"  fault ({fault.kind}) at {fault.selector}: {fault.message}")
    for each in links.unchecked[:_LISTED]:
        yield printable(f"  unchecked at {each.selector}: {each.reason}")
    if rest := links.unchecked[_LISTED:]:
        yield f"  and {len(rest)} more unchecked, which --json lists"
    if links.plain:
        more = f" and {len(links.plain) - _LISTED} more" if links.plain[_LISTED:] else ""
        yield printable(f"  called by plain code: {', '.join(links.plain[:_LISTED])}{more}")


def as_json(links: Links) -> dict[str, Any]:
    return {
        "checked": links.checked,
        "faults": [asdict(fault) for fault in links.faults],
        "unchecked": [asdict(each) for each in links.unchecked],
        "plain": list(links.plain),
    }
