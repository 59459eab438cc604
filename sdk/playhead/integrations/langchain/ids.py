"""The ids that LangChain invents. They never count, and a replay gets the recorded ones again.

Both are needed: a message is known by its id, so one that comes from a recorded checkpoint must
have the id that the same message got earlier in the replay.
"""

from __future__ import annotations

import sys
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from playhead.boundary.patches import Patches
from playhead.boundary.scope import active_node
from playhead.envelope.values.incidental import UUID, incidental_member, incidental_text
from playhead.integrations.base.library_uuids import ServedUuids


@dataclass(frozen=True)
class Uncounted:
    """A value that is kept for the reader, and takes no part in matching or in the digest."""

    value: Any


def install(patches: Patches) -> None:
    for undo in (
        incidental_member("value", module=__name__),
        incidental_member(
            "id", module="langchain_core.messages", value=rf"(lc_|lc_run--?)?{UUID}(-\d+)?"
        ),
        incidental_member("id", module="langchain_core.documents", value=UUID),
        incidental_text("lc_run-", f"-?{UUID}"),
        incidental_text("lc_", UUID),
    ):
        patches.on_undo(undo)

    def serve_run_ids(module: ModuleType) -> None:
        original = module.uuid7
        for_a_model = served(original, "langchain.message")

        def uuid7(*args: Any, **kwargs: Any) -> Any:
            # Only a model's run id becomes the id of a message.
            wanted = sys._getframe(1).f_code.co_name == "on_chat_model_start"
            return (for_a_model if wanted else original)(*args, **kwargs)

        patches.replace(module, "uuid7", uuid7)

    patches.when_imported("langchain_core.callbacks.manager", serve_run_ids)
    serve_uuid4(patches, "langchain_core.utils.utils")
    serve_uuid4(patches, "langchain_core.vectorstores.in_memory")


def serve_uuid4(patches: Patches, name: str) -> None:
    def replace(module: ModuleType) -> None:
        if vars(module).get("uuid") is uuid:
            patches.replace(module, "uuid", ServedUuids(uuid, lambda: name))
        if "uuid4" in vars(module):
            patches.replace(module, "uuid4", served(module.uuid4, name))

    patches.when_imported(name, replace)


def served(make: Callable[..., uuid.UUID], reader: str) -> Callable[..., uuid.UUID]:
    def make_or_serve(*args: Any, **kwargs: Any) -> uuid.UUID:
        fresh = make(*args, **kwargs)
        if (node := active_node()) is None:
            return fresh
        text = node.read("uuid", reader, lambda: str(fresh), clock=False)
        return fresh if text == str(fresh) else type(fresh)(text)

    return make_or_serve
