"""Reads what a scripted server has received as OTLP over HTTP."""

from collections import defaultdict

from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData


def _received(server, path, kind):
    return [kind.FromString(sent.content) for sent in list(server.requests) if sent.url == path]


def count_spans(server):
    resources = [each for data in _received(server, "/v1/traces", TracesData) for each in data.resource_spans]
    return sum(len(scope.spans) for resource in resources for scope in resource.scope_spans)


def calls_by_instance(server):
    """The counts are cumulative, so each series' latest stands."""
    latest = defaultdict(dict)
    for data in _received(server, "/v1/metrics", MetricsData):
        for resource in data.resource_metrics:
            attributes = {item.key: item.value.string_value for item in resource.resource.attributes}
            for metric in (metric for scope in resource.scope_metrics for metric in scope.metrics):
                for point in metric.sum.data_points if metric.name == "otel_cache.calls" else ():
                    series = frozenset(item.SerializeToString() for item in point.attributes)
                    latest[attributes.get("service.instance.id")][series] = point.as_int or point.as_double
    return {instance: sum(counts.values()) for instance, counts in latest.items()}
