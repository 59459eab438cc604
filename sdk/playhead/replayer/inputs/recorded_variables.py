"""Supplies the recorded values of environment variables that are unset during the replay."""

from __future__ import annotations

import os
import re
from functools import partial
from typing import Any

from playhead.boundary.scope import NULL_SCOPE, inside
from playhead.envelope.recording import Recording
from playhead.envelope.values import Json
from playhead.replayer.matching.masks import fits_mask
from playhead.replayer.matching.pseudonym_bindings import PseudonymBindings
from playhead.replayer.network.api_keys import PLACEHOLDER
from playhead.replayer.network.placeholders import fake_secret, fill_markers, secrets_by_tag
from playhead.replayer.options import Options
from playhead_exporter.redact import MARKER, Redactor
from playhead_exporter.redact.secrets.placeholders import placeholder

_HOST = r"(?P<host>\[[0-9a-f:]+\]|[\w.-]+)"
_ADDRESSES = (
    re.compile(rf"(?:://(?:[^/@\s]*@)?|,){_HOST}(?::(?P<port>\d+))?", re.I),
    re.compile(rf"^{_HOST}:(?P<port>\d+)(?:,|$)", re.I),
    re.compile(rf"\b(?:host(?:addr)?|server)\s*=\s*(?:tcp:)?{_HOST}(?P<port>)", re.I),
)
_NAMES_A_HOST = re.compile(
    r"(HOST(NAME|S)?|ADDR(ESS)?|SERVERS?|ENDPOINT|DOMAIN|SOCK(ET)?|IP)$", re.I
)
_LOOPBACK = frozenset({"localhost", "127.0.0.1", "::1"})


class RecordedVariables:
    def __init__(self, recording: Recording, bindings: PseudonymBindings, options: Options) -> None:
        self.recorded: dict[str, str | None] = {}
        startup = (node for run in recording.startup_runs for node in run.nodes)
        for node in reversed((*recording.nodes, *startup)):
            self.recorded |= node.variables
        self.served: dict[str, str] = {}
        self.differences: list[str] = []
        self._bindings, self._read = bindings, set[str]()
        self._from_files: dict[str, str] = {}
        self._own: dict[str, str] | None = None
        """This machine's own value for each tag of a recorded variable. It is made on first use."""
        # A stranger's recording could otherwise have a secret of this machine sent out.
        reaches_out = options.live or options.fallback or options.allow_hosts
        self._is_trusted = recording.trusted
        self._lends_secrets = recording.trusted or not reaches_out
        self._addresses: dict[tuple[str, int | None], str] = {}

    def read(self, name: str, from_file: str | None, redactor: Redactor) -> None:
        """Before a variable is read, set it from the recording if unset, or else compare it."""
        if name in self._read or name not in self.recorded:
            return
        self._read.add(name)
        with inside(NULL_SCOPE):
            recorded, now = self.recorded[name], os.environ.get(name, from_file)
        if from_file is not None:
            self._from_files[name], self._own = from_file, None
        if now is None:
            if recorded is not None and (self._is_trusted or not _names_a_library(name, recorded)):
                value = self._bindings.restore(recorded)
                value = fill_markers(value, partial(fake_secret, variable=name.lstrip(".")))
                self._serve(name, MARKER.sub(f"{PLACEHOLDER}-{name}", value))
        elif now != PLACEHOLDER:
            now = self._bindings.apply(redactor.inbound.data({name: now}).popitem()[1])
            if recorded is None:
                self.differences.append(f"The variable {name} was not set in the recording.")
            elif not fits_mask(recorded, now):
                self.differences.append(f"The variable {name} differs from the recording.")

    def with_secrets(self, data: Json, redactor: Redactor) -> Json:
        """Return a recorded request or result, with a placeholder for each of its secrets.

        A secret that was also in a variable gets the value that the variable has here, if it is
        set, so that the two are still equal. `redactor` learns them, as the recording's did.
        """
        if self._own is None:
            self._own = {}
            with inside(NULL_SCOPE):
                for name, stored in self.recorded.items() if self._lends_secrets else ():
                    now = os.environ.get(name, self._from_files.get(name))
                    if stored and now and name not in self.served:
                        self._own |= secrets_by_tag(stored, now)
        own = self._own

        def stand_in(marker: re.Match[str]) -> str:
            tag = marker["tag"]
            secret = placeholder(marker, own[tag]) if tag in own else fake_secret(marker)
            redactor.inbound.secret(secret)
            return secret

        return fill_markers(data, stand_in)

    def _serve(self, name: str, value: str) -> None:
        # Not with `putenv`: native code and child programs must not find it.
        _variables()[os.fsencode(name)] = os.fsencode(value)
        self.served[name] = value
        for found in (each for pattern in _ADDRESSES for each in pattern.finditer(value)):
            self._addresses[_host(found["host"]), int(found["port"] or 0) or None] = name
        if _NAMES_A_HOST.search(name) and ":" not in value:
            self._addresses[_host(value), None] = name

    def source_of(self, host: str, port: int | None) -> str | None:
        """Return the variable, set from the recording, that holds this address, or None."""
        for (known, its_port), name in self._addresses.items():
            if known == _host(host) and (None in (port, its_port) or port == its_port):
                return name
        return None

    def source_in(self, text: str) -> str | None:
        """Return a variable, set from the recording, whose address is in this URL or command."""
        for (host, port), name in self._addresses.items():
            spellings = _LOOPBACK if host == "localhost" else (host,)
            has_host = any(
                re.search(rf"(?<![\w.]){re.escape(x)}(?![\w.])", text, re.I) for x in spellings
            )
            if has_host and (port is None or str(port) in text):
                return name
        return None

    def release(self) -> None:
        """Unset the variables set from the recording, unless the program has changed them."""
        for name, value in self.served.items():
            if _variables().get(os.fsencode(name)) == os.fsencode(value):
                del _variables()[os.fsencode(name)]


def _names_a_library(name: str, value: str) -> bool:
    """Whether a variable such as DJANGO_SETTINGS_MODULE would import from outside this folder."""
    top = value.partition(".")[0]
    with inside(NULL_SCOPE):
        is_own = top.isidentifier() and (os.path.isdir(top) or os.path.isfile(f"{top}.py"))
    return name.endswith("_MODULE") and not is_own


def _variables() -> Any:
    return os.environ._data  # type: ignore[attr-defined]


def _host(name: str) -> str:
    name = name.lower().strip("[]")
    return "localhost" if name in _LOOPBACK else name
