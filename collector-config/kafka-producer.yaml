# agents ─► Collector (this file) ─► Kafka ─► Collectors (kafka-consumer.yaml) ─► playhead collect
#
#   kafka-topics.sh --bootstrap-server 127.0.0.1:9092 --create --topic playhead-spans \
#     --partitions 12 --config max.message.bytes=70000000
#   otelcol --config kafka-producer.yaml
#
# Run as many of these as you like. On a cluster, give the topic --replication-factor 3 and
# --config min.insync.replicas=2. Adding partitions later splits the runs that are then under way.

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
  kafka:
    brokers: ["${env:KAFKA_BROKER:-127.0.0.1:9092}"]
    traces:
      topic: ${env:KAFKA_TOPIC:-playhead-spans}
      encoding: otlp_proto
    # All spans of a run share a trace id, so this sends them to one partition, and so to one log.
    partition_traces_by_id: true
    producer:
      # The default, 1, loses what a leader had not yet copied when it fails.
      required_acks: all
      # The default is 1 MB, and a larger message is dropped. The topic needs the same limit.
      max_message_bytes: 70000000
      compression: zstd
      # A topic that the broker made would have its defaults: one partition, and 1 MB.
      allow_auto_topic_creation: false
    timeout: 60s
    retry_on_failure:
      initial_interval: 1s
      max_interval: 10s
      # The default gives up after five minutes.
      max_elapsed_time: 0
    sending_queue:
      storage: file_storage
      sizer: bytes
      queue_size: ${env:QUEUE_BYTES:-10000000000}
      # A full queue makes the sender wait.
      block_on_overflow: true

service:
  extensions: [file_storage]
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [kafka]
  telemetry:
    metrics:
      # Otherwise the Collector serves its own metrics on port 8888, which only one can have.
      level: ${env:COLLECTOR_METRICS:-none}
