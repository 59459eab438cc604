"""Sets placeholders for missing API keys while a project with recordings imports its code.

They last only for those imports or for a replayed test, since other tests use the same keys to
decide whether to skip or to go live.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import pytest

from playhead_pytest.users import FIXTURE, MARKER, recordings_above, text_of

_Context = contextlib.AbstractContextManager[None]

_ROOTS: pytest.StashKey[list[Path]] = pytest.StashKey()


def for_conftests(config: pytest.Config) -> _Context:
    here = config.invocation_params.dir
    found = filter(None, map(recordings_above, {config.rootpath, here}))
    roots = config.stash[_ROOTS] = [recordings.parents[1] for recordings in found]
    if not roots:
        return contextlib.nullcontext()
    files = [root / folder / "conftest.py" for root in roots for folder in ("", "tests")]
    return _while_importing(config, "\n".join(map(text_of, files)))


def for_collecting(collector: pytest.Collector) -> _Context:
    config, in_use = collector.config, bool(collector.config.stash.get(_ROOTS, None))
    if isinstance(collector, pytest.Module):
        source = text_of(collector.path)
        if in_use or f"mark.{MARKER}" in source or FIXTURE in source:
            return _while_importing(config, source)
    elif isinstance(collector, pytest.Directory) and in_use:
        return _while_importing(config, text_of(collector.path / "conftest.py"))
    return contextlib.nullcontext()


def _while_importing(config: pytest.Config, source: str) -> _Context:
    """Return a context manager that sets placeholder API keys while the code `source` is imported.

    It omits keys that the code checks for, which must be seen to be missing, and keys in a `.env`
    file, since `load_dotenv()` would not replace a placeholder.
    """
    folders = {config.rootpath, *config.stash.get(_ROOTS, [])}
    dotenv = "\n".join(text_of(folder / ".env") for folder in folders)
    read = re.findall(r"""(?:getenv\(|environ\.get\(|environ\.setdefault\()\s*["'](\w+)""", source)
    tested = re.findall(r"""["'](\w+)["']\s+(?:not\s+)?in\s+(?:os\.)?environ""", source)
    assigned = re.findall(r"^\s*(?:export\s+)?(\w+)\s*=[ \t]*[^\s#]", dotenv, re.M)
    return placeholder_keys_set([*read, *tested, *assigned])


@contextlib.contextmanager
def placeholder_keys_set(excluded: Iterable[str] = ()) -> Iterator[None]:
    """Set a placeholder for each missing API key during the block, except those in `excluded`."""
    from playhead.runtime import placeholder_env

    keys, holder = placeholder_env.placeholder_keys(None), object()
    for name in excluded:
        keys.pop(name, None)
    placeholder_env.hold(holder, keys)
    try:
        yield
    finally:
        placeholder_env.release(holder)
