"""Collects the per-run settings that a tool or a retriever can read, for `Call.context`."""

from __future__ import annotations

import sys
from typing import Any

_OWN_PREFIXES = ("__", "checkpoint_")
_OWN_KEYS = frozenset({"message_history", "run_id"})


def run_settings(config: Any = None) -> dict[str, Any]:
    """Return the application's keys of `configurable`, and LangGraph's runtime context."""
    # Any code can look up the enclosing config, so it is included even if it is not passed in.
    enclosing = sys.modules["langchain_core.runnables.config"].var_child_runnable_config.get()
    given = (each.get("configurable") for each in (config, enclosing) if isinstance(each, dict))
    configurable: dict[Any, Any] = next(filter(None, given), {})
    return {
        "configurable": {
            key: value
            for key, value in configurable.items()
            if key not in _OWN_KEYS and not str(key).startswith(_OWN_PREFIXES)
        },
        "context": getattr(configurable.get("__pregel_runtime"), "context", None),
    }
