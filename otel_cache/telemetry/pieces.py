"""Sends a large export as several requests, because a receiver drops all of one that is over its limit.

gRPC's default limit is 4 MB, and nginx's and some vendors' is 1 MB. The SDK can split only by the number of
points, whose size depends on the labels.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from opentelemetry.sdk.metrics.export import MetricExportResult, MetricsData
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult

_Item = TypeVar("_Item")

_MOST_BYTES = 700_000  # by the estimate below, which leaves room for what it misses
_BYTES_BESIDE_ATTRIBUTES = 250  # such as times, ids and a histogram's buckets


def spans_in_pieces(exporter_class: Any) -> Any:
    class Exporter(exporter_class):  # type: ignore[misc]
        def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
            send = super().export
            results = {send(piece) for piece in _pieces(spans, lambda span: span.attributes)}
            return (
                SpanExportResult.FAILURE if SpanExportResult.FAILURE in results else SpanExportResult.SUCCESS
            )

    return Exporter


def metrics_in_pieces(exporter_class: Any) -> Any:
    class Exporter(exporter_class):  # type: ignore[misc]
        def export(self, metrics_data: MetricsData, *args: Any, **kwargs: Any) -> MetricExportResult:
            send = super().export
            results = {send(piece, *args, **kwargs) for piece in _split_metrics(metrics_data)}
            has_failed = MetricExportResult.FAILURE in results
            return MetricExportResult.FAILURE if has_failed else MetricExportResult.SUCCESS

    return Exporter


def _split_metrics(data: MetricsData) -> Iterator[MetricsData]:
    for resource in data.resource_metrics:
        for scope in resource.scope_metrics:
            points = (
                (number, point)
                for number, metric in enumerate(scope.metrics)
                for point in metric.data.data_points
            )
            for piece in _pieces(points, lambda pair: pair[1].attributes):
                by_metric: dict[int, Any] = {}
                for number, point in piece:
                    by_metric.setdefault(number, []).append(point)
                metrics = [
                    replace(scope.metrics[number], data=replace(scope.metrics[number].data, data_points=some))
                    for number, some in by_metric.items()
                ]
                yield MetricsData([replace(resource, scope_metrics=[replace(scope, metrics=metrics)])])


def _pieces(items: Iterable[_Item], attributes_of: Callable[[_Item], Any]) -> Iterator[list[_Item]]:
    piece: list[_Item] = []
    room = _MOST_BYTES
    for item in items:
        # As escaped text, attributes take about as many bytes as they do in protobuf, or more.
        size = len(ascii(dict(attributes_of(item) or ()))) + _BYTES_BESIDE_ATTRIBUTES
        if piece and size > room:
            yield piece
            piece, room = [], _MOST_BYTES
        piece.append(item)
        room -= size
    if piece:
        yield piece
