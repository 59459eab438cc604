"""Decodes JSON data back to Python values, including cycles and shared references."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from . import form
from .budget import DecodeBudget
from .classes import ClassName, candidates, import_module
from .form import ASIDE, MAX_NESTING, TYPE, DecodeError, Json, Tagged, UnavailableError, expect
from .introspection import Class, class_attribute, loaded
from .kinds import BY_TAG
from .opaque import Opaque, type_name
from .stack import with_headroom

T = TypeVar("T")

_UNBUILT: Any = object()

# Each retry of a cycle through a tuple repeats some work, which nested cycles could multiply.
_RETRY_BUDGET = 1_000_000

# The budget charged for searching all the classes of the process for a local or missing one.
_STEPS_PER_SEARCH = 20_000


def decode(data: Json, *, imports: bool, strict: bool = True) -> object:
    """Return new Python objects for encoded data.

    With `imports` the data is trusted: modules may be imported, and no `DecodeBudget` limits it.
    What cannot be rebuilt raises `DecodeError` if `strict`, and otherwise becomes an `Opaque`.
    Malformed data always raises `DecodeError`.
    """
    return run_decoder(lambda: Decoder(imports, strict).value(data))


def run_decoder(walk: Callable[[], T]) -> T:
    try:
        return with_headroom(lambda _: walk(), None)
    except RuntimeError as error:  # Too deep, or no new thread could start.
        raise DecodeError("A recorded value is nested too deeply to decode.") from error


class _Frame:
    """A list, dict or tagged value that is being decoded."""

    __slots__ = ("built", "data", "waiting")

    def __init__(self, data: Json) -> None:
        self.data = data
        self.built = _UNBUILT
        self.waiting: list[list[_Frame]] = []


class _NotYetBuiltError(Exception):
    """Raised when a cycle refers back to an immutable value, such as a tuple, not yet built."""

    def __init__(self, target: _Frame) -> None:
        self.target = target


class Decoder:
    """The state of decoding one value. Each `ValueKind.read` uses it to decode nested values."""

    def __init__(self, imports: bool, strict: bool, *, strict_root: bool = False) -> None:
        self.imports = imports
        self.budget = DecodeBudget(trusted=imports)
        self._strict = strict
        self._strict_root = strict_root
        self._frames: list[_Frame] = []
        self._by_id: dict[int, object] = {}
        self._classes: dict[object, Class | None] = {}
        # Values that may already be referred to, which a retry must not build a second time.
        self._linked: dict[int, _Frame] = {}
        self._retrying = False
        self._retry_budget = _RETRY_BUDGET

    def value(self, data: Json) -> Any:
        cls = type(data)
        if cls is str or cls is int or cls is float or cls is bool or data is None:
            return data
        if self._retrying and (frame := self._linked.get(id(data))) and frame.built is not _UNBUILT:
            return frame.built
        return self._read(_Frame(data))

    def items(self, data: Json) -> list[Any]:
        return list(map(self.value, expect(data, list)))

    def keys(self, data: Json) -> list[Any]:
        """Decode a list of dict keys or set members, and charge the budget for hashing them."""
        keys = self.items(data)
        self.budget.check_keys(keys)
        return keys

    def fields(self, data: Json) -> dict[str, Any]:
        names = map(form.unescape, expect(data, dict))
        return dict(zip(names, map(self.value, data.values()), strict=True))

    def aside(self, data: Json) -> dict[str, Any]:
        """Decode the fields of an "$aside". What cannot be rebuilt always becomes an `Opaque`."""
        strict, self._strict = self._strict, False
        try:
            return self.fields(data)
        finally:
            self._strict = strict

    def shell(self, empty: T) -> T:
        """Register an empty mutable value before decoding its members, so they can refer to it.

        Fill the returned object, and only after all members are decoded: a `read` may be retried.
        """
        frame = self._frames[-1]
        if frame.built is _UNBUILT:
            frame.built = empty
        built: T = frame.built
        return built

    def find_class(
        self,
        node: Tagged,
        in_family: Callable[[Class], bool],
        fits: Callable[[Class], bool] | None = None,
        fallback: Callable[[str], Class] | None = None,
    ) -> Class:
        """Return the class that the tagged value `node` names, if `in_family` accepts it.

        If several local classes have that name, prefer one that `fits` accepts. If no class has it,
        `fallback(name)` creates one.
        """
        wanted = ClassName.read(node)
        shape = tuple(expect(node.get("fields", {}), dict)) if wanted.local and fits else ()
        key = wanted, in_family, shape
        if key not in self._classes:
            found = filter(in_family, candidates(wanted, imports=self.imports))
            self._classes[key] = _best_fit(found, fits if wanted.local else None)
            if self._classes[key] is None or wanted.local:
                self.budget.spend(_STEPS_PER_SEARCH, "too many classes that no module holds")
        cls = self._classes[key]
        if cls is None and fallback is not None:
            cls = self._classes[key] = fallback(wanted.name)
        if cls is None:
            raise UnavailableError(
                f"no such class is loaded, or it is not the kind of class recorded. Import "
                f"{wanted.module} and define the class before replaying, or give it to "
                "playhead.register_type"
            )
        if class_attribute(cls, "__del__") is not None:
            raise UnavailableError(
                "its __del__ would act on recorded state. Give the type to "
                "playhead.register_type, and record again"
            )
        return cls

    def library(self, path: str) -> Class:
        """Return the third-party class at `module:name`, importing it only for trusted data."""
        module = path.partition(":")[0]
        if loaded(path) is None and self.imports:
            import_module(module)
        if (cls := loaded(path)) is None:
            raise UnavailableError(f"{module} is not loaded. Import it before replaying")
        return cls

    def _read(self, frame: _Frame) -> Any:
        data, frames = frame.data, self._frames
        frames.append(frame)
        try:
            self._retry_budget -= self._retrying
            if len(frames) > MAX_NESTING or self._retry_budget < 0:
                raise ValueError("it is nested too deeply")
            if type(data) is list:
                frame.built = self.shell([])
                frame.built[:] = list(map(self.value, data))
            elif TYPE not in expect(data, dict):
                frame.built = self.shell({})
                frame.built.update(dict(zip(data, map(self.value, data.values()), strict=True)))
            else:
                frame.built = self._reader(data[TYPE])(self, data)
                self._note_ids(frame)
        except _NotYetBuiltError as pending:
            if pending.target is frame:
                raise self._malformed("it contains itself") from None
            if frame.built is _UNBUILT:
                raise
            self._note_ids(frame)
            self._linked[id(data)] = frame
            pending.target.waiting.append(frames.copy())
        except UnavailableError as error:
            if self._strict or (self._strict_root and len(frames) == 1):
                raise DecodeError(
                    f"Cannot rebuild the {type_name(data)} at {self._path()}: {error}."
                ) from error.__cause__
            frame.built = Opaque(data)
            self._note_ids(frame)
            return frame.built
        except (DecodeError, RecursionError):
            raise
        except Exception as error:
            if (marker := _redaction_in(data)) is None:
                raise self._malformed(f"{type(error).__name__}: {error}") from error
            return Opaque(data, marker)
        finally:
            frames.pop()
        while frame.waiting:
            self._retry(frame.waiting.pop(0))
        return frame.built

    def _retry(self, frames: list[_Frame]) -> None:
        saved = self._frames, self._retrying
        self._frames, self._retrying = frames[:-1], True
        try:
            self._read(frames[-1])
        finally:
            self._frames, self._retrying = saved

    def _reader(self, tag: str) -> Callable[["Decoder", Tagged], object]:
        if expect(tag, str) in BY_TAG:
            return BY_TAG[tag].read
        if tag not in _LINKS:
            raise UnavailableError("this version of Playhead does not know that tag. Upgrade it")
        return _LINKS[tag]

    def _note_ids(self, frame: _Frame) -> None:
        for number in _ids(frame.data):
            self._by_id[number] = frame.built
            self._linked[id(frame.data)] = frame

    def _cycle(self, node: Tagged) -> object:
        if not 0 < expect(node["up"], int) < len(self._frames):
            raise ValueError("a cycle leads out of the value")
        target = self._frames[-1 - node["up"]]
        self._linked[id(target.data)] = target
        if target.built is not _UNBUILT:
            return target.built
        for frame in self._frames[-1 - node["up"] :]:
            # A retry would pass the application's `decode` a value that is still empty.
            if type(frame.data) is dict and frame.data.get(TYPE) == "registered":
                raise UnavailableError(
                    f"it closes a loop through a {type_name(frame.data)}. Leave that reference out "
                    "in the encode function given to playhead.register_type"
                )
        raise _NotYetBuiltError(target)

    def _ref(self, node: Tagged) -> object:
        if expect(node["to"], int) not in self._by_id:
            # The target may be in a part whose decoding waits for a tuple to be built.
            for frame in self._frames:
                if frame.waiting and frame.built is _UNBUILT:
                    raise _NotYetBuiltError(frame)
            raise UnavailableError("it refers to a value that was not rebuilt")
        return self._by_id[node["to"]]

    def _opaque(self, node: Tagged) -> object:
        expect(node["class"], str)
        reason = form.aside_of(node).get("reason")
        because = f", because {reason}" if type(reason) is str else ""
        raise UnavailableError(
            f"only the name of its type was recorded{because}. Give the type to "
            "playhead.register_type or return plain data, and record again"
        )

    def _malformed(self, problem: str) -> DecodeError:
        return DecodeError(
            f"The recorded data at {self._path()} is malformed, or no longer fits its type "
            f"({problem}). Record the run again."
        )

    def _path(self) -> str:
        pairs = zip(self._frames, self._frames[1:], strict=False)
        return "value" + "".join(_relative_path(outer.data, inner.data) for outer, inner in pairs)


_LINKS: dict[str, Callable[[Decoder, Tagged], object]] = {
    "cycle": Decoder._cycle,
    "ref": Decoder._ref,
    "opaque": Decoder._opaque,
}


def _best_fit(classes: Iterable[Class], fits: Callable[[Class], bool] | None) -> Class | None:
    """Return the first class that the predicate `fits` accepts, or else the first of all."""
    first = None
    for cls in classes:
        if fits is None or fits(cls):
            return cls
        first = cls if first is None else first
    return first


def _ids(data: Json) -> list[int]:
    if type(data) is not dict or TYPE not in data:
        return []
    holders = data, data.get(ASIDE)
    return [each["id"] for each in holders if type(each) is dict and type(each.get("id")) is int]


def _relative_path(outer: Json, inner: Json) -> str:
    """Return the path from `outer` to `inner`, which is nested in it."""
    level = [("", outer)]
    for _ in range(MAX_NESTING):
        below = []
        for path, data in level:
            if data is inner:
                return path
            if type(data) is list:
                below += [(f"{path}[{index}]", item) for index, item in enumerate(data)]
            elif type(data) is dict:
                unnamed = ("fields", "items", "attributes", "extra") if TYPE in data else ()
                for name, item in data.items():
                    below.append((path if name in unnamed else f"{path}.{name}", item))
        level = below
    return ""


def _redaction_in(data: Json) -> str | None:
    """Return a tagged value's text, such as a date's, if it holds a redaction marker, else None."""
    if type(data) is dict:
        for name in "value", "base64", "hex", "name":
            if type(text := data.get(name)) is str and "[REDACTED:" in text:
                return text
    return None
