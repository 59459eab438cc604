# agents ─► Collector ─┬─► playhead collect
#                      └─► a tracing backend
#
#   playhead collect --http 127.0.0.1:14318
#   otelcol --config fan-out.yaml
#
# Each destination has a queue of its own on disk, so either can be down, and the Collector can be
# killed, without loss. Add no sampler, filter or attribute limit: a run that lacks a span, or part
# of one, does not replay.

receivers:
  otlp:
    # Neither port asks for a password. Before you bind beyond loopback, add `tls` and `auth`.
    protocols:
      grpc:
        endpoint: ${env:OTLP_GRPC_LISTEN:-127.0.0.1:4317}
        # A span holds a whole payload, and the default is 4 MiB. `collect` takes 64 MiB.
        max_recv_msg_size_mib: 64
      http:
        endpoint: ${env:OTLP_HTTP_LISTEN:-127.0.0.1:4318}
        max_request_body_size: 67108864

extensions:
  file_storage:
    directory: ${env:QUEUE_DIR:-./queue}
    create_directory: true
    directory_permissions: "0700"
    # A batch is on disk before the agent is told that it arrived.
    fsync: true

exporters:
  otlp_http/collect:
    # An https:// address turns TLS on.
    endpoint: ${env:COLLECT_URL:-http://127.0.0.1:14318}
    headers:
      # The Collector drops a batch that is refused with 401, so check the token before real use.
      authorization: Bearer ${env:PLAYHEAD_COLLECT_TOKEN:-none}
    timeout: 60s
    retry_on_failure:
      initial_interval: 1s
      max_interval: 10s
      # The default gives up after five minutes. `collect` drops what a retry sends twice.
      max_elapsed_time: 0
    sending_queue:
      storage: file_storage
      sizer: bytes
      queue_size: ${env:QUEUE_BYTES:-10000000000}
      # A full queue makes the sender wait.
      block_on_overflow: true

  otlp_http/backend:
    # Any OTLP/HTTP address, without /v1/traces. The default is Phoenix's. The backend gets the same
    # spans as `collect`, prompts and results included.
    endpoint: ${env:BACKEND_URL:-http://127.0.0.1:6006}
    retry_on_failure:
      initial_interval: 1s
      max_elapsed_time: 0
    sending_queue:
      storage: file_storage
      sizer: bytes
      # Once this is full, the Collector refuses what agents send, until the backend is back.
      queue_size: ${env:QUEUE_BYTES:-10000000000}

service:
  extensions: [file_storage]
  pipelines:
    # There is no `batch` processor, since it acknowledges spans that it holds only in memory.
    traces:
      receivers: [otlp]
      exporters: [otlp_http/collect, otlp_http/backend]
  telemetry:
    metrics:
      # Otherwise the Collector serves its own metrics on port 8888, which only one can have.
      level: ${env:COLLECTOR_METRICS:-none}
