"""Hooks SQLAlchemy where the statements that it sends depend on the process."""

from __future__ import annotations

from functools import partial
from types import ModuleType
from typing import Any

from playhead.boundary.patches import Patches
from playhead.integrations.databases.orm import process_state, sets

_ASKS_ONCE = "_load_pg_am_btree_oid"


def install(patches: Patches, coercions: ModuleType) -> None:
    @patches.around(coercions.InElementImpl, "_literal_coercion")
    def coerce(original: Any, self: Any, element: Any, *args: Any, **kwargs: Any) -> Any:
        return original(self, sets.in_order(element), *args, **kwargs)

    patches.when_imported("sqlalchemy.dialects.postgresql.base", partial(_for_reflection, patches))


def _for_reflection(patches: Patches, module: ModuleType) -> None:
    """Store in each run the one thing that reflection asks only once for each engine."""

    def load(original: Any, dialect: Any, connection: Any) -> Any:
        oid = process_state.recorded_fact("SQLAlchemy's reflection", _ASKS_ONCE)
        oid = oid or process_state.as_setup(original, dialect, connection)
        process_state.store_fact("SQLAlchemy's reflection", _ASKS_ONCE, oid)
        return oid

    if hasattr(module.PGDialect, _ASKS_ONCE):
        patches.around(module.PGDialect, _ASKS_ONCE)(load)
