"""`otel-cache watch`: the analysis behind an OTLP receiver."""
