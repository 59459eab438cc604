# Jaeger in memory, with only the ports that the tests use.
receivers:
  otlp:
    protocols:
      http:
        endpoint: ${env:OTLP_HTTP_LISTEN}

exporters:
  jaeger_storage_exporter:
    trace_storage: memory

extensions:
  jaeger_storage:
    backends:
      memory:
        memory:
          max_traces: 1000
  jaeger_query:
    # Otherwise it sends traces of its own queries to port 4317.
    enable_tracing: false
    storage:
      traces: memory
    http:
      endpoint: ${env:QUERY_HTTP_LISTEN}
    grpc:
      endpoint: ${env:QUERY_GRPC_LISTEN}

service:
  extensions: [jaeger_storage, jaeger_query]
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [jaeger_storage_exporter]
  telemetry:
    metrics:
      level: none
