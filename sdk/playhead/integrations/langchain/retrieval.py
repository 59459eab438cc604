"""Records retrievers and vector store searches as `retrieval` nodes."""

from __future__ import annotations

import functools
import inspect
import re
import sys
from numbers import Real
from types import ModuleType
from typing import Any

import playhead_semconv as semconv
from playhead.integrations import Call, Patches
from playhead.integrations.base.compatibility import require_use
from playhead.integrations.base.subclasses import for_each_subclass
from playhead.integrations.langchain import methods
from playhead.integrations.langchain.methods import CallPlan, Invocation
from playhead.integrations.langchain.tools import run_settings

_IMPLEMENTATIONS = methods.with_async("_get_relevant_documents")
_ENTRY_POINTS = methods.with_async("invoke")
_SEARCH = re.compile(r"a?(search|(similarity|max_marginal_relevance|(semantic_)?hybrid)_search\w*)")
_SOURCE_NAMES = ("collection_name", "_collection_name", "index_name", "_index_name", "table_name")


def install_for_retrievers(patches: Patches, module: ModuleType) -> None:
    base = module.BaseRetriever
    require_use(base.invoke, "_get_relevant_documents")
    require_use(base.ainvoke, "_aget_relevant_documents")

    def describe(invocation: Invocation) -> CallPlan:
        retriever, given = invocation.owner, invocation.arguments()
        given = {
            "query" if name == "input" else name: value
            for name, value in given.items()
            if name not in ("run_manager", "config")
        }
        fields = vars(retriever)
        settings = {name: fields[name] for name in ("search_type", "k") if name in fields}
        given = {**settings, **(fields.get("search_kwargs") or {}), **given}
        store, metadata = fields.get("vectorstore"), fields.get("metadata") or {}
        attributes = {
            semconv.GEN_AI_DATA_SOURCE_ID: metadata.get("source") or _source(store),
            semconv.RETRIEVAL_VERSION: metadata.get("version"),
        }
        body = invocation.user_method()
        context = None if body is None else run_settings(invocation.arguments().get("config"))
        return _plan(retriever.get_name(), given, attributes, store, body=body, context=context)

    def visit(cls: type) -> None:
        names = methods.overridden(cls, base, _IMPLEMENTATIONS + _ENTRY_POINTS)
        methods.hook(patches, cls, names, describe)

    for_each_subclass(patches, base, visit)


def install_for_stores(patches: Patches, module: ModuleType) -> None:
    base = module.VectorStore

    def describe(invocation: Invocation) -> CallPlan:
        store = invocation.owner
        given = {"method": invocation.method.removeprefix("a"), **invocation.arguments()}
        source = {semconv.GEN_AI_DATA_SOURCE_ID: _source(store)}
        return _plan(type(store).__name__, given, source, None, body=invocation.user_method())

    def visit(cls: type) -> None:
        searches = filter(_SEARCH.fullmatch, dir(cls))
        names = [name for name in searches if inspect.isfunction(inspect.getattr_static(cls, name))]
        methods.hook(patches, cls, names, describe)

    for_each_subclass(patches, base, visit)


def _source(store: Any) -> str | None:
    if store is None:
        return None
    fields = getattr(store, "__dict__", {})
    names = (fields.get(name) for name in _SOURCE_NAMES)
    return next((name for name in names if isinstance(name, str)), type(store).__name__)


def _plan(
    name: str, given: dict[str, Any], attributes: dict[str, Any], store: Any, **more: Any
) -> CallPlan:
    # Most searches drop the scores that their inner method found, so collect them on the way.
    scored: dict[int, tuple[Any, float]] = {}

    def note_scores(result: Any) -> None:
        if type(result) is list:
            scored.update({id(hit[0]): (hit[0], float(hit[1])) for hit in result if _is_pair(hit)})

    call = Call(
        "retrieval",
        name,
        given,
        attributes={key: str(value) for key, value in attributes.items() if value is not None},
        store=functools.partial(_stored, scored),
        rebuild=_rebuilt,
        from_plain=functools.partial(_from_plain, "score" in str(given.get("method"))),
        **more,
    )
    return CallPlan(call, delegate=store, on_inner_result=note_scores)


def _is_document(value: Any) -> bool:
    return "page_content" in getattr(type(value), "model_fields", ())


def _is_pair(hit: Any) -> bool:
    is_two = type(hit) is tuple and len(hit) == 2
    return is_two and _is_document(hit[0]) and isinstance(hit[1], Real)


def _stored(scored: dict[int, tuple[Any, float]], result: Any) -> dict[str, Any]:
    """Return a search result as `documents` and `scores`. A missing score is None."""
    if type(result) is list and all(map(_is_document, result)):
        scores = [scored.get(id(each), (None, None))[1] for each in result]
        return {"documents": result, "scores": scores}
    if type(result) is list and all(map(_is_pair, result)):
        documents, scores = [hit[0] for hit in result], [hit[1] for hit in result]
        return {"documents": documents, "scores": scores, "paired": True}
    return {"result": result}


def _from_plain(paired: bool, hits: list[dict[str, Any]]) -> dict[str, Any]:
    build = sys.modules["langchain_core.documents"].Document
    documents = []
    for hit in hits:
        text = hit["content"] if "content" in hit else hit["page_content"]
        documents.append(build(text, id=hit.get("id"), metadata=hit.get("metadata") or {}))
    scores = [hit["score"] if paired else None for hit in hits]
    return {"documents": documents, "scores": scores, "paired": paired}


def _rebuilt(stored: dict[str, Any]) -> Any:
    if stored.get("paired"):
        return list(zip(stored["documents"], stored["scores"], strict=True))
    return stored["documents"] if "documents" in stored else stored["result"]
