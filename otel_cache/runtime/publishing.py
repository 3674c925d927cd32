"""Hands a record to the outputs. A fault in one of them does not keep it from the others."""

import time

from otel_cache.diagnosis.live import NO_DIAGNOSIS, Diagnosis
from otel_cache.faults import Guard
from otel_cache.records.record import CallRecord
from otel_cache.runtime.caller import Caller
from otel_cache.runtime.process import PROCESS
from otel_cache.telemetry.spans import CallSpan, write_span

_TRACING = Guard("ending a span")
_MEASURING = Guard("recording metrics")
_NOTIFYING = Guard("passing a call to capture()")
_CHARGING = Guard("charging a fee")


def publish(
    caller: Caller, record: CallRecord, diagnosis: Diagnosis = NO_DIAGNOSIS, span: CallSpan | None = None
) -> None:
    """Without `span`, the record gets one now."""
    if (sinks := caller.runtime.sinks) is not None:
        with PROCESS.fork_gate:
            with _MEASURING:
                if metrics := sinks.metrics():
                    metrics.record(record, span.context if span else None)
            with _TRACING:
                if span:
                    span.end(record)
                else:
                    write_span(sinks.spans(), record, caller.context)
    for listener in caller.listeners:
        with _NOTIFYING:
            listener.hear(record, diagnosis)


def publish_fees(caller: Caller, *, is_flush: bool = False, is_exit: bool = False) -> None:
    with _CHARGING:
        for record in caller.runtime.ledger.take_fees(time.time(), is_flush=is_flush, is_exit=is_exit):
            publish(caller, record)
