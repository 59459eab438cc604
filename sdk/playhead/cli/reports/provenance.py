"""Formats the report of `show --provenance`."""

from collections import defaultdict
from collections.abc import Iterator

from playhead.analysis.links.provenance import Feed, Provenance
from playhead.envelope.difference import printable
from playhead.envelope.truncate import shortened

_HOW = {
    "call_id": "its result is in the prompt, by tool-call id {id}",
    "call_order": "its result is in the prompt, by the order of the calls",
    "request": "asked for this call",
    "text": "its text was found there",
    "opening_text": "the start of its text was found there",
    "last_call": "assumed: it is the last model call, and no text links them",
}
_MAX_DEPTH = 20
_MAX_CHUNK_CHARACTERS = 80


def lines(provenance: Provenance) -> Iterator[str]:
    """Yield the lines of a tree in which each node is under the node that used its result."""
    feeding: defaultdict[str, list[Feed]] = defaultdict(list)
    for feed in provenance.feeds:
        feeding[feed.into].append(feed)
    yield printable(provenance.target)
    stack = [(feed, 1) for feed in reversed(feeding[provenance.target])]
    if not stack:
        yield "  No model call, tool result or chunk was found to have fed it."
    while stack:
        feed, depth = stack.pop()
        yield from (printable("  " * min(depth, _MAX_DEPTH) + line) for line in _feed(feed))
        stack += [(each, depth + 1) for each in reversed(feeding[feed.selector])]
    if count := len(provenance.untraced):
        yield f"No link was found from {count} more of the tool calls and retrievals."


def _feed(feed: Feed) -> Iterator[str]:
    how = _HOW[feed.how].format(id=feed.call_id)
    altered = ", but ALTERED: the tool returned something else" if feed.altered else ""
    yield f"← {feed.selector}: {how}{altered}"
    if feed.kind == "retrieval":
        source = f" from {feed.source}" if feed.source else ""
        version = f", version {feed.version}" if feed.version else ""
        yield f"    {len(feed.chunks)} of {feed.retrieved} chunks{source}{version}"
    for chunk in feed.chunks:
        score = "" if chunk.score is None else f", score {chunk.score}"
        text = shortened(chunk.text, _MAX_CHUNK_CHARACTERS)
        yield f"    chunk {chunk.id or f'#{chunk.place}'}{score}: {text}"
