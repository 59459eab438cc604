"""Formats the report of `verify --links`."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from playhead.analysis.links.check import Links
from playhead.cli.terminal import pluralize
from playhead.envelope.difference import printable

_MAX_LISTED = 20


def lines(links: Links) -> Iterator[str]:
    """Yield a summary, every broken link, and the first few links that were not checked."""
    yield (
        f"{pluralize(links.checked, 'link')} held, {pluralize(len(links.faults), 'fault')}, "
        f"{len(links.unchecked)} unchecked"
    )
    for fault in links.faults:
        yield printable(f"  fault ({fault.kind}) at {fault.selector}: {fault.message}")
    for each in links.unchecked[:_MAX_LISTED]:
        yield printable(f"  unchecked at {each.selector}: {each.reason}")
    if rest := links.unchecked[_MAX_LISTED:]:
        yield f"  and {len(rest)} more unchecked, which --json lists"
    if links.plain:
        more = f" and {len(links.plain) - _MAX_LISTED} more" if links.plain[_MAX_LISTED:] else ""
        yield printable(f"  called by plain code: {', '.join(links.plain[:_MAX_LISTED])}{more}")


def as_json(links: Links) -> dict[str, Any]:
    return {
        "checked": links.checked,
        "faults": [asdict(fault) for fault in links.faults],
        "unchecked": [asdict(each) for each in links.unchecked],
        "plain": list(links.plain),
    }
