# The whole stack, published on loopback only:
#
#   docker compose -f examples/backends/compose.yaml up
#
# OTLP on 4317 and 4318, the report on 4319, Jaeger on 16686, Prometheus on 9090, Grafana on 3000.

name: otel-cache

services:
  collector:
    image: otel/opentelemetry-collector-contrib:0.165.0
    command: [--config, /etc/collector-config.yaml, --config, /etc/watch.yaml]
    environment:
      COLLECTOR_HOST: 0.0.0.0
      JAEGER_ENDPOINT: jaeger:14317
      WATCH_ENDPOINT: http://watch:4319
    volumes:
      - ../../collector-config.yaml:/etc/collector-config.yaml:ro
      - ./collector/watch.yaml:/etc/watch.yaml:ro
    ports: ["127.0.0.1:4317:4317", "127.0.0.1:4318:4318"]
    depends_on: [jaeger]

  watch:
    build:
      context: ../..
      dockerfile_inline: |
        FROM python:3.13-slim
        COPY pyproject.toml README.md LICENSE /source/
        COPY otel_cache /source/otel_cache
        RUN pip install --no-cache-dir '/source[watch]'
        USER nobody
    command: [otel-cache, watch, --listen, "0.0.0.0:4319"]
    environment:
      OTEL_EXPORTER_OTLP_ENDPOINT: http://collector:4318
    ports: ["127.0.0.1:4319:4319"]
    depends_on: [collector] # So it stops first, and its last counts are taken.
    stop_grace_period: 1m # It judges the calls that still wait.

  jaeger:
    image: jaegertracing/jaeger:2.12.0
    command: [--config, /etc/jaeger.yaml]
    environment:
      JAEGER_HOST: 0.0.0.0
      OTEL_TRACES_SAMPLER: always_off # Or Jaeger traces its own queries.
    volumes:
      - ./jaeger.yaml:/etc/jaeger.yaml:ro
    ports: ["127.0.0.1:16686:16686"]

  prometheus:
    image: prom/prometheus:v3.16.0
    command: [--config.file=/etc/otel-cache/prometheus.yaml, --storage.tsdb.path=/prometheus]
    volumes:
      - ./prometheus:/etc/otel-cache:ro
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/otel-cache/dashboard.json
    volumes:
      - ./grafana/datasources.yaml:/etc/grafana/provisioning/datasources/otel-cache.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/otel-cache.yaml:ro
      - ./grafana/dashboard.json:/etc/otel-cache/dashboard.json:ro
    ports: ["127.0.0.1:3000:3000"]
