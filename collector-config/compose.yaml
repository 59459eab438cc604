# UNTESTED: this file has never been run. The configurations that it mounts have.
#
# fan-out.yaml with `playhead collect` and Jaeger, whose page is at http://127.0.0.1:16686:
#
#   export PLAYHEAD_COLLECT_TOKEN=$(openssl rand -hex 32)
#   docker compose up --build
#   docker compose exec collect playhead runs

services:
  collector:
    image: otel/opentelemetry-collector-contrib:0.165.0
    command: ["--config", "/etc/fan-out.yaml"]
    # The image's own user cannot write to a new volume.
    user: "0"
    restart: unless-stopped
    environment:
      OTLP_GRPC_LISTEN: 0.0.0.0:4317
      OTLP_HTTP_LISTEN: 0.0.0.0:4318
      QUEUE_DIR: /queue
      COLLECT_URL: http://collect:4318
      BACKEND_URL: http://jaeger:4318
      PLAYHEAD_COLLECT_TOKEN: ${PLAYHEAD_COLLECT_TOKEN:?Set it to a long random text}
    ports: ["127.0.0.1:4317:4317", "127.0.0.1:4318:4318"]
    volumes: ["./fan-out.yaml:/etc/fan-out.yaml:ro", "queue:/queue"]

  collect:
    build:
      context: ..
      dockerfile_inline: |
        FROM python:3.13-slim
        COPY pyproject.toml README.md /source/
        COPY sdk /source/sdk
        COPY exporter /source/exporter
        COPY semconv /source/semconv
        RUN pip install --no-cache-dir /source
    command: ["playhead", "collect", "--http", "0.0.0.0:4318"]
    restart: unless-stopped
    environment:
      PLAYHEAD_LOG: /log/spans
      # The signing key is made here on first use. Whoever has it can rewrite the log.
      XDG_CONFIG_HOME: /keys
      PLAYHEAD_COLLECT_TOKEN: ${PLAYHEAD_COLLECT_TOKEN:?Set it to a long random text}
    volumes: ["log:/log", "keys:/keys"]

  jaeger:
    image: jaegertracing/jaeger:2.12.0
    environment:
      JAEGER_LISTEN_HOST: 0.0.0.0
    ports: ["127.0.0.1:16686:16686"]

volumes:
  queue:
  log:
  keys:
