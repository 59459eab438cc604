"""Nothing that users rely on changes by accident."""

import inspect

import pytest

from tests.interface import surface


def lines_of(listing):
    """Each line with its heading. Arguments repeat, so those are numbered."""
    found = set()
    for section in listing.split("\n\n"):
        title, *lines = map(str.strip, section.splitlines())
        found.add(title)
        for place, line in enumerate(lines, 1):
            found.add(f"{title}: {line} {place}" if "ARGUMENT" in line else f"{title}: {line}")
    return found


def test_the_public_names_are_those_of_the_listing():
    promised, now = lines_of(surface.LISTING.read_text()), lines_of(surface.listing())
    changes = [f"- {each}" for each in sorted(promised - now)]
    changes += [f"+ {each}" for each in sorted(now - promised)]
    advice = (
        "A line with - is gone or has changed. Unless the change only adds something optional, "
        "that breaks users' code: keep the old form working beside the new.\n"
        "A line with + is new. If it is for Playhead's own use, begin its name with _, or list it "
        "as internal in surface.py.\n"
        "To accept the rest, run `python -m tests.interface.surface`, and describe it in docs/."
    )
    if changes:
        pytest.fail("\n".join(["The public interface differs:", *changes, advice]), pytrace=False)


def test_each_member_that_is_called_internal_exists():
    stale = [
        f"{title}.{name}"
        for title, (cls, internal) in surface.TYPES.items()
        for name in set(internal.split()) - surface.members(cls)
    ]
    assert stale == []


def test_help_explains_each_public_function_and_class():
    values = [getattr(module, name) for module, names in surface.MODULES.items() for name in names]
    for cls, internal in surface.TYPES.values():
        values += [cls, *map(vars(cls).get, surface.members(cls) - set(internal.split()))]
    explained = [each for each in values if inspect.isfunction(each) or inspect.isclass(each)]
    assert [each.__qualname__ for each in explained if not each.__doc__] == []
