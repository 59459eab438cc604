"""Gives SQLAlchemy's flush a fixed order where it has none.

A flush keeps its objects in sets, which iterate by memory address. That decides the order of the
rows in a many-to-many INSERT, for example. Inside a run, those sets iterate by primary key instead.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import Any

from playhead.boundary.patches import Patches
from playhead.boundary.scope import active_node


def _place(member: Any) -> tuple[str, bool, str, int]:
    """Return a sort key for an object's state, or for one of the flush's actions."""
    state = getattr(member, "state", member)
    identity = getattr(state, "key", None)
    return (
        repr(getattr(member, "sort_key", "")),
        getattr(member, "isdelete", False),
        f"{state.class_.__name__}{identity[1]!r}" if isinstance(identity, tuple) else "",
        getattr(state, "insert_order", None) or 0,
    )


class _SortedSet(set[Any]):
    def __iter__(self) -> Iterator[Any]:
        return iter(sorted(super().__iter__(), key=_place))

    def pop(self) -> Any:
        self.remove(first := min(super().__iter__(), key=_place))
        return first


def _new_set(members: Iterable[Any] = ()) -> set[Any]:
    return set(members) if active_node() is None else _SortedSet(members)


def install(patches: Patches, module: ModuleType) -> None:
    patches.replace(module, "set", _new_set)

    @patches.around(module.UOWTransaction, "execute")
    def execute(original: Any, flush: Any) -> None:
        if active_node() is not None:  # These load the collections that a deletion cascades to.
            actions = sorted(flush.presort_actions.items(), key=lambda x: x[0][0].sort_key)
            flush.presort_actions = dict(actions)
        original(flush)

    @patches.around(module.UOWTransaction, "get_attribute_history")
    def history(original: Any, flush: Any, state: Any, key: str, *args: Any, **kwargs: Any) -> Any:
        found = original(flush, state, key, *args, **kwargs)
        is_set = isinstance(state.dict.get(key), set) and state.manager[key].impl.uses_objects
        if not (found and is_set) or active_node() is None:
            return found
        return type(found)(*(sorted(states, key=_place) for states in found))
