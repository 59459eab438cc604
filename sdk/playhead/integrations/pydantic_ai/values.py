"""Keeps Pydantic AI's generated ids and times out of comparisons, and `RunContext` unrecorded."""

from __future__ import annotations

from types import ModuleType

from playhead.envelope.values.kinds.registered import register_type, registration_for
from playhead.integrations import Patches, incidental_member, incidental_text

_UUID7 = r"[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}"
_IDS = (
    *("run_id", "_run_id", "conversation_id", "_conversation_id"),
    *("revision", "record_id", "enqueue_id"),
)
_TIMES = ("timestamp", "request_timestamp", "duration")
_VOLATILE_FIELDS = (*_TIMES, "provider_url", "history_digest", "_traceparent_value", "_state")


def install(patches: Patches, pydantic_ai: ModuleType) -> None:
    # A call gets this id where the provider sends none.
    patches.on_undo(incidental_text("pyd_ai_", "[0-9a-f]{32}"))
    for name in _IDS:
        patches.on_undo(incidental_member(name, module="pydantic_ai", value=_UUID7))
    for name in _VOLATILE_FIELDS:
        patches.on_undo(incidental_member(name, module="pydantic_ai"))
    # This is put on whatever exception ends a run.
    patches.on_undo(incidental_member("_pydantic_ai_conversation"))

    # A bare object is opaque: it is listed as unchecked, and no stub can return it.
    if registration_for(pydantic_ai.RunContext) is None:
        register_type(pydantic_ai.RunContext, lambda _: object(), lambda _: None)
