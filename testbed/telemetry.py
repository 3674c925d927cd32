"""Real OpenTelemetry providers that export to memory."""

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import otel_cache

INPUT = "gen_ai.usage.input_tokens"
OUTPUT = "gen_ai.usage.output_tokens"
READ = "gen_ai.usage.cache_read.input_tokens"
WRITE = "gen_ai.usage.cache_write.input_tokens"
OUTCOME = "otel_cache.outcome"
INPUT_COUNTER = "gen_ai.client.inference.usage.input_tokens"
SECRET = "zebra7marker"  # for a prompt, a completion or a key, which must be found nowhere


class Telemetry:
    def __init__(self, **tracer_options):
        self.exporter, self.reader = InMemorySpanExporter(), InMemoryMetricReader()
        self.tracer_provider = TracerProvider(shutdown_on_exit=False, **tracer_options)
        self.tracer_provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.meter_provider = MeterProvider(metric_readers=[self.reader], shutdown_on_exit=False)

    @property
    def providers(self):
        return {"tracer_provider": self.tracer_provider, "meter_provider": self.meter_provider}

    def instrument(self, **settings):
        otel_cache.uninstrument()
        otel_cache.instrument(**self.providers, **settings)
        return self

    @property
    def spans(self):
        return self.exporter.get_finished_spans()

    @property
    def span(self):
        """The attributes of the only span."""
        (span,) = self.spans
        return dict(span.attributes)

    def values(self, attribute):
        return [span.attributes.get(attribute) for span in self.spans]

    def metrics(self):
        data = self.reader.get_metrics_data()
        scopes = [
            scope for resource in (data.resource_metrics if data else ()) for scope in resource.scope_metrics
        ]
        return {
            metric.name: metric
            for scope in scopes
            if scope.scope.name == "otel_cache"
            for metric in scope.metrics
        }

    def points(self, name, where=None):
        metric = self.metrics().get(name)
        points = metric.data.data_points if metric else ()
        return [point for point in points if (where or {}).items() <= point.attributes.items()]

    def total(self, name, where=None):
        return sum(point.sum if hasattr(point, "sum") else point.value for point in self.points(name, where))
