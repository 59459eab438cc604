"""Installs each hook when its library is imported, and reports incompatible library versions."""

import contextlib
import importlib
import sys
from collections.abc import Collection
from functools import partial
from types import ModuleType

from playhead.boundary.patches import Patches
from playhead.boundary.scope import ProcessState, active_scope
from playhead.boundary.system import files
from playhead.boundary.warning_log import warn_once
from playhead.recorder.lock import process_lock
from playhead.runtime.hook_table import Hook, all_hooks
from playhead_exporter.otlp import storable
from playhead_exporter.redact import Redactor

_installed: dict[Hook, Patches] = {}
hooked_switches: set[str] = set()
"""The names, as in the `disable` setting, of the hooks that have patched their library."""
incompatibilities: dict[str, str] = {}
"""Why a hook cannot patch the installed version of its library, by its name in `disable`."""
_DISTRIBUTIONS = {
    "agents": "openai-agents",
    "langgraph.pregel": "langgraph",
    "pydantic_ai": "pydantic-ai-slim",
    "llama_index.core": "llama-index-core",
}


def install(
    disable: Collection[str], *, replaying: bool = False, per_request: bool = False
) -> None:
    """Install the hooks that are still missing, and remove those named in `disable`."""
    for hook in all_hooks():
        with process_lock():
            if hook.switch in disable and not (replaying and hook.guards):
                if hook in _installed:
                    _installed.pop(hook).undo()
                    incompatibilities.pop(hook.switch, None)
                    ProcessState.incompatible_hooks.pop(hook.switch, None)
                    ProcessState.integrations.pop(hook.switch, None)
                continue
            is_wanted = (replaying or not hook.replay_only) and (
                per_request or not hook.per_request_only
            )
            if hook in _installed or not is_wanted:
                continue
            patches = _installed[hook] = Patches(partial(_report_incompatible, hook))
        patches.when_imported(hook.module, partial(_install_hook, hook, patches))
    with process_lock():
        if replaying:  # Permanently, since a replay's background work may outlast its run.
            files.switch_on("replay")
        else:
            files.switch_off(None)  # A newly installed file hook starts switched on.


def import_awaited_modules(switch: str) -> None:
    """Import every module that the hooks named `switch` patch, to reveal any incompatibility."""
    for hook, patches in _installed.items():
        if hook.switch == switch:
            importlib.import_module(hook.module)
            for name in patches.awaited:  # The list grows during the loop.
                with contextlib.suppress(ImportError):  # An optional part of the library.
                    importlib.import_module(name)


def _install_hook(hook: Hook, patches: Patches, module: ModuleType) -> None:
    # `httpx2` can be imported as `httpx`, and must not be patched twice. A mock has no name.
    if getattr(module, "__name__", None) == hook.module:
        path, _, name = hook.installer.partition(":")
        if getattr(importlib.import_module(path, "playhead"), name)(patches, module) is False:
            return  # An unrelated module has the same name.
        hooked_switches.add(hook.switch)
        if hook.stubs:
            ProcessState.integrations[hook.switch] = version_of(hook.module)


def _report_incompatible(hook: Hook, error: Exception, installing: bool) -> str:
    """Warn once that a hook failed to patch its library, and return the reason.

    If the hook stubs tools or isolates a replay, this process also refuses to replay from now on.
    """
    library = f"{hook.module} {version_of(hook.module)}".strip()
    cause = storable(Redactor().text(f"{type(error).__name__}: {error}")[:200])
    reason = f"the {hook.switch} hook does not fit {library} ({cause})"
    is_guard = hook.switch == "guard" or hook.guards
    if hook.switch not in incompatibilities:
        incompatibilities[hook.switch] = reason
        effect = "a replay will refuse to run" if is_guard else "some of its calls are not recorded"
        warn_once(f"{reason}, so {effect}", error)
    # A missing HTTP hook needs no mark, because the network guard stops such a replay.
    if hook.stubs or is_guard:
        ProcessState.incompatible_hooks.setdefault("guard" if is_guard else hook.switch, reason)
        # The guard records nothing, so a recording is complete without it.
        if installing and (scope := active_scope()) and (scope.offline or not is_guard):
            scope.incompatible(reason)
    return reason


def version_of(module: str) -> str:
    from importlib import metadata

    stated = getattr(sys.modules.get(module), "__dict__", {}).get("__version__")
    if isinstance(stated, str):
        return stated
    try:
        return metadata.version(_DISTRIBUTIONS.get(module, module))
    except (metadata.PackageNotFoundError, ValueError):
        return ""
