"""The report of `capture()`."""

import secrets
from collections.abc import Iterable

from otel_cache.diagnosis.live import Diagnosis
from otel_cache.fleet.analysis import Analysis
from otel_cache.records.notes import Notes
from otel_cache.records.record import CallRecord
from otel_cache.report.calls import Heard
from otel_cache.report.report import Report


def report_of(calls: Iterable[tuple[CallRecord, Diagnosis]], notes: Notes) -> Report:
    key, analysis = secrets.token_bytes(), Analysis(is_exported=False)
    analysis.add(
        Heard(record._replace(sketch=diagnosis.sketch(key)), diagnosis.excerpt)
        for record, diagnosis in sorted(calls, key=lambda call: call[0].start_time)
    )
    return analysis.report(notes)
