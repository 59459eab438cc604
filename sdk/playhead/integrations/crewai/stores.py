"""Knowledge and memory. A search is a retrieval, and any other use is a `state` node."""

from __future__ import annotations

from functools import partial
from types import ModuleType
from typing import Any

import playhead_semconv as semconv
from playhead.boundary.patches import Patches
from playhead.boundary.scope import NOTHING, Call, active, inside
from playhead.envelope.values.incidental import UUID, incidental_member
from playhead.integrations.base.intercept import intercept
from playhead.integrations.base.stores import arguments_by_name, own_call
from playhead.integrations.base.subclasses import Family

_MEMORY_READS = ("list_scopes", "list_records", "list_categories", "info", "tree", "update")
_MEMORY_WRITES = ("reset", "reset_all")
_WHICH_STORE = ("collection_name", "root_scope")


def hook_knowledge(patches: Patches, module: ModuleType) -> None:
    @intercept(patches, module.Knowledge, "query")
    @intercept(patches, module.Knowledge, "aquery")
    def search(self: Any, query: Any, results_limit: Any, score_threshold: Any) -> Call:
        source = self.collection_name or getattr(self.storage, "collection_name", None)
        stated = {"query": query, "limit": results_limit, "score_threshold": score_threshold}
        attributes = {semconv.GEN_AI_DATA_SOURCE_ID: source} if source else {}
        return Call("retrieval", "knowledge", stated, attributes=attributes)


def hook_knowledge_storage(patches: Patches, module: ModuleType) -> None:
    # Saving makes one more embedding call into a new store than into one that exists.
    @intercept(patches, module.KnowledgeStorage, "save")
    @intercept(patches, module.KnowledgeStorage, "asave")
    def save(self: Any, documents: Any) -> Call:
        stated = {"collection": self.collection_name, "documents": documents}
        return Call("state", "knowledge.save", stated)

    storage = module.KnowledgeStorage
    _hook_own_calls(patches, storage, "knowledge.search", ("search", "asearch"), reads=True)
    _hook_own_calls(patches, storage, "knowledge.reset", ("reset", "areset"), reads=False)


def hook_memory(patches: Patches, module: ModuleType) -> None:
    patches.on_undo(incidental_member("id", module="crewai.memory", value=UUID))
    for name in ("created_at", "last_accessed"):
        patches.on_undo(incidental_member(name, module="crewai.memory"))

    # Each async form calls the plain one.
    @intercept(patches, module.Memory, "recall")
    def recall(self: Any, query: Any, scope: Any, categories: Any, limit: Any, source: Any) -> Call:
        stated = {"query": query, "scope": scope, "categories": categories, "limit": limit}
        whose = {"source": source, "root_scope": self.root_scope}
        return Call("retrieval", "memory", stated, context=whose)

    @intercept(patches, module.Memory, "remember")
    def remember(content: Any, scope: Any) -> Call:
        return Call("state", "memory.remember", {"content": content, "scope": scope})

    @intercept(patches, module.Memory, "remember_many")
    def remember_many(contents: Any, scope: Any) -> Call:
        return Call("state", "memory.remember", {"contents": contents, "scope": scope})

    @intercept(patches, module.Memory, "forget")
    def forget(scope: Any, categories: Any, record_ids: Any) -> Call:
        stated = {"scope": scope, "categories": categories, "record_ids": record_ids}
        return Call("state", "memory.forget", stated)

    for name in _MEMORY_READS + _MEMORY_WRITES:
        reads = name in _MEMORY_READS
        _hook_own_calls(patches, module.Memory, f"memory.{name}", (name,), reads=reads)


def hook_memory_storage(patches: Patches, module: ModuleType) -> None:
    """Opening a memory indexes and compacts its table. That changes no answer, but writes."""

    def unless_replaying(upkeep: Any, self: Any) -> None:
        if not (active() or NOTHING).offline:
            with inside(NOTHING):  # Or the run would count as one that cannot replay.
                upkeep(self)

    for name in ("_ensure_scope_index", "_compact_if_needed"):
        patches.around(module.LanceDBStorage, name)(unless_replaying)


def _hook_own_calls(
    patches: Patches, cls: type, name: str, methods: tuple[str, ...], *, reads: bool
) -> None:
    def describe(method: str, self: Any, args: Any, kwargs: Any) -> Call | None:
        given = {key: getattr(self, key) for key in _WHICH_STORE if getattr(self, key, None)}
        given |= arguments_by_name(getattr(self, method), args, kwargs)
        return own_call(Call("state", name, given), reads=reads)

    for method in methods:
        Family(patches, cls, (method,), partial(describe, method))
