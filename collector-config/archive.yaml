# agents ─► Collector ─► a folder of span files
#
#   otelcol --config archive.yaml
#   playhead runs --log archive
#
# Nothing signs these files, and they are not synced to disk. For evidence, use fan-out.yaml.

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

exporters:
  file:
    path: ${env:ARCHIVE_FILE:-./archive/spans.otlp}
    create_directory: true
    directory_permissions: "0700"
    # json or proto, and zstd or nothing. Playhead reads each. Change them only together with the
    # file's name, since the Collector appends to the file that it finds.
    format: ${env:ARCHIVE_FORMAT:-proto}
    compression: ${env:ARCHIVE_COMPRESSION:-zstd}
    # Without `rotation`, the Collector empties the file each time it starts.
    rotation:
      # A batch that is larger than this is refused.
      max_megabytes: ${env:ARCHIVE_MEGABYTES:-256}
      # Keep every file. The default deletes all but the newest 100.
      max_backups: 0

service:
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [file]
  telemetry:
    metrics:
      # Otherwise the Collector serves its own metrics on port 8888, which only one can have.
      level: ${env:COLLECTOR_METRICS:-none}
