"""Hooks CrewAI's knowledge and memory, making searches `retrieval` nodes and other uses `state`."""

from __future__ import annotations

from functools import partial
from types import ModuleType
from typing import Any

import playhead_semconv as semconv
from playhead.boundary.scope import NULL_SCOPE, active_scope, inside
from playhead.integrations import UUID, Call, Patches, incidental_member, intercept
from playhead.integrations.base.stores import arguments_by_name, store_call
from playhead.integrations.base.subclasses import Family

_MEMORY_READS = ("list_scopes", "list_records", "list_categories", "info", "tree", "update")
_MEMORY_WRITES = ("reset", "reset_all")
_STORE_ID_FIELDS = ("collection_name", "root_scope")


def install_for_knowledge(patches: Patches, module: ModuleType) -> None:
    @intercept(patches, module.Knowledge, "query")
    @intercept(patches, module.Knowledge, "aquery")
    def search(self: Any, query: Any, results_limit: Any, score_threshold: Any) -> Call:
        source = self.collection_name or getattr(self.storage, "collection_name", None)
        inputs = {"query": query, "limit": results_limit, "score_threshold": score_threshold}
        attributes = {semconv.GEN_AI_DATA_SOURCE_ID: source} if source else {}
        return Call("retrieval", "knowledge", inputs, attributes=attributes)


def install_for_knowledge_storage(patches: Patches, module: ModuleType) -> None:
    # Saving is one node, because a new store makes one more embedding call than an existing one.
    @intercept(patches, module.KnowledgeStorage, "save")
    @intercept(patches, module.KnowledgeStorage, "asave")
    def save(self: Any, documents: Any) -> Call:
        inputs = {"collection": self.collection_name, "documents": documents}
        return Call("state", "knowledge.save", inputs)

    storage = module.KnowledgeStorage
    _hook_store_calls(patches, storage, "knowledge.search", ("search", "asearch"), reads=True)
    _hook_store_calls(patches, storage, "knowledge.reset", ("reset", "areset"), reads=False)


def install_for_memory(patches: Patches, module: ModuleType) -> None:
    patches.on_undo(incidental_member("id", module="crewai.memory", value=UUID))
    for name in ("created_at", "last_accessed"):
        patches.on_undo(incidental_member(name, module="crewai.memory"))

    # Each async method calls the sync one.
    @intercept(patches, module.Memory, "recall")
    def recall(self: Any, query: Any, scope: Any, categories: Any, limit: Any, source: Any) -> Call:
        inputs = {"query": query, "scope": scope, "categories": categories, "limit": limit}
        owner = {"source": source, "root_scope": self.root_scope}
        return Call("retrieval", "memory", inputs, context=owner)

    @intercept(patches, module.Memory, "remember")
    def remember(content: Any, scope: Any) -> Call:
        return Call("state", "memory.remember", {"content": content, "scope": scope})

    @intercept(patches, module.Memory, "remember_many")
    def remember_many(contents: Any, scope: Any) -> Call:
        return Call("state", "memory.remember", {"contents": contents, "scope": scope})

    @intercept(patches, module.Memory, "forget")
    def forget(scope: Any, categories: Any, record_ids: Any) -> Call:
        inputs = {"scope": scope, "categories": categories, "record_ids": record_ids}
        return Call("state", "memory.forget", inputs)

    for name in _MEMORY_READS + _MEMORY_WRITES:
        reads = name in _MEMORY_READS
        _hook_store_calls(patches, module.Memory, f"memory.{name}", (name,), reads=reads)


def install_for_memory_storage(patches: Patches, module: ModuleType) -> None:
    """Skip, in a replay, the indexing and compaction that write to a memory when it is opened."""

    def unless_replaying(upkeep: Any, self: Any) -> None:
        if not (active_scope() or NULL_SCOPE).offline:
            with inside(NULL_SCOPE):  # Otherwise the write would mark the run as not replayable.
                upkeep(self)

    for name in ("_ensure_scope_index", "_compact_if_needed"):
        patches.around(module.LanceDBStorage, name)(unless_replaying)


def _hook_store_calls(
    patches: Patches, cls: type, name: str, methods: tuple[str, ...], *, reads: bool
) -> None:
    def describe(method: str, self: Any, args: Any, kwargs: Any) -> Call | None:
        given = {key: getattr(self, key) for key in _STORE_ID_FIELDS if getattr(self, key, None)}
        given |= arguments_by_name(getattr(self, method), args, kwargs)
        return store_call(Call("state", name, given), reads=reads)

    for method in methods:
        Family(patches, cls, (method,), partial(describe, method))
