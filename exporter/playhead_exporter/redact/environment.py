"""The secrets in this process's environment."""

import os
from collections.abc import Iterator

from playhead_exporter.redact.names import secrecy_of
from playhead_exporter.redact.schemes import find_schemes
from playhead_exporter.redact.values import is_unusual, secret_parts

_last_read: tuple[object, tuple[str, ...]] = (None, ())


def environment_secrets() -> tuple[str, ...]:
    """Returns the same tuple for as long as the environment stays the same."""
    global _last_read
    # Going through os.environ decodes every entry; comparing the dict behind it is far cheaper.
    raw = getattr(os.environ, "_data", os.environ)
    snapshot, secrets = _last_read
    if raw != snapshot:
        snapshot = dict(raw)
        secrets = tuple(secret for secret in _read(snapshot) if is_unusual(secret))
        _last_read = snapshot, secrets
    return secrets


def _read(variables: dict[str, str] | dict[bytes, bytes]) -> Iterator[str]:
    for raw_name, raw_value in variables.items():
        value = os.fsdecode(raw_value).strip()
        secrecy = secrecy_of(os.fsdecode(raw_name))
        # DATABASE_URL and its kin hold a password under a name that does not say so.
        for start, end in secret_parts(value, secrecy) if secrecy else find_schemes(value):
            yield value[start:end]
