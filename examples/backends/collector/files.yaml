# Overlay: also write the spans of model calls to rotating files, for `otel-cache analyze`.
#
#   otelcol-contrib --config collector-config.yaml --config examples/backends/collector/files.yaml

processors:
  # Matches by attribute, not by scope: our counts may stand on another tracer's span.
  filter/model_calls:
    error_mode: ignore
    traces:
      span:
        - attributes["otel_cache.outcome"] == nil
      spanevent: # The analysis reads none, and other tracers put prompts in them.
        - "true"

  # What `every_call` adds is for the files alone: in a trace store, such a span would have no parent.
  filter/sampled:
    error_mode: ignore
    traces:
      span:
        - attributes["otel_cache.unsampled"] == true

exporters:
  file/model_calls:
    path: ${env:COLLECTOR_SPANS_DIR:-spans}/spans.jsonl
    create_directory: true
    rotation:
      max_megabytes: ${env:COLLECTOR_SPANS_MEGABYTES:-100}
      max_backups: ${env:COLLECTOR_SPANS_FILES:-20}

service:
  pipelines:
    traces:
      processors: [memory_limiter, filter/sampled]
    # A pipeline of its own, so that the filter takes nothing from the others.
    traces/files:
      receivers: [otlp]
      processors: [memory_limiter, filter/model_calls]
      exporters: [file/model_calls]
