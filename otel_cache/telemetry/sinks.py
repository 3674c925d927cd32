"""Finds the providers that a call reports to: the given ones, private ones, or today's global ones."""

import functools
import threading
import time
import weakref
from collections.abc import Callable

from opentelemetry import metrics, trace
from opentelemetry.metrics import MeterProvider, NoOpMeterProvider

from otel_cache.faults import Guard
from otel_cache.settings import Settings
from otel_cache.telemetry import at_exit
from otel_cache.telemetry.metrics import Metrics
from otel_cache.telemetry.spans import Spans

_PREPARING = Guard("preparing the providers")


def stands_for_global(provider: MeterProvider) -> bool:
    """The API itself defines two providers: the no-op, and the one it hands out until a global is set."""
    is_the_apis = type(provider).__module__.startswith(metrics.__name__)
    return is_the_apis and not isinstance(provider, NoOpMeterProvider)


class Instruments:
    """A meter accepts an instrument's callback only once, so these outlive `uninstrument()`."""

    def __init__(self) -> None:
        self._metrics: dict[int, Metrics] = {}  # by id(), because Logfire's provider cannot be hashed
        self._lock = threading.RLock()

    def of(self, provider: MeterProvider) -> Metrics | None:
        if isinstance(provider, NoOpMeterProvider) or stands_for_global(provider):
            return None  # sums made now would surface later, without their histograms
        with self._lock:
            if id(provider) not in self._metrics:
                self._metrics[id(provider)] = Metrics(provider)
                weakref.finalize(provider, self._metrics.pop, id(provider)).atexit = False
            return self._metrics[id(provider)]

    def after_fork(self) -> None:
        self._lock = threading.RLock()
        for instruments in list(self._metrics.values()):
            instruments.reset()
        for sinks in at_exit.OUTLETS.copy():
            sinks.after_fork()


class Sinks:
    def __init__(self, settings: Settings, instruments: Instruments) -> None:
        self._settings, self._instruments = settings, instruments
        self._spans: Spans | None = None
        self._metrics: tuple[MeterProvider, Metrics | None] | None = None
        self._private = None
        self.has_recorded = False
        self._flushing = (threading.Lock(), threading.Lock())
        if settings.every_call and (settings.tracer_provider or not settings.export):
            raise ValueError("every_call (OTEL_CACHE_EVERY_CALL) needs export, and no tracer_provider")
        if settings.export and (settings.tracer_provider is None or settings.meter_provider is None):
            from otel_cache.telemetry.export import PrivateProviders  # loads the SDK, which is slow

            self._private = PrivateProviders(settings)
        self._prepare()
        at_exit.watch(self)

    def spans(self) -> Spans:
        """For a call that is starting."""
        self.has_recorded = True
        if self._private:
            self._private.handle_sigterm()
        return self._current_spans()

    def metrics(self) -> Metrics | None:
        """For a call that has ended."""
        self.has_recorded = True
        if self._private:
            self._private.get().last_call = time.monotonic()
        return self._current_metrics()

    def go_nowhere(self) -> bool:
        spans = self._current_spans()
        is_unset = spans.is_global and isinstance(spans.provider, trace.ProxyTracerProvider)
        return is_unset and self._settings.meter_provider is None and self._current_metrics() is None

    def start_flush(self, timeout: float) -> list[threading.Thread]:
        """Exports what is waiting, on whichever providers are in use, each on a thread."""

        def flush_one(force_flush: Callable[[int], object], lock: threading.Lock) -> None:
            # While a Collector is down, later flushes give up here and do not pile up behind the first.
            if lock.acquire(timeout=timeout):
                try:
                    force_flush(int(timeout * 1000))
                finally:
                    lock.release()

        providers = (self._current_spans().provider, self._current_meter_provider())
        return at_exit.start_threads(
            functools.partial(flush_one, provider.force_flush, lock)
            for provider, lock in zip(providers, self._flushing, strict=True)
            if hasattr(provider, "force_flush")
        )

    def after_fork(self) -> None:
        self.has_recorded = False
        self._flushing = (threading.Lock(), threading.Lock())
        if self._private and self._private.can_build_at_fork:
            self._prepare()

    def close(self) -> None:
        if self._private:
            was_given_up_on = not self.has_recorded and any(lock.locked() for lock in self._flushing)
            self._private.shut_down(wait=not was_given_up_on)
        at_exit.OUTLETS.discard(self)

    def _prepare(self) -> None:
        """Makes the tracer and the instruments now, so that the first call does not have to."""
        with _PREPARING:
            self._current_spans()
            self._current_metrics()

    def _current_metrics(self) -> Metrics | None:
        provider = self._current_meter_provider()
        cached = self._metrics
        if cached is None or cached[0] is not provider:
            found = self._instruments.of(provider)
            if found:
                found.configure(max_series=self._settings.max_series, histograms=self._settings.histograms)
            cached = self._metrics = provider, found
        return cached[1]

    def _current_spans(self) -> Spans:
        provider, is_private = self._settings.tracer_provider, False
        if provider is None and self._private:
            provider, is_private = self._private.get().tracer_provider, True
        is_global = provider is None
        if provider is None:
            provider = trace.get_tracer_provider()
        if self._spans is None or self._spans.provider is not provider:
            self._spans = Spans(provider, is_global=is_global, is_private=is_private)
        return self._spans

    def _current_meter_provider(self) -> MeterProvider:
        provider = self._settings.meter_provider
        if provider is None and self._private:
            return self._private.get().meter_provider
        return metrics.get_meter_provider() if provider is None or stands_for_global(provider) else provider
