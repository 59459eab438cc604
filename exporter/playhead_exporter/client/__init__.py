"""An OTLP client, which sends spans to a receiver over HTTP or gRPC.

Read `endpoint` (the settings), `batcher` (batches and retries), `responses` (what a receiver can
answer), and then the transports, `http` and `grpc`. `integrity` stands apart: it adds the checksums
by which a reader detects that a backend truncated a span.

OpenTelemetry's own exporters are not used. They draw from the application's `random` sequence,
count rejected spans as delivered, and do not say why a request failed, so that one span that is too
large takes its batch with it.
"""
