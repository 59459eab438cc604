"""Knows the requests by which a cloud library signs in.

Whether one is made depends on the machine and on a token's age, and its answer is a secret, so
none is recorded. They are known by who makes them: their URLs can be configured, and the same URL
may be the agent's real work.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from types import FrameType
from urllib.parse import parse_qsl

from playhead.replay.placeholders import PLACEHOLDER

StandIn = Callable[[str, str, bytes], bytes | None]
"""Takes a request's method, URL and body. Gives an answer that holds placeholders, if it has one.

Each is due for renewal at once, so that a client which outlives the replay signs in for real.
"""


def _google(method: str, url: str, body: bytes) -> bytes | None:
    if method != "POST":
        return None
    oauth = {"access_token": PLACEHOLDER, "token_type": "Bearer", "expires_in": 1}
    impersonated = {"accessToken": PLACEHOLDER, "expireTime": _text(_soon())}
    return json.dumps(oauth | impersonated).encode()


def _aws(method: str, url: str, body: bytes) -> bytes | None:
    keys = dict.fromkeys(("AccessKeyId", "SecretAccessKey", "SessionToken"), PLACEHOLDER)
    action = dict(parse_qsl(body.decode("latin-1"))).get("Action")
    if action in ("AssumeRole", "AssumeRoleWithWebIdentity"):
        stated = {**keys, "Expiration": _text(_soon())}
        xml = "".join(f"<{name}>{value}</{name}>" for name, value in stated.items())
        result = f"<{action}Result><Credentials>{xml}</Credentials></{action}Result>"
        return f"<{action}Response>{result}</{action}Response>".encode()
    if "/federation/credentials" in url:
        role = {name[0].lower() + name[1:]: value for name, value in keys.items()}
        expiration = int(_soon().timestamp() * 1000)
        return json.dumps({"roleCredentials": {**role, "expiration": expiration}}).encode()
    # Not the renewal of a sign-in: botocore would write that over the user's own, on disk.
    return None


def _aws_container(method: str, url: str, body: bytes) -> bytes | None:
    keys = dict.fromkeys(("AccessKeyId", "SecretAccessKey", "Token"), PLACEHOLDER)
    return json.dumps({**keys, "Expiration": _text(_soon())}).encode()


def _none(method: str, url: str, body: bytes) -> bytes | None:
    return None


_MODULES: dict[object, StandIn] = {
    "botocore.credentials": _aws,
    "botocore.tokens": _none,
    "google.auth.aws": _none,
    "google.auth.compute_engine._metadata": _none,
    "google.auth.identity_pool": _none,
    "google.auth.impersonated_credentials": _google,
    "google.oauth2._client": _google,
    "google.oauth2._client_async": _google,
    "google.oauth2.sts": _google,
}
_BOTOCORE_UTILS: dict[str, StandIn] = {
    "ContainerMetadataFetcher": _aws_container,
    "IMDSFetcher": _none,
}


def fetcher() -> StandIn | None:
    """If the request being made now is a library's signing in, that library's stand-in."""
    if "botocore" not in sys.modules and "google.auth" not in sys.modules:
        return None
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        module = frame.f_globals.get("__name__")
        if module == "botocore.utils":
            if found := _BOTOCORE_UTILS.get(frame.f_code.co_qualname.partition(".")[0]):
                return found
        elif module in _MODULES:
            return _MODULES[module]
        frame = frame.f_back
    return None


def _soon() -> datetime:
    return datetime.now(UTC) + timedelta(minutes=1)


def _text(moment: datetime) -> str:
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")
