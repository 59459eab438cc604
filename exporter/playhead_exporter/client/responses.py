"""A receiver's response to one export request, whatever the protocol."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, Protocol

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from playhead_exporter.redact.markers import CREDENTIAL

# The status alone does not say that a request is too large: the Collector's HTTP receiver answers
# 400, and gRPC servers use codes that mean other things too.
TOO_LARGE = re.compile(r"too large|larger than|length limit", re.IGNORECASE)

_MAX_QUOTED = 300
# A receiver may echo only a part of a credential, so any run of this many characters is hidden.
_SECRET_FRAGMENT = 8


@dataclass(frozen=True)
class ExportResult:
    """How one request ended."""

    outcome: Literal["accepted", "retry", "disconnected", "too large", "refused"]
    reason: str = ""
    """Text that is safe to log: the error, or the warning that came with an accepted request."""
    rejected: int = 0
    """How many spans of an accepted request the receiver discarded."""
    retry_after: float = 0.0
    """The seconds that the receiver asked to wait before the next try."""


class Transport(Protocol):
    def send(self, request: bytes, timeout: float) -> ExportResult:
        """Send a serialised export request once."""


def accepted(response: bytes, secrets: Iterable[str]) -> ExportResult:
    """Return the result of a successful request, whose response may report a partial success."""
    try:
        partial = ExportTraceServiceResponse.FromString(response).partial_success
    except (DecodeError, ValueError):
        return ExportResult("accepted")
    message = quote_message(partial.error_message, secrets)
    return ExportResult("accepted", message, max(partial.rejected_spans, 0))


def quote_message(message: str, secrets: Iterable[str]) -> str:
    """Return a receiver's untrusted message, quoted and safe to log, or "" if it is blank.

    It is truncated, its control characters become spaces, and `secrets` are redacted from it.
    """
    head = message[: _MAX_QUOTED + _SECRET_FRAGMENT]
    hidden: set[int] = set()
    for secret in secrets:
        if len(secret) < _SECRET_FRAGMENT:  # A short secret may be part of an ordinary word.
            for match in re.finditer(rf"(?<!\w){re.escape(secret)}(?!\w)", head):
                hidden.update(range(*match.span()))
        for start in range(len(head) - _SECRET_FRAGMENT + 1):
            if head[start : start + _SECRET_FRAGMENT] in secret:
                hidden.update(range(start, start + _SECRET_FRAGMENT))
    shown = [each if each.isprintable() else " " for each in head[:_MAX_QUOTED]]
    text = "".join(
        CREDENTIAL if is_secret else "".join(shown[index] for index in run)
        for is_secret, run in groupby(range(len(shown)), hidden.__contains__)
    ).strip()
    return text and repr(text + ("..." if len(message) > _MAX_QUOTED else ""))
