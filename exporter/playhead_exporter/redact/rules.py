"""The user's redaction rules: parsing them, and naming them in a recording."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from playhead_exporter.errors import PlayheadError
from playhead_exporter.redact.paths import parse_path
from playhead_exporter.redact.regex_analysis import is_cheap, reveals_matches, source_of

Function = Callable[[str], str]
RuleItem = str | re.Pattern[str] | Function

KINDS = ("email", "iban", "card", "ssn", "phone")  # in the order in which they are looked for
_SPELLINGS = {
    "credentials": ("credential", "secret"),
    "email": ("email", "mail", "emailaddress", "emailaddresse"),
    "phone": ("phone", "phonenumber", "telephone", "telephonenumber", "tel"),
    "card": ("card", "cardnumber", "creditcard", "creditcardnumber", "paymentcard"),
    "iban": ("iban",),
    "ssn": ("ssn", "socialsecurity", "socialsecuritynumber"),
}
_CHOICES = (
    'Give "credentials", "email", "phone", "card", "iban", "ssn", "field:customer.address", '
    '"pattern:REGEX", a compiled pattern, or a function from text to text.'
)
_MAX_RECORDED = 256


class RuleFailedError(PlayheadError):
    """A user's rule failed, so the value that it was given must not be stored."""


@dataclass(frozen=True)
class Rules:
    """The personal data to remove. Credentials are removed whatever the rules are."""

    kinds: tuple[str, ...] = ()
    fields: tuple[str, ...] = ()
    patterns: tuple[re.Pattern[str], ...] = ()
    functions: tuple[Function, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.kinds or self.fields or self.patterns or self.functions)

    @classmethod
    def parse(cls, items: "Rules | RuleItem | Iterable[RuleItem] | None") -> "Rules":
        """Parse the setting `redact=[...]`. Raises ValueError for an unknown or malformed item."""
        if isinstance(items, Rules):
            return items
        if items is None:
            return cls()
        many = isinstance(items, Iterable) and not isinstance(items, str | bytes)
        found: dict[str, list[Any]] = {"kind": [], "field": [], "pattern": [], "function": []}
        for item in items if many else [items]:  # type: ignore[union-attr]
            family, rule = _parse(item)
            if rule not in found[family]:
                found[family].append(rule)
        kinds = tuple(kind for kind in KINDS if kind in found["kind"])
        return cls(kinds, *(tuple(found[family]) for family in ("field", "pattern", "function")))

    @classmethod
    def from_names(
        cls, names: Iterable[str], configured: "Rules | None" = None
    ) -> tuple["Rules", tuple[str, ...]]:
        """Rebuild the rules that a recording lists. Also return the names that cannot be rebuilt.

        Functions, patterns whose source was not stored, and patterns that could be slow must be in
        this process's rules, `configured`. A name that this version lacks cannot be rebuilt.
        """
        own = (configured or cls())._named()
        items: list[RuleItem] = []
        missing = []
        for position, name in enumerate(dict.fromkeys(names)):
            if mine := [item for known, item in own if known == name]:
                items += mine
            elif position < _MAX_RECORDED and _is_safe(name):
                items.append(name)
            else:
                missing.append(str(name))
        return cls.parse(items), tuple(missing)

    @property
    def names(self) -> tuple[str, ...]:
        """The rule names to record. A pattern whose source holds personal data gets a number."""
        return tuple(dict.fromkeys(name for name, _ in self._named()))

    @property
    def items(self) -> tuple[RuleItem, ...]:
        """The items from which `parse` rebuilds these rules. They may hold personal data."""
        return tuple(item for _, item in self._named())

    def _named(self) -> list[tuple[str, RuleItem]]:
        plain = ["credentials", *self.kinds, *(f"field:{path}" for path in self.fields)]
        named: list[tuple[str, RuleItem]] = [(name, name) for name in plain]
        for number, pattern in enumerate(self.patterns, 1):
            item = f"pattern:{pattern.pattern}"
            named.append((f"private-pattern:{number}" if reveals_matches(pattern) else item, item))
        return named + [(function_name(function), function) for function in self.functions]


def function_name(function: Function) -> str:
    named: Any = getattr(function, "func", function)  # a partial's arguments may be personal
    named = named if hasattr(named, "__qualname__") else type(named)
    return f"function:{getattr(named, '__module__', None) or 'builtins'}.{named.__qualname__}"


def _is_safe(name: object) -> bool:
    """Whether a rule name from an untrusted recording is valid, and cheap to run."""
    if not isinstance(name, str) or len(name) > 2000:
        return False
    try:
        family, rule = _parse(name)
        return family != "pattern" or is_cheap(rule)
    except (ValueError, RecursionError):
        return False


def _parse(item: object) -> tuple[str, Any]:
    if isinstance(item, re.Pattern):
        if not isinstance(item.pattern, str):
            raise ValueError("A redaction pattern must be of text, not of bytes.")
        return "pattern", _compiled(source_of(item))
    if callable(item):
        return "function", item
    if not isinstance(item, str):
        raise ValueError(f"A redaction rule cannot be of type {type(item).__name__}. {_CHOICES}")
    family, colon, rest = item.lstrip().partition(":")
    if colon and family in ("pattern", "regex"):
        return "pattern", _compiled(rest)
    if colon and family in ("field", "path"):
        parse_path(rest.strip())
        return "field", rest.strip()
    if colon and family in ("function", "private-pattern"):
        raise ValueError(f"{item!r} only names a rule. Pass the rule itself, in code.")
    return "kind", _kind(item)


def _kind(item: str) -> str:
    word = re.sub(r"[\s_-]", "", item.lower()).removesuffix("s")
    spelt = {spelling: kind for kind, spellings in _SPELLINGS.items() for spelling in spellings}
    if word in spelt:
        return spelt[word]
    from difflib import get_close_matches

    if close := get_close_matches(word, spelt, 1, 0.7):
        hint = f'Did you mean "{spelt[close[0]]}"? '
    elif re.fullmatch(r"[\w*]+(\.[\w*]+)+", item):
        hint = f'Did you mean "field:{item}"? '
    else:
        hint = ""
    raise ValueError(f"There is no redaction rule {item!r}. {hint}{_CHOICES}")


def _compiled(source: str) -> re.Pattern[str]:
    # No message quotes the source, which may be a list of names.
    try:
        pattern = re.compile(source)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"A redaction pattern is no regular expression: {error}.") from None
    if not source:
        raise ValueError('A redaction pattern is empty. Write one such as "pattern:EMP-\\d+".')
    return pattern
