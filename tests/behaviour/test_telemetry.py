"""The shape of spans and metrics."""

from opentelemetry.sdk.metrics import MeterProvider, ObservableCounter
from opentelemetry.sdk.metrics.export import AggregationTemporality, InMemoryMetricReader
from opentelemetry.sdk.trace.sampling import ALWAYS_ON, Sampler
from opentelemetry.trace import SpanKind

import otel_cache
from testbed import answers, clients
from testbed.server import Server
from testbed.telemetry import OUTCOME, Telemetry
from testbed.ways import CHAT, CONTENT


def chat(**members):
    clients.openai(Server(answers.as_json(answers.chat(**members)))).chat.completions.create(**CHAT)


def test_the_span_of_a_stream(otel):
    list(clients.openai(Server(answers.chat_stream)).chat.completions.create(**CHAT, stream=True))
    (span,) = otel.spans
    assert (span.name, span.kind, span.instrumentation_scope.name) == (
        "chat gpt-4o-mini",
        SpanKind.CLIENT,
        "otel_cache",
    )
    assert (
        0 < span.attributes["gen_ai.response.time_to_first_chunk"] < (span.end_time - span.start_time) / 1e9
    )
    assert (
        span.attributes.items()
        >= {
            "gen_ai.request.stream": True,
            "gen_ai.response.id": "chatcmpl-1",
            "gen_ai.response.finish_reasons": ("stop",),
            "otel_cache.read.field": "usage.prompt_tokens_details.cached_tokens",
            "otel_cache.hit_ratio": 0.512,
        }.items()
    )


def test_a_sampler_sees_the_request():
    seen = {}

    class Looking(Sampler):
        def should_sample(self, parent_context, trace_id, name, kind=None, attributes=None, *more, **options):
            seen.update(attributes)
            return ALWAYS_ON.should_sample(parent_context, trace_id, name, kind, attributes)

        def get_description(self):
            return "looking"

    Telemetry(sampler=Looking()).instrument()
    chat()
    assert seen == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "gpt-4o-mini",
        "server.address": "api.openai.com",
        "server.port": 443,
    }


def test_the_hit_rate_comes_from_one_histogram_with_zeros_but_without_unknowns(otel):
    chat(usage={"prompt_tokens": 9000, "completion_tokens": 1})
    chat()
    chat(usage=answers.chat_usage(read=0))
    points = {
        p.attributes["otel_cache.token.type"]: (p.count, p.sum)
        for p in otel.points("otel_cache.input_tokens")
    }
    assert points == {"read": (2, 1024), "write": (2, 0), "uncached": (2, 2976)}
    assert not otel.points("gen_ai.client.inference.usage.cache_write.input_tokens")


def test_spans_and_metrics_have_the_same_scope(otel):
    chat()
    (metrics,) = (
        each
        for each in otel.reader.get_metrics_data().resource_metrics[0].scope_metrics
        if each.scope.name == "otel_cache"
    )
    assert metrics.scope == otel.spans[0].instrumentation_scope
    assert metrics.scope.schema_url


def test_buckets(otel):
    chat()
    assert list(otel.points("otel_cache.input_tokens")[0].explicit_bounds) == [4**n for n in range(14)]
    seconds = otel.points("gen_ai.client.inference.duration")[0].explicit_bounds
    assert (seconds[0], seconds[-1], len(seconds)) == (0.01, 81.92, 14)


def test_an_omitted_zero_is_a_miss_on_gemini_and_mistral(otel):
    with clients.gemini(
        Server(answers.as_json(answers.gemini(usageMetadata={"promptTokenCount": 9})))
    ) as client:
        client.models.generate_content(**CONTENT)
    usage = {"prompt_tokens": 9, "completion_tokens": 1, "total_tokens": 10}
    clients.mistral(Server(answers.as_json(answers.chat(usage=usage)))).chat.complete(**CHAT)
    assert otel.values(OUTCOME) == ["miss", "miss"]


def test_every_reader_gets_every_count_in_its_own_temporality():
    delta, cumulative = (
        InMemoryMetricReader({ObservableCounter: AggregationTemporality.DELTA}),
        InMemoryMetricReader(),
    )
    otel_cache.instrument(meter_provider=MeterProvider(metric_readers=[delta, cumulative]))

    def calls(reader):
        metrics = reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics
        return sum(
            p.value
            for metric in metrics
            if metric.name == "otel_cache.calls"
            for p in metric.data.data_points
        )

    chat()
    assert calls(delta) == 1
    chat()
    assert (calls(cumulative), calls(delta), calls(delta), calls(cumulative)) == (2, 1, 0, 2)


def test_a_duration_points_at_its_span_and_nothing_else_has_an_exemplar(otel):
    with otel.tracer_provider.get_tracer("application").start_as_current_span("request"):
        chat()
        metrics = otel.metrics()
    exemplars = {
        name: [exemplar.span_id for exemplar in point.exemplars]
        for name, metric in metrics.items()
        for point in metric.data.data_points
        if point.exemplars
    }
    assert exemplars == {"gen_ai.client.inference.duration": [otel.spans[0].context.span_id]}
