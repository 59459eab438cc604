"""What a receiver says to one request, whatever the protocol."""

import re
from dataclasses import dataclass
from typing import Literal, Protocol

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

# The Collector's HTTP receiver says 400, and gRPC servers use codes that mean other things too.
TOO_LARGE = re.compile(r"too large|larger than|length limit", re.IGNORECASE)


@dataclass(frozen=True)
class Answer:
    outcome: Literal["taken", "later", "hung up", "too large", "refused"]
    reason: str = ""
    rejected: int = 0
    """How many spans of a request that was taken the receiver threw away."""
    retry_after: float = 0.0


class Transport(Protocol):
    def send(self, request: bytes, timeout: float) -> Answer: ...


def taken(response: bytes) -> Answer:
    try:
        partial = ExportTraceServiceResponse.FromString(response).partial_success
    except DecodeError:
        return Answer("taken")
    return Answer("taken", repr(partial.error_message[:200]), max(partial.rejected_spans, 0))
