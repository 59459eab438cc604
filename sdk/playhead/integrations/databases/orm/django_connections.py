"""Hooks Django's database connections, so that a new one and a reused one replay alike."""

from __future__ import annotations

import functools
import sys
from types import ModuleType
from typing import Any

from playhead.boundary.patches import Patches
from playhead.integrations.base.subclasses import for_each_subclass
from playhead.integrations.databases.orm import django_models, process_state
from playhead.integrations.databases.scopes import current_scope


def install(patches: Patches, _: ModuleType) -> None:
    for name, installer in (
        ("db.backends.base.base", _install_for_connections),
        ("db.backends.base.features", _install_for_features),
        ("db.models.lookups", django_models.install_for_lookups),
        ("contrib.contenttypes.models", django_models.install_for_content_types),
        ("contrib.sites.models", django_models.install_for_sites),
    ):
        patches.when_imported(f"django.{name}", functools.partial(installer, patches))
    if (registry := sys.modules.get("django.apps.registry")) and hasattr(registry, "apps"):
        django_models.hook_defaults(patches, registry.apps)


def _install_for_connections(patches: Patches, module: ModuleType) -> None:
    base = module.BaseDatabaseWrapper

    @patches.around(base, "connect")
    def connect(original: Any, self: Any) -> None:
        process_state.note_connected(self)
        process_state.as_setup(original, self)

    def ensure_connection(self: Any, *, original: Any) -> None:
        if process_state.has_outlived_its_replay(self) and not self.in_atomic_block:
            process_state.muted(self._close)
            self.connection = None
        original(self)

    patches.instead(base, "ensure_connection", ensure_connection)

    def is_usable(original: Any, self: Any) -> Any:
        if current_scope().offline:
            return self.connection is not None and not getattr(self.connection, "closed", False)
        return process_state.muted(original, self)

    def visit(cls: Any) -> None:
        if "is_usable" in vars(cls):
            patches.around(cls, "is_usable")(is_usable)
        # SQLite's also sends its PRAGMAs.
        if "get_new_connection" in vars(cls) and cls.vendor != "sqlite":
            patches.around(cls, "get_new_connection")(process_state.as_part_of_the_run)
        _treat_probes_as_setup(patches, cls)

    for_each_subclass(patches, base, visit)


def _install_for_features(patches: Patches, module: ModuleType) -> None:
    visit = functools.partial(_treat_probes_as_setup, patches)
    visit(module.BaseDatabaseFeatures)
    for_each_subclass(patches, module.BaseDatabaseFeatures, visit)


def _treat_probes_as_setup(patches: Patches, cls: type) -> None:
    """Hook the cached properties that ask the server something, such as whether it has JSON."""
    for attribute in list(vars(cls).values()):
        is_cached = type(attribute).__name__ == "cached_property"
        code = getattr(getattr(attribute, "func", None), "__code__", None) if is_cached else None
        if code and not {"cursor", "temporary_connection"}.isdisjoint(code.co_names):
            patches.around(attribute, "func")(process_state.as_setup)
