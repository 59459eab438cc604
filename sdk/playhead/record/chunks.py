"""The chunks in a retrieval's output, however its library lays them out."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from playhead.dialects.fields import as_list, as_object, as_text, first

_LISTS = ("documents", "chunks", "nodes", "results", "result", "hits", "matches", "contents")
_HOLDERS = ("node", "document", "text_resource", "payload", "_source", "metadata")
_TEXTS = ("text", "page_content", "content", "chunk", "document", "body")
_IDS = ("id", "id_", "chunk_id", "doc_id", "_id", "uri")
_SCORES = ("score", "_score", "similarity", "relevance_score", "distance")


@dataclass(frozen=True)
class Chunk:
    place: int
    """In the retrieval's output, from 1."""
    id: str | None
    score: float | None
    text: str


def chunks_in(output: Any) -> list[Chunk]:
    """`output` has lists and dicts for all its containers."""
    columns = as_object(output)
    listed = next((columns[name] for name in _LISTS if isinstance(columns.get(name), list)), output)
    hits = listed if isinstance(listed, list) else [] if listed is None else [listed]
    ids = _column(columns.get("ids"))
    scores = _column(first(columns.get("scores"), columns.get("distances")))
    if len(hits) == 1 and len(ids) == len(as_list(hits[0])) > 0:
        hits = hits[0]  # Columns with one row for each query
    return [
        _chunk(place + 1, hit, ids[place : place + 1], scores[place : place + 1])
        for place, hit in enumerate(hits)
    ]


def _column(value: Any) -> list[Any]:
    return list(_leaves(as_list(value)))


def _chunk(place: int, hit: Any, ids: list[Any], scores: list[Any]) -> Chunk:
    pieces = hit if isinstance(hit, list) else [hit]
    holders = [piece for piece in pieces if isinstance(piece, dict)]
    for holder in holders:
        holders += [holder[name] for name in _HOLDERS if isinstance(holder.get(name), dict)]

    def stated(names: tuple[str, ...]) -> list[Any]:
        return [holder[name] for holder in holders for name in names if name in holder]

    strings = [leaf for leaf in _leaves(hit) if isinstance(leaf, str)]
    text = next(filter(None, map(as_text, stated(_TEXTS))), max(strings, key=len, default=""))
    # A tuple such as `(id, text, score)` names nothing.
    loose_ids = [piece for piece in pieces if type(piece) in (str, int) and piece != text]
    chunk_id = first(*ids, *stated(_IDS), *loose_ids)
    numbers = [*scores, *stated(_SCORES), *(piece for piece in pieces if type(piece) is float)]
    score = next((each for each in numbers if type(each) in (int, float)), None)
    return Chunk(place, None if chunk_id is None else str(chunk_id), score, text)


def _leaves(value: Any) -> Iterator[Any]:
    stack = [value]
    while stack:
        if isinstance(top := stack.pop(), dict | list):
            stack.extend(reversed(top.values() if isinstance(top, dict) else top))
        else:
            yield top
