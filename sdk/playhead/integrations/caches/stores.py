"""Hooks the caches that are used by key: cachetools, async-lru and Django's `LocMemCache`.

A fill begins at a miss, and ends when the same function writes that key.
"""

from __future__ import annotations

import sys
import weakref
from collections.abc import Hashable, MutableMapping
from functools import partial
from itertools import islice
from types import CodeType, FrameType, ModuleType
from typing import Any, NamedTuple

from playhead.boundary.patches import Patches
from playhead.boundary.scope import CallScope, active_node
from playhead.integrations.caches import branches
from playhead.recorder.service.caches import CacheFill, open_fills
from playhead.recorder.service.request import RequestNode

_MAX_OPEN_FILLS = 8
_PLAIN = (type(None), bool, int, float, str, bytes, tuple, list, dict, set)

_origins: dict[int, dict[Hashable, tuple[CodeType | None, object]]] = {}
"""For each cache, by its id, and each key: the function that filled the entry, and its origin."""


class _Entry(NamedTuple):
    cache: object
    held: MutableMapping[Any, Any]
    """The cache's own dictionary, which can be searched without changing the cache."""
    key: Hashable

    def origin(self, code: CodeType | None) -> object:
        """Return the origin for a hit in `code`. Another function would not fill it in a replay."""
        filler, origin = _origins.get(id(self.cache), {}).get(self.key, (None, None))
        return origin if filler is code else None

    def set_origin(self, code: CodeType | None, origin: object) -> None:
        if origin is None:
            _origins.get(id(self.cache), {}).pop(self.key, None)
            return
        if (known := _origins.get(id(self.cache))) is None:
            known = _origins[id(self.cache)] = {}
            weakref.finalize(self.cache, _origins.pop, id(self.cache), None)
        if len(known) > 2 * len(self.held) + 16:
            for evicted in [key for key in list(known) if key not in self.held]:
                known.pop(evicted, None)
        known[self.key] = code, origin

    def is_another_replays(self, node: CallScope, code: CodeType | None) -> bool:
        origin = self.origin(code) if node.offline else None
        return origin is not None and not node.hit_cache(origin)

    def hit(self, node: CallScope, code: CodeType | None) -> None:
        if (origin := self.origin(code)) is not None:
            node.hit_cache(origin)


class _Miss(NamedTuple):
    place: tuple[int, int, Hashable]
    """The ids of the frame and the cache, and the key."""
    offset: int
    method: str


def _begin(node: CallScope, label: object) -> CacheFill | None:
    is_too_deep = next(islice(open_fills(), _MAX_OPEN_FILLS, None), None)
    if not isinstance(node, RequestNode) or node.run.is_full or is_too_deep:
        return None
    fill = CacheFill(node.id)
    fill.label = label
    fill.begin(node, node.run.warm)
    return fill


def _end(node: CallScope, fill: CacheFill | None) -> object:
    """End a fill, and return the origin of its entry."""
    if fill is None:
        return node.fill_cache(bool)[1] if node.offline else None
    return fill if fill.end() else None


def _missed(node: CallScope, entry: _Entry, frame: FrameType, method: str) -> None:
    if branches.may_write(frame.f_code):
        if earlier := _fill_of(node, entry, frame):
            earlier.end()
        _begin(node, _Miss((id(frame), id(entry.cache), entry.key), frame.f_lasti, method))


def _fill_of(node: CallScope, entry: _Entry, frame: FrameType) -> CacheFill | None:
    place = id(frame), id(entry.cache), entry.key
    own = (each for each in open_fills() if each.parent_id == getattr(node, "id", None))
    return next((x for x in own if isinstance(x.label, _Miss) and x.label.place == place), None)


def _wrote(entry: _Entry, frame: FrameType, value: object) -> None:
    origin = None
    if (node := active_node()) is not None:
        fill = _fill_of(node, entry, frame)
        origin = _end(node, fill)
        if fill is not None and isinstance(miss := fill.label, _Miss):
            where = frame.f_code, miss.offset, frame.f_lasti, miss.method == "__getitem__"
            looks_missing = miss.method == "get" and type(value) in _PLAIN and not value
            if looks_missing or not branches.runs_only_after_a_miss(*where):
                origin = None
    entry.set_origin(frame.f_code, origin)


def install_for_cachetools(patches: Patches, module: ModuleType) -> None:
    """Hook the cache classes, on which its decorators are built too."""
    missing = object()

    def entry_of(cache: Any, key: Hashable) -> _Entry:
        return _Entry(cache, cache._Cache__data, key)

    def read(method: str, original: Any, cache: Any, *args: Any, **kwargs: Any) -> Any:
        frame = sys._getframe(2)
        is_internal = frame.f_globals is vars(module)  # An eviction reads the entry too.
        if is_internal or not args or (node := active_node()) is None:
            return original(cache, *args, **kwargs)
        if (entry := entry_of(cache, args[0])).is_another_replays(node, frame.f_code):
            cache.pop(entry.key, None)
        try:
            found = original(cache, *((args[0], missing) if method == "get" else args))
        except KeyError:
            _missed(node, entry, frame, method)
            raise
        if found is missing or (found is False and method == "__contains__"):
            _missed(node, entry, frame, method)
        else:
            entry.hit(node, frame.f_code)
        return (*args, kwargs.get("default"))[1] if found is missing else found

    def write(original: Any, cache: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(cache, *args, **kwargs)
        if args and (frame := sys._getframe(2)).f_globals is not vars(module):
            _wrote(entry_of(cache, args[0]), frame, args[-1])
        return result

    classes = (x for x in vars(module).values() if isinstance(x, type))
    for cls in [each for each in classes if issubclass(each, module.Cache)]:
        for name in vars(cls).keys() & {"get", "__getitem__", "__contains__"}:
            patches.around(cls, name)(partial(read, name))
        for name in vars(cls).keys() & {"__setitem__", "setdefault"}:
            patches.around(cls, name)(write)


def install_for_django(patches: Patches, module: ModuleType) -> None:
    missing = object()

    def entry_of(cache: Any, key: Any, version: Any) -> _Entry:
        # Each thread has a `LocMemCache` of its own, and they share the dictionary.
        return _Entry(cache._cache, cache._cache, cache.make_key(key, version))

    @patches.around(module.LocMemCache, "get")
    def get(original: Any, cache: Any, key: Any, default: Any = None, version: Any = None) -> Any:
        if (node := active_node()) is None:
            return original(cache, key, default, version)
        entry, frame = entry_of(cache, key, version), sys._getframe(2)
        if entry.is_another_replays(node, frame.f_code):
            cache.delete(key, version)
        if (found := original(cache, key, missing, version)) is missing:
            _missed(node, entry, frame, "get")
            return default
        entry.hit(node, frame.f_code)
        return found

    def write(original: Any, cache: Any, key: Any, value: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(cache, key, value, *args, **kwargs)
        version = args[1] if len(args) > 1 else kwargs.get("version")
        _wrote(entry_of(cache, key, version), sys._getframe(2), value)
        return result

    for name in ("set", "add"):
        patches.around(module.LocMemCache, name)(write)


def install_for_async_lru(patches: Patches, module: ModuleType) -> None:
    cls = module._LRUCacheWrapper
    original = cls.__call__

    async def call(cache: Any, /, *args: Any, **kwargs: Any) -> Any:
        fields = (getattr(cache, f"_LRUCacheWrapper__{x}", None) for x in ("cache", "key", "typed"))
        held, key_of, typed = fields
        if held is None or not patches.active:
            return await original(cache, *args, **kwargs)
        key = key_of(*args, **kwargs) if key_of else module._make_key(args, kwargs, typed)
        entry, node = _Entry(cache, held, key), active_node()
        if node is not None and entry.is_another_replays(node, None):
            held.pop(key, None)
        if key in held:
            origin = entry.origin(None)
            value = await original(cache, *args, **kwargs)
            if node is not None and origin is not None:
                node.hit_cache(origin)
            return value
        fill = None if node is None else _begin(node, None)
        # Another request may wait for the same entry, and be the first to go on.
        entry.set_origin(None, fill or (node and _end(node, None)))
        try:
            return await original(cache, *args, **kwargs)
        finally:
            if node is not None:
                _end(node, fill)

    patches.replace(cls, "__call__", call)
