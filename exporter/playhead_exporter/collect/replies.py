"""The OTLP response messages that both transports send."""

from google.protobuf.duration_pb2 import Duration
from google.rpc import code_pb2  # type: ignore[import-untyped]
from google.rpc.error_details_pb2 import RetryInfo  # type: ignore[import-untyped]
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from playhead_exporter.collect.receiver import RETRY_SECONDS, Receipt
from playhead_exporter.http_server import RequestRefusedError

RETRY_INFO = RetryInfo(retry_delay=Duration(seconds=RETRY_SECONDS))

# RESOURCE_EXHAUSTED is retried only if it comes with RetryInfo.
_CODES = {
    401: code_pb2.UNAUTHENTICATED,
    403: code_pb2.PERMISSION_DENIED,
    404: code_pb2.NOT_FOUND,
    405: code_pb2.UNIMPLEMENTED,
    408: code_pb2.DEADLINE_EXCEEDED,
    413: code_pb2.RESOURCE_EXHAUSTED,
    500: code_pb2.INTERNAL,
    503: code_pb2.UNAVAILABLE,
}


def success(receipt: Receipt) -> ExportTraceServiceResponse:
    response = ExportTraceServiceResponse()
    if receipt.rejected:
        response.partial_success.rejected_spans = receipt.rejected
        response.partial_success.error_message = receipt.message
    return response


def failure(refusal: RequestRefusedError) -> Status:
    """Return the gRPC `Status` for an HTTP error. A 503 gets `RetryInfo`."""
    message = str(refusal)[:1000].encode(errors="backslashreplace").decode()
    status = Status(code=_CODES.get(refusal.status, code_pb2.INVALID_ARGUMENT), message=message)
    if refusal.status == 503:
        status.details.add().Pack(RETRY_INFO)
    return status
