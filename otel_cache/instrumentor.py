"""`instrument()` and `uninstrument()`, and the same under OpenTelemetry's name for them."""

import os
import traceback
from collections.abc import Collection, Mapping
from typing import Any, Literal

from opentelemetry.instrumentation.instrumentor import BaseInstrumentor
from opentelemetry.metrics import MeterProvider
from opentelemetry.trace import TracerProvider

from otel_cache import activation, faults
from otel_cache.runtime.process import PROCESS
from otel_cache.settings import load_settings


class OtelCacheInstrumentor(BaseInstrumentor):
    """Takes the keywords of `instrument()`."""

    def instrumentation_dependencies(self) -> Collection[str]:
        return ()  # every SDK is optional

    def _instrument(self, **kwargs: Any) -> None:
        # Distributions pass these to every instrumentor.
        given = {
            key: value
            for key, value in kwargs.items()
            if key not in ("logger_provider", "event_logger_provider")
        }
        settings = load_settings(given)
        faults.forget_warnings()
        activation.start_telemetry(settings, _calling_package())

    def _uninstrument(self, **kwargs: Any) -> None:
        activation.stop_telemetry()


def _calling_package() -> str | None:
    packages = (
        str(frame.f_globals.get("__name__")).partition(".")[0] for frame, _ in traceback.walk_stack(None)
    )
    return next((name for name in packages if name not in ("otel_cache", "opentelemetry")), None)


def instrument(
    *,
    tracer_provider: TracerProvider | None = None,
    meter_provider: MeterProvider | None = None,
    export: Literal["otlp", "console"] | None = None,
    providers: Mapping[str, str] | None = None,
    stream_usage: Collection[str] | bool | None = None,
    prices: Mapping[str, Mapping[str, float]] | str | os.PathLike[str] | None = None,
    baggage_labels: Collection[str] | None = None,
    diagnose: bool | None = None,
    http: bool | None = None,
    hash_key: str | bytes | None = None,
    discount: Mapping[str, float] | None = None,
    models: Mapping[str, str] | None = None,
    max_series: int | None = None,
    histograms: bool | None = None,
    every_call: bool | None = None,
) -> None:
    """Records every model call, whether its client is imported before or after.

    Args:
        tracer_provider: Default: the global one, even if it is set later.
        meter_provider: Likewise.
        export: Use private providers that export this way, instead of the global ones.
        providers: Host to provider name, for gateways and self-hosted servers.
        stream_usage: More hosts to ask at once for usage on chat streams, or False to change no request.
        prices: Model to USD per million tokens, or the path of a TOML file of that.
        baggage_labels: Baggage keys to use as labels.
        diagnose: Whether to name the cause of misses. Default: True.
        http: Whether to watch HTTP clients outside the official SDKs too. Default: True.
        hash_key: A secret, the same across a fleet. Without it, no hash of a prompt is exported.
        discount: Provider name to the share taken off its list prices.
        models: A deployment, alias or ARN to the model behind it.
        max_series: How many series of one metric keep their own labels.
        histograms: Whether to record histograms beside the counters. Default: True.
        every_call: With `export`, whether a call gets its span although its trace is not sampled.

    All but the first two fall back to the variable OTEL_CACHE_<NAME>. A second call changes nothing.

    Raises:
        ValueError: A setting is wrong. The message names it.
    """
    given = {name: value for name, value in locals().items() if value is not None}
    with PROCESS.lock:
        instrumentor = OtelCacheInstrumentor()
        if not instrumentor.is_instrumented_by_opentelemetry:
            instrumentor.instrument(**given)
        elif given:
            load_settings(given)
            faults.warn_once(
                "instrumented",
                "otel_cache: instrument() has already run, so %s is ignored. Call uninstrument() first.",
                ", ".join(given),
            )


def uninstrument() -> None:
    """Gives the clients their own methods back. Streams in flight are still recorded."""
    with PROCESS.lock:
        instrumentor = OtelCacheInstrumentor()
        if instrumentor.is_instrumented_by_opentelemetry:
            instrumentor.uninstrument()
