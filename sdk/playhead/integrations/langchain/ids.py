"""Handles the ids that LangChain generates: a replay restores them, and does not compare them.

Not comparing them is not enough. LangChain identifies messages by id, so a message from a recorded
LangGraph checkpoint must have the id that the same message got earlier in the replay.
"""

from __future__ import annotations

import sys
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from playhead.boundary.scope import active_node
from playhead.integrations import UUID, Patches, incidental_member, incidental_text
from playhead.integrations.base.library_uuids import UuidProxy


@dataclass(frozen=True)
class Uncounted:
    """Wraps a value that is recorded, but that a replay does not compare and the digest omits."""

    # Recordings store this class's module and name, so neither may change.

    value: Any


def install(patches: Patches) -> None:
    message_id = rf"(lc_|lc_run--?)?{UUID}(-\d+)?"
    for undo in (
        incidental_member("value", module=__name__),
        incidental_member("id", module="langchain_core.messages", value=message_id),
        incidental_member("id", module="langchain_core.documents", value=UUID),
        incidental_text("lc_run-", f"-?{UUID}"),
        incidental_text("lc_", UUID),
    ):
        patches.on_undo(undo)

    def serve_run_ids(module: ModuleType) -> None:
        original = module.uuid7
        for_a_model = recorded_uuids(original, "langchain.message")

        def uuid7(*args: Any, **kwargs: Any) -> Any:
            # Only a model's run id becomes the id of a message.
            wanted = sys._getframe(1).f_code.co_name == "on_chat_model_start"
            return (for_a_model if wanted else original)(*args, **kwargs)

        patches.replace(module, "uuid7", uuid7)

    patches.when_imported("langchain_core.callbacks.manager", serve_run_ids)
    record_uuid4(patches, "langchain_core.utils.utils")
    record_uuid4(patches, "langchain_core.vectorstores.in_memory")


def record_uuid4(patches: Patches, name: str) -> None:
    """Record and replay the `uuid4` values that the module `name` generates."""

    def replace(module: ModuleType) -> None:
        if vars(module).get("uuid") is uuid:
            patches.replace(module, "uuid", UuidProxy(uuid, lambda: name))
        if "uuid4" in vars(module):
            patches.replace(module, "uuid4", recorded_uuids(module.uuid4, name))

    patches.when_imported(name, replace)


def recorded_uuids(make: Callable[..., uuid.UUID], reader: str) -> Callable[..., uuid.UUID]:
    """Wrap a UUID factory so that its values are recorded under the name `reader`, and replayed."""

    def make_or_serve(*args: Any, **kwargs: Any) -> uuid.UUID:
        fresh = make(*args, **kwargs)
        if (node := active_node()) is None:
            return fresh
        text = node.read("uuid", reader, lambda: str(fresh), clock=False)
        return fresh if text == str(fresh) else type(fresh)(text)

    return make_or_serve
