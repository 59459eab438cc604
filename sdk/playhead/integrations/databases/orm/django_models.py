"""Hooks Django's models: their process-wide caches, their defaults, and look-ups in a set.

A run stores each `ContentType` and `Site` that it asks for, whether or not the cache had it. The
query that filled the cache would not do, since several different queries fill the same entry.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from playhead.boundary.patches import Patches
from playhead.boundary.scope import active_node
from playhead.integrations.databases.orm import process_state, sets


def _cached_row(manager: Any, key: object, find: Callable[[], Any]) -> Any:
    """Return the recorded row for `key` in a replay. Otherwise `find` it, and store it."""
    if active_node() is None:
        return find()
    return _recorded_row(manager, key) or _store_row(manager, key, process_state.as_setup(find))


def _recorded_row(manager: Any, key: object) -> Any:
    fields = process_state.recorded_fact(manager.model.__name__, (manager.db, key))
    return fields and manager.model.from_db(manager.db, list(fields), list(fields.values()))


def _store_row(manager: Any, key: object, row: Any) -> Any:
    fields = {each.attname: getattr(row, each.attname) for each in row._meta.concrete_fields}
    process_state.store_fact(manager.model.__name__, (manager.db, key), fields)
    return row


def install_for_content_types(patches: Patches, module: ModuleType) -> None:
    manager = module.ContentTypeManager

    def key_of(self: Any, model: Any, for_concrete_model: bool) -> tuple[str, str]:
        options = self._get_opts(model, for_concrete_model)
        return options.app_label, options.model_name

    @patches.around(manager, "get_for_id")
    def get_for_id(original: Any, self: Any, id: Any) -> Any:
        return _cached_row(self, str(id), lambda: original(self, id))

    @patches.around(manager, "get_by_natural_key")
    def get_by_natural_key(original: Any, self: Any, app_label: str, model: str) -> Any:
        return _cached_row(self, (app_label, model), lambda: original(self, app_label, model))

    @patches.around(manager, "get_for_model")
    def get_for_model(original: Any, self: Any, model: Any, for_concrete_model: bool = True) -> Any:
        key = key_of(self, model, for_concrete_model)
        return _cached_row(self, key, lambda: original(self, model, for_concrete_model))

    @patches.around(manager, "get_for_models")
    def get_for_models(
        original: Any, self: Any, *models: Any, for_concrete_models: bool = True
    ) -> Any:
        keys = {model: key_of(self, model, for_concrete_models) for model in models}
        found = {model: _recorded_row(self, key) for model, key in keys.items()}
        if all(found.values()):
            return found
        found = process_state.as_setup(
            original, self, *models, for_concrete_models=for_concrete_models
        )
        return {model: _store_row(self, keys[model], row) for model, row in found.items()}


def install_for_sites(patches: Patches, module: ModuleType) -> None:
    @patches.around(module.SiteManager, "get_current")
    def get_current(original: Any, self: Any, request: Any = None) -> Any:
        site_id = getattr(sys.modules["django.conf"].settings, "SITE_ID", "")
        key = str(site_id) if site_id or request is None else request.get_host()
        return _cached_row(self, key, lambda: original(self, request))


def install_for_lookups(patches: Patches, module: ModuleType) -> None:
    @patches.around(module.In, "get_prep_lookup")
    def get_prep_lookup(original: Any, self: Any) -> Any:
        self.rhs = sets.in_order(self.rhs)  # `prefetch_related` asks for a set of keys.
        return original(self)

    def sort_json_words(operations: ModuleType) -> None:
        owner, name = operations.DatabaseOperations, "jsonfield_datatype_values"
        patches.replace(owner, name, dict.fromkeys(sorted(getattr(owner, name))).keys())

    patches.when_imported("django.db.backends.sqlite3.operations", sort_json_words)


def hook_defaults(patches: Patches, apps: Any) -> None:
    """Hook the clock in `default=date.today`, in the models that are older than the hooks."""
    for model in [model for app in list(apps.all_models.values()) for model in app.values()]:
        for field in model._meta.local_fields:
            if (hook := process_state.hooked(field.default)) is not field.default:
                patches.replace(field, "_get_default", hook)
