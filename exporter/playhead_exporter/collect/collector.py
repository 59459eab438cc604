"""Runs the HTTP and gRPC servers in front of one log."""

from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Self

from playhead_exporter.collect.access import Access
from playhead_exporter.collect.http import http_server
from playhead_exporter.collect.receiver import Receiver
from playhead_exporter.collect.redaction import BatchRedactor
from playhead_exporter.errors import PlayheadError
from playhead_exporter.http_server import MAX_BODY, Address, Server
from playhead_exporter.log.writer import Writer

if TYPE_CHECKING:
    from playhead_exporter.collect.grpc import GrpcServer

    _Listener = Server | GrpcServer

# Under the 30 seconds after which Kubernetes kills a process that it has asked to end.
_DRAIN_SECONDS = 25.0


class Collector:
    """An OTLP server that binds when it is created, and serves inside a `with` block.

    At the block's end it finishes the requests under way. `max_size` limits a request, in bytes.
    """

    def __init__(
        self,
        writer: Writer,
        *,
        grpc: Address | None = None,
        http: Address | None = None,
        access: Access | None = None,
        cleaner: BatchRedactor | None = None,
        max_size: int = MAX_BODY,
    ) -> None:
        access = access or Access()
        for address in filter(None, (grpc, http)):
            access.check_address(address)
        if grpc and http and grpc.port and grpc.resolved() == http.resolved():
            raise PlayheadError(f"gRPC and HTTP cannot share {grpc}. Give each a port of its own.")
        self._writer = writer
        self._receiver = Receiver(writer, cleaner or BatchRedactor(), max_size)
        self.counters = self._receiver.counters
        self.listeners: dict[str, _Listener] = {}
        try:
            if http:
                self.listeners["http"] = http_server(http, self._receiver, access)
            if grpc:
                from playhead_exporter.collect.grpc import GrpcServer

                self.listeners["grpc"] = GrpcServer(grpc, self._receiver, access)
        except BaseException:
            for listener in self.listeners.values():
                listener.stop(0)
            raise

    def __enter__(self) -> Self:
        for listener in self.listeners.values():
            listener.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._receiver.draining = True
        with ThreadPoolExecutor() as threads:
            list(threads.map(lambda each: each.stop(_DRAIN_SECONDS), self.listeners.values()))
        self._writer.keep_checkpoint()
