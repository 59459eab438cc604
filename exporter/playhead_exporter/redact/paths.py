"""Parses field paths such as `customer.address`, and matches them against nested keys."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

# The state of matching: the keys left in each partly matched path. `()` means a full match.
PathState = frozenset[tuple[str, ...]]

START: PathState = frozenset()

_MAX_STEPS = 32
_MAX_CACHED = 4096


def parse_path(path: str) -> tuple[str, ...]:
    """Split a field path into its normalised keys. Raises ValueError if it is malformed."""
    dotted = re.sub(r"\[\*?\]", "", path).removeprefix("$.").removeprefix(".")
    steps = tuple(map(_folded, dotted.split(".")))
    if re.search(r"[\[\]]", dotted) or any(step.isdigit() for step in steps):
        problem = "has an index, but a path covers every item of a list"
    elif not all(steps) or len(steps) > _MAX_STEPS or not "".join(steps).strip("*"):
        problem = "is not a path"
    else:
        return steps
    raise ValueError(
        f'The redaction rule "field:{path}" {problem}. '
        'Write names joined by dots, such as "field:customer.address" or "field:orders.*.name".'
    )


def _folded(name: str) -> str:
    """Normalise a key, so that first_name, firstName and First-Name are equal."""
    return name.lower().replace("_", "").replace("-", "").replace(" ", "")


class FieldPaths:
    """Matches a set of field paths, one key at a time.

    A path may begin at any depth. Lists are transparent: `a.b` and `a.*.b` both match `a[0].b`.
    """

    def __init__(self, paths: Iterable[str]) -> None:
        self._whole = frozenset(map(parse_path, paths))
        self._steps: dict[tuple[PathState, str], PathState] = {}

    def __bool__(self) -> bool:
        return bool(self._whole)

    def into(self, progress: PathState, key: str) -> PathState:
        """Return the match state after descending into `key`. A dotted key counts as several."""
        result = self._steps.get((progress, key))
        if result is None:
            result = self._step(progress, key)
            if len(key) < 100:
                if len(self._steps) >= _MAX_CACHED:
                    self._steps = {}
                self._steps[progress, key] = result
        return result

    def covers(self, name: str) -> bool:
        """Whether a path matches a flat name: `customer.name`, or a form's `customer[name]`."""
        dotted = name.replace("[]", "").replace("[", ".").replace("]", "")
        return bool(self._whole) and () in self.into(START, dotted)

    def into_list(self, progress: PathState) -> PathState:
        return progress | {rest[1:] for rest in progress if rest[0] == "*"}

    def _step(self, progress: PathState, key: str) -> PathState:
        for name in _folded(key).split("."):
            if name.isdigit():  # a flattened list, or a map by id
                progress = self.into_list(progress)
            else:
                progress = frozenset(
                    after for rest in progress | self._whole for after in _advanced(rest, name)
                )
            if () in progress:
                break
        return progress


def _advanced(rest: tuple[str, ...], name: str) -> list[tuple[str, ...]]:
    if rest[0] == "**":
        return [rest, *_advanced(rest[1:], name)] if len(rest) > 1 else [()]
    return [rest[1:]] if fnmatchcase(name, rest[0]) else []
