"""Names a class so that another process can find it, and finds a class by such a name."""

import importlib
import os
from collections.abc import Iterator
from typing import NamedTuple
from weakref import ref

from . import introspection
from .form import ASIDE, Tagged, UnavailableError, aside_of, expect, set_aside
from .introspection import Class, class_in, declared_module, module_namespace, qualname

_MAIN = ("__main__", "__mp_main__")

# For each local class name: the class last encoded under it, and the newest class that had the name
# at that moment.
_encoded: dict[tuple[str, str], tuple[ref[Class], ref[Class]]] = {}


class ClassName(NamedTuple):
    module: str
    name: str
    main: bool = False
    """Whether the class was defined in the program's entry script."""
    local: bool = False
    """Whether the class is unreachable by name from its module, as when a function defines it."""

    @staticmethod
    def read(node: Tagged) -> "ClassName":
        aside = aside_of(node)
        module, name = expect(aside["module"], str), expect(node["class"], str)
        return ClassName(module, name, "main" in aside, "local" in aside)

    def write(self) -> Tagged:
        node = {"class": self.name, ASIDE: {"module": self.module}}
        return set_aside(node, main=self.main or None, local=self.local or None)


def module_name(cls: Class) -> str:
    """Return the name under which the class's module can be imported."""
    module = declared_module(cls)
    return importable_name(module) if module in _MAIN else module


def full_name(cls: Class) -> str:
    module = module_name(cls)
    return qualname(cls) if module == "builtins" else f"{module}.{qualname(cls)}"


def remember(cls: Class) -> ClassName:
    """Return a class's name for encoding. Remember a local class, so that decoding can find it."""
    declared, module, name = declared_module(cls), module_name(cls), qualname(cls)
    local = class_in(declared, name) is not cls
    if local:
        key = module, name

        def forget(dead: ref[Class]) -> None:
            if _encoded.get(key, (None,))[0] is dead:
                _encoded.pop(key, None)

        _encoded[key] = ref(cls, forget), ref(_same_definition(cls)[-1])
    return ClassName(module, name, declared in _MAIN, local)


def candidates(wanted: ClassName, *, imports: bool) -> Iterator[Class]:
    """Yield the classes that may be `wanted`, likeliest first. The slow searches come last."""
    if wanted.local:
        yield from _remembered(wanted)
        yield from _search_all_classes(wanted)
    yield from _held_by_modules(wanted)
    if imports and not module_namespace(wanted.module):
        import_module(wanted.module)
        yield from _held_by_modules(wanted)
    yield from _search_all_classes(wanted)


def import_module(name: str) -> None:
    try:
        importlib.import_module(name)
    except RecursionError:
        raise
    except (Exception, SystemExit) as error:
        raise UnavailableError(
            f"importing {name} failed ({type(error).__name__}: {error}). Make it importable, or "
            "give the type to playhead.register_type"
        ) from error


def importable_name(main: str) -> str:
    """Return the name under which the main script, such as `__main__`, could be imported."""
    members = module_namespace(main)
    name = (introspection.instance_dict(members.get("__spec__")) or {}).get("name")
    if type(name) is str and name not in _MAIN:
        return name
    file = members.get("__file__")
    return os.path.splitext(os.path.basename(file))[0] if type(file) is str else "__main__"


def _held_by_modules(wanted: ClassName) -> Iterator[Class]:
    scripts = [main for main in _MAIN if wanted.main or importable_name(main) == wanted.module]
    for module in wanted.module, *scripts:
        if (cls := class_in(module, wanted.name)) is not None:
            yield cls


def _remembered(wanted: ClassName) -> Iterator[Class]:
    entry = _encoded.get((wanted.module, wanted.name))
    if entry is None or (cls := entry[0]()) is None:
        return
    # A replay runs the defining function again, and its `except` names the newly made class.
    newest_first = _same_definition(cls)[::-1]
    then_newest = entry[1]()
    for newer in newest_first:
        if newer is then_newest or newer is cls:
            break
        yield newer
    yield cls
    yield from newest_first


def _same_definition(cls: Class) -> list[Class]:
    """Return all the classes that the same `class` statement has created, oldest first."""
    module, name, base = declared_module(cls), qualname(cls), introspection.layout_base(cls)
    if base is None or class_in(module, name) is cls:
        return [cls]
    return [
        sibling
        for parent in _same_definition(base)
        for sibling in type.__subclasses__(parent)
        if qualname(sibling) == name and declared_module(sibling) == module
    ] or [cls]


def _search_all_classes(wanted: ClassName) -> Iterator[Class]:
    """Yield every class of that name in the process, by a walk of all subclasses of `object`."""
    pending: list[Class] = [object]
    seen = set()
    while pending:
        if id(cls := pending.pop()) in seen:
            continue
        seen.add(id(cls))
        if qualname(cls) == wanted.name and (
            module_name(cls) == wanted.module or (wanted.main and declared_module(cls) in _MAIN)
        ):
            yield cls
        pending.extend(type.__subclasses__(cls))
