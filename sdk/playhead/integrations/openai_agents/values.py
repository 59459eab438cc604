"""Keeps the SDK's generated ids out of comparisons, and its clients and context unrecorded."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

from playhead.boundary.scope import active_node
from playhead.envelope.values.kinds.registered import register_type, registration_for
from playhead.integrations import Patches, incidental_member, incidental_text


def install(patches: Patches, agents: ModuleType) -> None:
    # This is `prompt_cache_key`, which is sent to the official URL only.
    for grouping in ("run", "session", "group", "conversation"):
        patches.on_undo(incidental_text(f"agents-sdk:{grouping}:", "[0-9a-f]{32}"))
    # A local sandbox's temporary folder is named in the prompt.
    patches.on_undo(incidental_text("/sandbox-local-", "[a-z0-9_]{8}"))
    patches.when_imported(
        "agents.sandbox.session.snapshot_lifecycle", partial(_serve_manifest_digest, patches)
    )
    patches.on_undo(incidental_member("input_id", module="agents"))

    _keep_only(agents.RunErrorDetails, lambda _: None)
    # A bare object is opaque: it is listed as unchecked, and no stub can return it.
    _keep_only(agents.RunContextWrapper, lambda _: object())
    _keep_only(agents.RunState, lambda _: object())
    _keep_only(agents.AgentBase, lambda agent: {"name": agent.name, "rest": object()})
    result_type = agents.result.RunResultBase
    _keep_only(result_type, lambda result: {"final_output": result.final_output, "rest": object()})


def _serve_manifest_digest(patches: Patches, lifecycle: ModuleType) -> None:
    """Record and replay the sandbox's manifest digest, which depends on a temporary path."""
    # The digest is passed to a child program, whose input must match in a replay.

    @patches.around(lifecycle, "resume_manifest_digest")
    def digest(original: Any, session: Any) -> Any:
        if (node := active_node()) is None or not node.executes:
            return original(session)
        return node.read("tempfile", lifecycle.__name__, partial(original, session), clock=False)


def _keep_only(cls: type[Any], encode: Callable[[Any], object]) -> None:
    if registration_for(cls) is None:
        register_type(cls, encode, lambda _: None)
