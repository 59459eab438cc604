"""Derives the GenAI conventions' content attributes, such as messages, from a node."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import playhead_semconv as semconv
from playhead import dialects
from playhead.boundary.http import header
from playhead.dialects.fields import as_list, as_object, as_text, first
from playhead.envelope import values
from playhead.envelope.node import Node

NAMES = frozenset(
    {
        semconv.GEN_AI_INPUT_MESSAGES,
        semconv.GEN_AI_OUTPUT_MESSAGES,
        semconv.GEN_AI_SYSTEM_INSTRUCTIONS,
        semconv.GEN_AI_TOOL_DEFINITIONS,
        semconv.GEN_AI_TOOL_CALL_ARGUMENTS,
        semconv.GEN_AI_TOOL_CALL_RESULT,
        semconv.GEN_AI_RETRIEVAL_QUERY_TEXT,
        semconv.GEN_AI_RETRIEVAL_DOCUMENTS,
    }
)
_QUERIES = ("query", "query_str", "question", "q", "text", "input", "queries")
_LISTS = ("documents", "chunks", "nodes", "results", "result", "hits", "matches", "contents")
_HOLDERS = ("node", "document", "text_resource", "payload", "_source", "metadata")
_TEXTS = ("text", "page_content", "content", "chunk", "document", "body")
_IDS = ("id", "id_", "chunk_id", "doc_id", "_id", "uri")
_SCORES = ("score", "_score", "similarity", "relevance_score", "distance")


def content(node: Node) -> dict[str, Any]:
    """Return the messages, tool arguments and results, or retrieved documents of a node."""
    derived: dict[str, Any] = {}
    if node.kind == "tool":
        derived[semconv.GEN_AI_TOOL_CALL_ARGUMENTS] = values.plain(node.arguments_data)
        derived[semconv.GEN_AI_TOOL_CALL_RESULT] = values.plain(node.output_data)
    elif node.kind == "retrieval":
        derived[semconv.GEN_AI_RETRIEVAL_QUERY_TEXT] = _query(values.plain(node.arguments_data))
        derived[semconv.GEN_AI_RETRIEVAL_DOCUMENTS] = _documents(values.plain(node.output_data))
    elif (dialect := dialects.by_name(node.attributes.get(semconv.DIALECT, ""))) is not None:
        prompt = dialects.read_prompt(dialect, values.plain(node.input_data.get("body")))
        derived[semconv.GEN_AI_INPUT_MESSAGES] = prompt.messages or None
        derived[semconv.GEN_AI_SYSTEM_INSTRUCTIONS] = prompt.system_instructions or None
        derived[semconv.GEN_AI_TOOL_DEFINITIONS] = prompt.tool_definitions or None
        if node.output_data is not None:
            head = values.loads(node.attributes.get(semconv.HTTP_RESPONSE_HEAD, "{}"))
            content_type = header(head.get("headers", ()), "content-type")
            reply = dialects.read_reply(
                dialect, node.output_data["status"], content_type, node.body
            )
            derived[semconv.GEN_AI_OUTPUT_MESSAGES] = reply.messages or None
    return {key: data for key, data in derived.items() if data is not None}


def content_attributes(node: Node) -> dict[str, str]:
    """Return `content(node)` with string values: some backends drop spans with structured ones."""
    return {
        key: data
        if key == semconv.GEN_AI_RETRIEVAL_QUERY_TEXT
        else values.dumps(values.plain(values.encode(data)))
        for key, data in content(node).items()
    }


def _query(arguments: Any) -> str | None:
    """Return a retrieval's search text: an argument such as `query`, else its only string."""
    given = as_object(arguments)
    for name in _QUERIES:
        if texts := [each for each in _listed(given.get(name)) if isinstance(each, str)]:
            return "\n".join(texts)
    texts = [value for value in given.values() if isinstance(value, str)]
    return texts[0] if len(texts) == 1 else None


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _documents(output: Any) -> list[dict[str, Any]] | None:
    if output is None:
        return None
    found = (
        {"id": each.id, "score": each.score, "content": each.text} for each in chunks_in(output)
    )
    return [{name: value for name, value in each.items() if value is not None} for each in found]


@dataclass(frozen=True)
class RetrievedChunk:
    """One document or passage that a retrieval returned."""

    place: int
    """Its position in the retrieval's output, from 1."""
    id: str | None
    score: float | None
    text: str


def chunks_in(output: Any) -> list[RetrievedChunk]:
    """Find the chunks in a retrieval's output, which is plain JSON data in any library's layout."""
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


def _chunk(place: int, hit: Any, ids: list[Any], scores: list[Any]) -> RetrievedChunk:
    pieces = hit if isinstance(hit, list) else [hit]
    holders = [piece for piece in pieces if isinstance(piece, dict)]
    for holder in holders:
        holders += [holder[name] for name in _HOLDERS if isinstance(holder.get(name), dict)]

    def stated(names: tuple[str, ...]) -> list[Any]:
        return [holder[name] for holder in holders for name in names if name in holder]

    strings = [leaf for leaf in _leaves(hit) if isinstance(leaf, str)]
    text = next(filter(None, map(as_text, stated(_TEXTS))), max(strings, key=len, default=""))
    # A tuple such as `(id, text, score)` has no keys, so its parts are told apart by type.
    loose_ids = [piece for piece in pieces if type(piece) in (str, int) and piece != text]
    chunk_id = first(*ids, *stated(_IDS), *loose_ids)
    numbers = [*scores, *stated(_SCORES), *(piece for piece in pieces if type(piece) is float)]
    score = next((each for each in numbers if type(each) in (int, float)), None)
    return RetrievedChunk(place, None if chunk_id is None else str(chunk_id), score, text)


def _leaves(value: Any) -> Iterator[Any]:
    stack = [value]
    while stack:
        if isinstance(top := stack.pop(), dict | list):
            stack.extend(reversed(top.values() if isinstance(top, dict) else top))
        else:
            yield top
