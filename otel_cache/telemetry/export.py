"""The private providers behind `export=`. They are never made global."""

import importlib
import inspect
import math
import os
import threading
import time
import uuid
from collections.abc import Callable
from typing import Any, NamedTuple

from opentelemetry import metrics
from opentelemetry.sdk import resources
from opentelemetry.sdk.metrics import Exemplar, ExemplarReservoir, Histogram, MeterProvider, ObservableCounter
from opentelemetry.sdk.metrics.export import (
    ConsoleMetricExporter,
    MetricExporter,
    PeriodicExportingMetricReader,
)
from opentelemetry.sdk.metrics.view import View
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter

from otel_cache import setting_text
from otel_cache.faults import Guard
from otel_cache.settings import Settings
from otel_cache.telemetry.at_exit import is_multiprocessing_child, wait_for_exports
from otel_cache.telemetry.pieces import metrics_in_pieces, spans_in_pieces
from otel_cache.telemetry.series import sdk_limit

# Seconds between exports of metrics, which is what a killed process loses. OTLP's matches the SDK's
# delay for spans. The console keeps the SDK's minute, because every export prints every series.
_METRIC_INTERVALS = {"otlp": 5.0, "console": 60.0}
# Every export carries every series. With many, the interval grows so that exporting takes at most
# this share of a core, though never beyond the SDK's minute.
_MOST_CPU_SHARE, _LONGEST_INTERVAL = 0.02, 60.0
_PROTOCOLS = {"grpc": "grpc", "http/protobuf": "http"}
_CONSOLE_EXPORTERS = {"TRACES": ConsoleSpanExporter, "METRICS": ConsoleMetricExporter}
_OTLP_EXPORTERS = {
    "TRACES": ("trace_exporter", "OTLPSpanExporter", spans_in_pieces),
    "METRICS": ("metric_exporter", "OTLPMetricExporter", metrics_in_pieces),
}
_SDK_LIMITS_SERIES = "cardinality_limits" in inspect.signature(PeriodicExportingMetricReader).parameters
_INSTANCE_ID = "service.instance.id"
_EXPORTING = Guard("exporting")
_HANDLING = Guard("setting a handler for SIGTERM")


class Pace(NamedTuple):
    """The seconds between two exports."""

    shortest: float
    longest: float

    def interval_after(self, cpu_seconds: float) -> float:
        return min(max(self.shortest, cpu_seconds / _MOST_CPU_SHARE), self.longest, threading.TIMEOUT_MAX)

    def is_due(self, gap_if_skipped: float, quiet_before_last_export: float) -> bool:
        """Counts that have not changed are sent again only as often as the longest interval asks."""
        return gap_if_skipped > self.longest or quiet_before_last_export < self.shortest


class _NoExemplars(ExemplarReservoir):
    """The SDK's own reservoirs, one for each series, slow an export and the garbage collector."""

    def offer(self, *args: Any, **kwargs: Any) -> None:
        pass

    def collect(self, point_attributes: Any) -> list[Exemplar]:
        return []


def _views() -> list[View]:
    """Only the duration has exemplars."""
    none = _NoExemplars()
    return [
        View(instrument_unit=unit, exemplar_reservoir_factory=lambda _: lambda **_: none)
        for unit in ("{call}", "{token}", "{USD}")
    ]


class Pair:
    """The providers of one process, each with a thread that flushes it and shuts it down.

    The SDK ignores most timeouts, so only a thread can bound a shutdown, and Python 3.12 starts none at
    exit. The SDK's own thread for metrics would restart in a fork and report the parent's totals again.
    """

    def __init__(
        self, resource: Resource, exporters: dict[str, Callable[[], Any]], pace: Pace, settings: Settings
    ) -> None:
        self.last_call = -math.inf
        self._closing = threading.Event()
        self._threads: list[threading.Thread] = []
        self.tracer_provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        if settings.every_call:
            from otel_cache.telemetry.every_call import EveryCall

            self.tracer_provider.sampler = EveryCall(self.tracer_provider.sampler)
        self.meter_provider: metrics.MeterProvider = metrics.NoOpMeterProvider()
        if "TRACES" in exporters:
            self.tracer_provider.add_span_processor(BatchSpanProcessor(exporters["TRACES"]()))
            self._tend(self.tracer_provider, Pace(math.inf, math.inf))  # the processor keeps its own
        if "METRICS" in exporters:
            reader = _reader(exporters["METRICS"](), settings.max_series)
            self.meter_provider = MeterProvider([reader], resource, shutdown_on_exit=False, views=_views())
            self._tend(self.meter_provider, pace)

    def _tend(self, provider: TracerProvider | MeterProvider, pace: Pace) -> None:
        def run() -> None:
            is_closing, cpu_seconds, last_export = False, 0.0, -math.inf
            while not is_closing:
                interval = pace.interval_after(cpu_seconds)
                is_closing = self._closing.wait(interval)
                now = time.monotonic()
                if is_closing or pace.is_due(now - last_export + interval, last_export - self.last_call):
                    start, last_export = time.thread_time(), now
                    with _EXPORTING:
                        provider.force_flush()
                    cpu_seconds = time.thread_time() - start
            with _EXPORTING:
                provider.shutdown()

        self._threads.append(threading.Thread(target=run, name="otel_cache.export", daemon=True))
        self._threads[-1].start()

    def shut_down(self, *, wait: bool) -> None:
        """Flushes both signals at once, and gives up on what is not sent in time."""
        if not self._closing.is_set():
            self._closing.set()
            wait_for_exports(self._threads if wait else ())


class PrivateProviders:
    """A forked worker gets a pair of its own, and so counts from zero."""

    def __init__(self, settings: Settings) -> None:
        export = str(settings.export)
        signals = [
            signal
            for signal, given in (("TRACES", settings.tracer_provider), ("METRICS", settings.meter_provider))
            if given is None and _variable(f"OTEL_{signal}_EXPORTER") != "none"
        ]
        self._exporters = {signal: exporter_class(export, signal) for signal in signals}
        # Opening a gRPC channel in a fork can hang, which must not befall a child that makes no call.
        self.can_build_at_fork = export != "otlp" or all(_protocol(signal) != "grpc" for signal in signals)
        self._pace, self._settings = metric_pace(export), settings
        self._first_pid = os.getpid()
        self._pairs: dict[int, Pair] = {}
        self._locks: dict[int, threading.RLock] = {}
        # Now, because detecting a resource needs a thread pool, which is refused once the main thread ends.
        self._resource = Resource.create()
        self.get()  # so that a wrong OTEL_* variable is raised
        self._sigterm = None
        if os.name == "posix":  # Windows ends a process without a signal
            with _HANDLING:
                from otel_cache.telemetry.sigterm import SIGTERM

                self._sigterm = SIGTERM
        self.handle_sigterm()

    def handle_sigterm(self) -> None:
        """At every call: a fork starts without our handler, and an event loop leaves none behind its own."""
        if sigterm := self._sigterm:
            sigterm.install()

    def get(self) -> Pair:
        pid = os.getpid()
        if pid not in self._pairs:
            with self._locks.setdefault(pid, threading.RLock()):
                if pid not in self._pairs:
                    self._pairs[pid] = Pair(self._own_resource(), self._exporters, self._pace, self._settings)
        return self._pairs[pid]

    def shut_down(self, *, wait: bool) -> None:
        sigterm, self._sigterm = self._sigterm, None
        if pair := self._pairs.get(os.getpid()):
            pair.shut_down(wait=wait)
        if sigterm:
            sigterm.remove()

    def _own_resource(self) -> Resource:
        inherited = self._resource.attributes
        own: dict[str, str | int] = {"process.pid": os.getpid()} if "process.pid" in inherited else {}
        # A configured id is the parent's. Processes that share one overwrite each other's series.
        if _INSTANCE_ID not in inherited or os.getpid() != self._first_pid or _is_worker():
            own[_INSTANCE_ID] = _random_instance_id()
        return self._resource.merge(Resource(own))


def _random_instance_id() -> str:
    """Recent SDKs have one for each process, which the application's own providers carry too."""
    detector = getattr(resources, "ServiceInstanceIdResourceDetector", None)
    return str(detector().detect().attributes[_INSTANCE_ID] if detector else uuid.uuid4())


def _reader(exporter: MetricExporter, max_series: int) -> PeriodicExportingMetricReader:
    options: dict[str, Any] = {"export_interval_millis": math.inf}
    if _SDK_LIMITS_SERIES:
        options["cardinality_limits"] = dict.fromkeys((ObservableCounter, Histogram), sdk_limit(max_series))
    return PeriodicExportingMetricReader(exporter, **options)


def _is_worker() -> bool:
    return os.environ.get("SERVER_SOFTWARE", "").startswith("gunicorn") or is_multiprocessing_child()


def _variable(name: str) -> str:
    return setting_text.bare(os.environ.get(name, "")).lower()


def metric_pace(export: str) -> Pace:
    if not (text := _variable("OTEL_METRIC_EXPORT_INTERVAL")):
        return Pace(_METRIC_INTERVALS[export], _LONGEST_INTERVAL)
    try:
        seconds = float(text) / 1000
    except ValueError:
        seconds = 0
    if not seconds > 0:
        raise ValueError("OTEL_METRIC_EXPORT_INTERVAL must be a number of milliseconds above 0, such as 5000")
    return Pace(seconds, seconds)


def _protocol(signal: str) -> str:
    for variable in (f"OTEL_EXPORTER_OTLP_{signal}_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL"):
        if protocol := _variable(variable):
            if protocol not in _PROTOCOLS:
                raise ValueError(f"{variable} must be grpc or http/protobuf for export='otlp'")
            return _PROTOCOLS[protocol]
    return "http"


def exporter_class(export: str, signal: str) -> Any:
    if export == "console":
        return _CONSOLE_EXPORTERS[signal]
    module, name, in_pieces = _OTLP_EXPORTERS[signal]
    try:
        package = f"opentelemetry.exporter.otlp.proto.{_protocol(signal)}"
        return in_pieces(getattr(importlib.import_module(f"{package}.{module}"), name))
    except ImportError as error:
        raise ValueError(
            "export='otlp' needs opentelemetry-exporter-otlp: install otel-cache's otlp extra"
        ) from error
