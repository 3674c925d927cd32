"""Keeps the clients patched for as long as `instrument()`, a capture or an observer needs them."""

import gc
import threading
import time

from otel_cache.intercept.graceful_stops import hook_workers
from otel_cache.intercept.registry import PATCHER
from otel_cache.runtime.caller import Caller
from otel_cache.runtime.listener import Capture, Listener
from otel_cache.runtime.process import PROCESS, Runtime
from otel_cache.runtime.publishing import publish_fees
from otel_cache.settings import Settings, load_settings
from otel_cache.telemetry.at_exit import join_within
from otel_cache.telemetry.sinks import Sinks

_PATIENCE = 1.0  # seconds to wait for the thread that ends dropped streams
_LONGEST_WAIT = threading.TIMEOUT_MAX / 2


def start_telemetry(settings: Settings, application: str | None) -> None:
    with PROCESS.lock:
        _switch_to(Runtime(settings, Sinks(settings, PROCESS.instruments), application))


def stop_telemetry() -> None:
    _settle(_PATIENCE)
    with PROCESS.lock:
        runtime = PROCESS.runtime
        if runtime is None:
            return
        _switch_to(Runtime(runtime.settings, None) if PROCESS.captures or PROCESS.observers else None)
    if runtime.sinks and not PROCESS.open_calls:  # otherwise they close at exit
        runtime.sinks.close()


def flush(timeout: float = 3.0) -> None:
    """Ends the streams that were dropped, and exports what is waiting, within about `timeout` seconds.

    Call it last in a serverless handler, or before `os._exit`. A stream that is still held goes on.
    """
    deadline = time.monotonic() + timeout
    if PROCESS.open_calls:
        gc.collect()  # SDKs keep their streams in reference cycles
    _settle(min(timeout, _LONGEST_WAIT))
    if (runtime := PROCESS.runtime) and runtime.sinks:
        left = min(max(0.0, deadline - time.monotonic()), _LONGEST_WAIT)
        join_within(left, runtime.sinks.start_flush(left))


def add_capture(capture: Capture) -> None:
    with PROCESS.lock:
        _start_listening(capture.listener)
        PROCESS.captures += (capture,)


def remove_capture(capture: Capture) -> None:
    _settle(_PATIENCE)
    with PROCESS.lock:
        PROCESS.captures = tuple(other for other in PROCESS.captures if other is not capture)
        runtime = PROCESS.runtime
        if runtime and not (runtime.sinks or PROCESS.captures or PROCESS.observers):
            _switch_to(None)


def add_observer(listener: Listener) -> None:
    """It hears every call from now until the process ends, whatever else is switched on or off."""
    with PROCESS.lock:
        _start_listening(listener)
        PROCESS.observers += (listener,)


def _settle(timeout: float) -> None:
    PROCESS.finalizers.drain(max(0.0, timeout))
    if runtime := PROCESS.runtime:
        publish_fees(Caller(runtime), is_flush=True)


def _start_listening(listener: Listener) -> None:
    if PROCESS.runtime is None:
        _switch_to(Runtime(load_settings({}), None))
    for sentence in PROCESS.blind_spots:
        listener.note(sentence)


def _switch_to(runtime: Runtime | None) -> None:
    if PROCESS.runtime:  # its ledger goes with it
        publish_fees(Caller(PROCESS.runtime), is_flush=True, is_exit=True)
    PROCESS.runtime = runtime
    if runtime is None:
        PATCHER.remove()
    else:
        PATCHER.install()
        hook_workers()
