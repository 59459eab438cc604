"""An in-memory substitute for a LangGraph checkpointer, which a replay must not write to."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from playhead.boundary.scope import NULL_SCOPE, Scope, inside
from playhead.integrations.langchain.methods import Invocation

_by_replay: WeakKeyDictionary[object, dict[int, ShadowSaver]] = WeakKeyDictionary()


class ShadowSaver:
    """Keeps a replay's checkpoint reads and writes, to answer reads that come after the run."""

    def __init__(self, saver: Any) -> None:
        self._serde = saver.serde
        self._is_whole: dict[str, bool] = {}
        """For each `thread_id`, whether it began in this replay, so its whole history is known."""
        # These are applied only if the program reads after the run, which few do.
        self._changes: list[Callable[[Any], object]] = []

    @staticmethod
    def of(scope: Scope, saver: Any) -> ShadowSaver:
        # A graph may use a shallow copy of its saver, so key by the saver's class.
        savers = _by_replay.setdefault(scope.owner, {})
        return savers.setdefault(id(type(saver)), ShadowSaver(saver))

    def note_read(self, thread: object, saved: Any) -> None:
        self._is_whole.setdefault(str(thread), saved is None)
        if saved is None:
            return
        # The graph goes on to change the checkpoint that it is given.
        base = importlib.import_module("langgraph.checkpoint.base")
        checkpoint = base.copy_checkpoint(saved.checkpoint)
        parent = (saved.parent_config or {}).get("configurable", {}).get("checkpoint_id")
        before = {"configurable": {**saved.config["configurable"], "checkpoint_id": parent}}
        metadata = dict(saved.metadata)
        by_task: dict[str, list[tuple[str, Any]]] = {}
        for task, channel, value, *_ in saved.pending_writes or ():
            by_task.setdefault(task, []).append((channel, value))

        def restore(saver: Any) -> None:
            config = saver.put(before, checkpoint, metadata, checkpoint["channel_versions"])
            for task, writes in by_task.items():
                saver.put_writes(config, writes, task)

        self._changes.append(restore)

    def note_write(self, write: Invocation) -> Any:
        """Queue a write for the in-memory saver, and return what the real one would have."""
        method = write.method.removeprefix("a")
        self._changes.append(lambda saver: getattr(saver, method)(*write.args, **write.kwargs))
        if method != "put":
            return None
        config, checkpoint, *_ = write.arguments().values()
        where = config["configurable"]
        thread, namespace = where["thread_id"], where.get("checkpoint_ns", "")
        saved = {"thread_id": thread, "checkpoint_ns": namespace, "checkpoint_id": checkpoint["id"]}
        return {"configurable": saved}

    def answer(self, thread: object, read: Invocation) -> tuple[Any] | None:
        """Return `(result,)` for a read, or None if too few of `thread`'s checkpoints are known."""
        method, is_whole = read.method.removeprefix("a"), self._is_whole.get(str(thread))
        if is_whole is None or not (is_whole or method == "get_tuple"):
            return None
        # Bypass the hooks, which `InMemorySaver` has like any other saver.
        with inside(NULL_SCOPE):
            memory = importlib.import_module("langgraph.checkpoint.memory")
            saver = memory.InMemorySaver(serde=self._serde)
            try:
                for change in list(self._changes):
                    change(saver)
                result = getattr(saver, method)(*read.args, **read.kwargs)
                items = list(result) if method == "list" else None
            except Exception:
                return None  # The writes build on something that only the real saver has.
        if items is not None:
            return (_async_items(items) if read.method == "alist" else iter(items),)
        return (result,) if is_whole or result is not None else None


async def _async_items(items: list[Any]) -> Any:
    for item in items:
        yield item
