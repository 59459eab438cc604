"""Every hook, and when it goes in. Each waits for its module to be imported."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Collection
from types import ModuleType
from typing import NamedTuple

from playhead.boundary.logged import warn_once
from playhead.boundary.patching import Patches
from playhead.record.locking import process_lock


class Hook(NamedTuple):
    switch: str
    """Its name in the `disable` setting."""
    module: str
    installer: str
    """A function of Playhead's, as `module:name`, that takes `Patches` and the module."""
    replay_only: bool = False


HOOKS = (
    Hook("httpx", "httpx", "integrations.httpx:install"),
    Hook("httpx2", "httpx2", "integrations.httpx:install"),
    Hook("urllib3", "urllib3.connectionpool", "integrations.urllib3:install"),
    Hook("botocore", "botocore.httpsession", "integrations.botocore:install"),
    Hook("aiohttp", "aiohttp", "integrations.aiohttp:install"),
    Hook("clock", "time", "boundary.entropy.clock:install"),
    Hook("clock", "asyncio", "boundary.entropy.clock:install_for_asyncio"),
    Hook("clock", "uvloop", "boundary.entropy.clock:install_for_uvloop"),
    Hook("datetime", "datetime", "boundary.entropy.dates:install"),
    Hook("uuid", "uuid", "boundary.entropy.uuids:install"),
    Hook("uuid", "litellm.types.utils", "integrations.litellm:install_for_ids"),
    Hook("random", "random", "boundary.entropy.randomness:install"),
    Hook("numpy", "numpy.random", "boundary.entropy.numpy_random:install"),
    Hook("input", "builtins", "boundary.entropy.keyboard:install"),
    Hook("threads", "threading", "boundary.threads:install_for_threads"),
    Hook("threads", "concurrent.futures.thread", "boundary.threads:install_for_executors"),
    Hook("threads", "concurrent.futures", "boundary.futures:install"),
    Hook("threads", "multiprocessing.pool", "boundary.threads:install_for_pools"),
    Hook("threads", "queue", "boundary.queues:install"),
    Hook("threads", "anyio._backends._asyncio", "boundary.threads:install_for_anyio"),
    Hook("tasks", "asyncio", "boundary.tasks:install_for_asyncio"),
    Hook("tasks", "uvloop", "boundary.tasks:install_for_uvloop"),
    Hook("timers", "time", "boundary.timers:install_for_sleep"),
    Hook("timers", "threading", "boundary.timers:install_for_conditions"),
    Hook("timers", "threading", "boundary.timers:install_for_joins"),
    Hook("timers", "asyncio", "boundary.timers:install_for_asyncio"),
    Hook("timers", "uvloop", "boundary.timers:install_for_uvloop"),
    Hook("timers", "queue", "boundary.timers:install_skew", replay_only=True),
    Hook("processes", "multiprocessing.process", "boundary.processes:install_for_processes"),
    Hook("processes", "multiprocessing.pool", "boundary.processes:install_for_pools"),
    Hook("processes", "concurrent.futures.process", "boundary.processes:install_for_executors"),
    Hook("guard", "socket", "replay.guard:install", replay_only=True),
    Hook("guard", "ssl", "replay.guard:install_for_ssl", replay_only=True),
    Hook("guard", "asyncio", "replay.guard:install_for_asyncio", replay_only=True),
    Hook(
        "guard",
        "litellm.rust_bridge.runtime",
        "integrations.litellm:install_for_native_calls",
        replay_only=True,
    ),
    Hook("guard", "uvloop", "replay.guard:install_for_uvloop", replay_only=True),
)

# The guard is lifted by `allow_hosts=`, in the replay that asks, and never by a setting.
SWITCHES = tuple(dict.fromkeys(hook.switch for hook in HOOKS if hook.switch != "guard"))

_installed: dict[Hook, Patches] = {}
broken: dict[Hook, str] = {}
"""The hooks that did not fit their module, and why."""


def install(disable: Collection[str], *, replaying: bool = False) -> None:
    """Put in the hooks that are not yet in, and take out those that are now disabled."""
    import wrapt

    for hook in HOOKS:
        with process_lock():
            if hook.switch in disable:
                if hook in _installed:
                    _installed.pop(hook).undo()
                continue
            if hook in _installed or (hook.replay_only and not replaying):
                continue
            patches = _installed[hook] = Patches()
        wrapt.register_post_import_hook(_installer(hook, patches), hook.module)


def _installer(hook: Hook, patches: Patches) -> Callable[[ModuleType], None]:
    def run(module: ModuleType) -> None:
        # `httpx2` can stand in for `httpx`, and must not be hooked twice.
        if not patches.active or module.__name__ != hook.module:
            return
        path, _, name = hook.installer.partition(":")
        try:
            getattr(importlib.import_module(f"playhead.{path}"), name)(patches, module)
        except Exception as error:
            patches.undo()
            version = vars(sys.modules[hook.module.partition(".")[0]]).get("__version__", "")
            broken[hook] = f"the hook for {hook.module} {version} does not fit ({error!r})"
            warn_once(f"{broken[hook]}, so its calls are not recorded", error)

    return run
