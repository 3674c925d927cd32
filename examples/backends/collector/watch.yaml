# Overlay: also send the spans of model calls to `otel-cache watch`.
#
#   otelcol-contrib --config collector-config.yaml --config examples/backends/collector/watch.yaml

processors:
  # Both filters are those of files.yaml, so that the two overlays combine.
  filter/model_calls:
    error_mode: ignore
    traces:
      span:
        - attributes["otel_cache.outcome"] == nil
      spanevent:
        - "true"

  filter/sampled:
    error_mode: ignore
    traces:
      span:
        - attributes["otel_cache.unsampled"] == true

exporters:
  otlp_http/watch:
    endpoint: ${env:WATCH_ENDPOINT:-http://127.0.0.1:4319}
    retry_on_failure:
      initial_interval: 1s
      max_interval: 5s
      max_elapsed_time: 5m
    sending_queue:
      num_consumers: 1 # A backlog then arrives in order.
      sizer: bytes # Another tracer's span may hold a whole prompt.
      queue_size: 200000000
      batch:
        flush_timeout: 1s
        min_size: 1000000
        max_size: 16000000

service:
  pipelines:
    traces:
      processors: [memory_limiter, filter/sampled]
    traces/watch:
      receivers: [otlp]
      processors: [memory_limiter, filter/model_calls]
      exporters: [otlp_http/watch]
