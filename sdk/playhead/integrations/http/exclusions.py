"""Picks the requests that are not nodes: protocol upgrades, trace exports, sign-ins and `skip=`."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from types import FrameType
from urllib.parse import parse_qsl, urlsplit

from playhead.boundary.http import HttpHead, header
from playhead.boundary.scope import MutedScope, Scope
from playhead.boundary.system.connections import check_address
from playhead.integrations.http.senders import ClientRequest, R
from playhead.recorder import skip_rules
from playhead.replayer.network.api_keys import PLACEHOLDER


def exclusion_for(request: ClientRequest[R], scope: Scope) -> Scope | FakeResponse | None:
    """Return None to record the request, a scope to send it in unrecorded, or a fake response."""
    if header(request.headers, "upgrade"):
        # An upgraded connection is not HTTP, so a recording warns of it and a replay refuses it.
        with suppress(ValueError):
            check_address(_address(request.url))
        return MutedScope(scope)
    if skip_rules.is_tracer_upload(request.method, request.url, request.headers):
        # A replay exports nothing. It fakes success, since a tracer would retry after an error.
        return FakeResponse(b"") if scope.offline else MutedScope(scope)
    if (fake := _current_sign_in()) is not None:
        skipped_scope = scope.skipped_scope(request.url)
        if _can_reach(skipped_scope, request.url):
            return skipped_scope
        answer = fake(request.method, request.url, request.body or b"")
        return skipped_scope if answer is None else FakeResponse(answer)
    if scope.skips(request.url) or skip_rules.is_own_download(request.method, request.url):
        return scope.skipped_scope(request.url)
    return None


def _can_reach(scope: Scope, url: str) -> bool:
    try:
        scope.check_network(*_address(url))
    except (OSError, ValueError):
        return False
    return True


def _address(url: str) -> tuple[str, int]:
    parts = urlsplit(url)
    return parts.hostname or "", parts.port or (443 if parts.scheme in ("https", "wss") else 80)


class FakeResponse:
    """A made-up 200 response with the given content. It is also its own `BodyReader`."""

    def __init__(self, content: bytes) -> None:
        self._content = content

    def build(self, request: ClientRequest[R]) -> R:
        headers = [("content-length", str(len(self._content)))]
        return request.rebuild(HttpHead(200, headers, "OK"), self)

    def read(self) -> bytes:
        content, self._content = self._content, b""
        return content

    poll = read

    async def read_async(self, *, resumable: bool = False) -> bytes:
        return self.read()

    def fail(self, error: BaseException) -> None:
        pass

    def close(self) -> None:
        pass


FakeSignIn = Callable[[str, str, bytes], bytes | None]
"""Fakes the response to a sign-in request, given its method, URL and body, or returns None.

The fake credentials expire at once, so a client that outlives the replay signs in for real.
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
        fields = {**keys, "Expiration": _text(_soon())}
        xml = "".join(f"<{name}>{value}</{name}>" for name, value in fields.items())
        result = f"<{action}Result><Credentials>{xml}</Credentials></{action}Result>"
        return f"<{action}Response>{result}</{action}Response>".encode()
    if "/federation/credentials" in url:
        role = {name[0].lower() + name[1:]: value for name, value in keys.items()}
        expiration = int(_soon().timestamp() * 1000)
        return json.dumps({"roleCredentials": {**role, "expiration": expiration}}).encode()
    # Never fake the renewal of a sign-in: botocore would save it over the user's own, on disk.
    return None


def _aws_container(method: str, url: str, body: bytes) -> bytes | None:
    keys = dict.fromkeys(("AccessKeyId", "SecretAccessKey", "Token"), PLACEHOLDER)
    return json.dumps({**keys, "Expiration": _text(_soon())}).encode()


def _no_fake(method: str, url: str, body: bytes) -> bytes | None:
    return None


_SIGN_IN_MODULES: dict[object, FakeSignIn] = {
    "botocore.credentials": _aws,
    "botocore.tokens": _no_fake,
    "google.auth.aws": _no_fake,
    "google.auth.compute_engine._metadata": _no_fake,
    "google.auth.identity_pool": _no_fake,
    "google.auth.impersonated_credentials": _google,
    "google.oauth2._client": _google,
    "google.oauth2._client_async": _google,
    "google.oauth2.sts": _google,
}
_BOTOCORE_UTILS: dict[str, FakeSignIn] = {
    "ContainerMetadataFetcher": _aws_container,
    "IMDSFetcher": _no_fake,
}


def _current_sign_in() -> FakeSignIn | None:
    """Return the `FakeSignIn` for the AWS or Google sign-in code on the stack, or None."""
    if "botocore" not in sys.modules and "google.auth" not in sys.modules:
        return None
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        module = frame.f_globals.get("__name__")
        if module == "botocore.utils":
            if found := _BOTOCORE_UTILS.get(frame.f_code.co_qualname.partition(".")[0]):
                return found
        elif module in _SIGN_IN_MODULES:
            return _SIGN_IN_MODULES[module]
        frame = frame.f_back
    return None


def _soon() -> datetime:
    return datetime.now(UTC) + timedelta(minutes=1)


def _text(moment: datetime) -> str:
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")
