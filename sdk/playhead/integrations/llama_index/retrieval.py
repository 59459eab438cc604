"""Records retrievers as `retrieval` nodes, and query engines as `agent` nodes."""

from __future__ import annotations

import sys
import weakref
from functools import partial
from typing import Any

import playhead_semconv as semconv
from playhead.integrations import Call, Patches
from playhead.integrations.base.subclasses import Family
from playhead.integrations.llama_index import ids
from playhead.integrations.llama_index.tools import TRACER
from playhead.integrations.llama_index.values import class_names, comparable

_SETTINGS = ("similarity_top_k", "filters")
_MODES = ("text", "text_to_image", "image_to_image")

# Queries first seen without an embedding. A retriever adds one to the query, but a stub does not.
_without_embedding: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def install(patches: Patches, module: Any) -> None:
    base = module.BaseRetriever
    if "_retrieve" not in base.__abstractmethods__:
        raise TypeError("a retriever no longer implements _retrieve")

    # The public methods run the callbacks, so they are hooked only where they are overridden.
    def skip(owner: type, name: str) -> bool:
        return owner is base

    names = ("_retrieve", "_aretrieve", "retrieve", "aretrieve")
    Family(patches, base, names, _describe, skip=skip, tracer=TRACER)


def install_for_images(patches: Patches, module: Any) -> None:
    for mode in _MODES:
        names = (f"_{mode}_retrieve", f"_a{mode}_retrieve")
        describe = partial(_describe, mode=mode)
        Family(patches, module.MultiModalRetriever, names, describe, tracer=TRACER)


def install_for_query_engines(patches: Patches, module: Any) -> None:
    def describe(engine: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
        # A streamed answer calls the model only after the query has returned.
        if getattr(vars(engine).get("_response_synthesizer"), "_streaming", True):
            return None
        return Call("agent", type(engine).__name__, _query(args, kwargs), store=comparable)

    Family(patches, module.BaseQueryEngine, ("_query", "_aquery"), describe, tracer=TRACER)


def _describe(
    retriever: Any, args: tuple[Any, ...], kwargs: dict[str, Any], mode: str | None = None
) -> Call:
    own = vars(retriever)
    settings = {name: own.get(f"_{name}", own.get(name)) for name in _SETTINGS} | {"mode": mode}
    given = {name: value for name, value in settings.items() if value is not None}
    source = _source(own.get("_index"))
    return Call(
        "retrieval",
        type(retriever).__name__,
        _query(args, kwargs) | given,
        attributes={semconv.GEN_AI_DATA_SOURCE_ID: source} if source else {},
        rebuild=partial(_with_repaired_ids, own.get("_docstore")),
        from_plain=_from_plain,
    )


def _from_plain(hits: list[dict[str, Any]]) -> list[Any]:
    schema = sys.modules["llama_index.core.schema"]
    results = []
    for place, hit in enumerate(hits):
        node_id, metadata = str(hit.get("id", place)), hit.get("metadata") or {}
        node = schema.TextNode(id_=node_id, text=hit["content"], metadata=metadata)
        results.append(schema.NodeWithScore(node=node, score=hit.get("score")))
    return results


def _query(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    query, *rest = [*args, *kwargs.values()] or [None]
    more = {"args": comparable(rest)} if rest else {}
    if "QueryBundle" not in class_names(query):
        return {"query": query, **more}
    if query.embedding is None:
        _without_embedding[id(query)] = query
    parts = {
        "image_path": query.image_path,
        "custom_embedding_strs": query.custom_embedding_strs,
        "embedding": None if id(query) in _without_embedding else query.embedding,
    }
    given = {name: part for name, part in parts.items() if part is not None}
    return {"query": query.query_str, **given, **more}


def _source(index: Any) -> str | None:
    if "BaseIndex" not in class_names(index):
        return None
    store = getattr(vars(index).get("_vector_store"), "__dict__", {})
    names = (index.index_id, *map(store.get, ("collection_name", "index_name", "table_name")))
    return next((name for name in names if type(name) is str and not ids.is_generated(name)), None)


def _with_repaired_ids(docstore: Any, results: Any) -> Any:
    # Only an in-memory store can be searched without I/O.
    if "SimpleDocumentStore" in class_names(docstore) and type(results) is list:
        missing = [found for found in results if not docstore.document_exists(found.node.id_)]
        documents = docstore.docs if missing else {}
        for found in missing:
            ids.repair_ids(found, documents)
    return results
