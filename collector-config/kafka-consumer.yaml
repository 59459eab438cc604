# Kafka ─► Collector (this file) ─► playhead collect
#
# Run one of these for each `collect` process, each under a name of its own:
#
#   playhead collect --log logs/a --http 127.0.0.1:14318
#   CONSUMER_NAME=a COLLECT_URL=http://127.0.0.1:14318 otelcol --config kafka-consumer.yaml
#
# A run stays in one log as long as its partition stays with one consumer. A restart keeps that.
# Adding or removing a consumer moves partitions, and splits the runs that are then under way, so
# do it, and start the first consumers, while the producers are stopped.

receivers:
  kafka:
    brokers: ["${env:KAFKA_BROKER:-127.0.0.1:9092}"]
    traces:
      topics: ["${env:KAFKA_TOPIC:-playhead-spans}"]
      encoding: otlp_proto
    group_id: ${env:KAFKA_GROUP:-playhead}
    # A consumer that returns under the same name within `session_timeout` gets the same partitions,
    # and nobody reads them meanwhile. By default they go to another consumer, in mid-run. The name
    # has no default, since two consumers with one name shut each other out.
    group_instance_id: playhead-${env:CONSUMER_NAME}
    session_timeout: 30m
    # This one assigns by name, so the same consumers always get the same partitions.
    group_rebalance_strategies: [range]
    # The default skips what was sent before the group's first start.
    initial_offset: earliest
    # A message counts as read only once `collect` has it on disk. One that `collect` refuses, for
    # a wrong token say, holds up its partition until this Collector is restarted.
    message_marking:
      after: true
      on_error: false
      on_permanent_error: false
    # `collect` commits requests that arrive together in one transaction.
    partition_processing:
      independent: true

exporters:
  otlp_http/collect:
    # An https:// address turns TLS on.
    endpoint: ${env:COLLECT_URL:-http://127.0.0.1:14318}
    headers:
      authorization: Bearer ${env:PLAYHEAD_COLLECT_TOKEN:-none}
    timeout: 60s
    retry_on_failure:
      initial_interval: 1s
      max_interval: 10s
      # The default gives up after five minutes. `collect` drops what a retry sends twice.
      max_elapsed_time: 0
    # Kafka is the queue. Another would acknowledge a message before `collect` has it.
    sending_queue:
      enabled: false

service:
  pipelines:
    traces:
      receivers: [kafka]
      exporters: [otlp_http/collect]
  telemetry:
    metrics:
      # Otherwise the Collector serves its own metrics on port 8888, which only one can have.
      level: ${env:COLLECTOR_METRICS:-none}
