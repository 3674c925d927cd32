"""A report as JSON data: a stored format, whose samples are in the tests. What nobody reported is null."""

from datetime import UTC, datetime
from typing import Any

from otel_cache.advice.results import Subject, WhatIf
from otel_cache.records.record import CodeLocation
from otel_cache.report import words
from otel_cache.report.baseline import FORMAT_VERSION, Comparison, Figures
from otel_cache.report.calls import JudgedCall, Series
from otel_cache.report.causes import ReportedCause
from otel_cache.report.report import Report
from otel_cache.report.tally import Tally

Json = dict[str, Any]


def as_document(report: Report) -> Json:
    timeline = report.summary.input
    document = {
        "format_version": FORMAT_VERSION,
        "period": {"start": _time(timeline.start), "end": _time(timeline.end)} if report.latest else None,
        "total": _tally(report.total) | {"seen": report.seen},
        "series": [
            _series(series)
            | {"code": _code(tally.first_code[1] if tally.first_code else None)}
            | _tally(tally)
            for series, tally in report.series.items()
        ],
        "latest_calls": [_call(number, call) for number, call in report.latest],
        "causes": [_cause(cause) for cause in report.causes],
        "deploys": [
            {"time": _time(time), "service_name": service.name, "service_version": service.version}
            for time, service, _ in report.deploys
        ],
        "model_error": report.forecast.model_error,
        "anchored_share": report.forecast.anchored_share,
        "what_if": [_what_if(what_if) for what_if in report.forecast.what_ifs],
        "folded": {"series": report.folded_series, "causes": report.folded_causes},
        "notes": [*words.limits(report), *report.notes],
    }
    return dict(_rounded(document))


def _rounded(value: Any) -> Any:
    """The last digits of a float are noise."""
    if isinstance(value, dict):
        return {key: item if key == "labels" else _rounded(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_rounded, value))
    return round(value, 12) if isinstance(value, float) else value


def comparison_document(comparison: Comparison) -> Json:
    return {
        "total": _sides(comparison.before, comparison.after),
        "series": [_series(row.series) | _sides(row.before, row.after) for row in comparison.rows],
        "reasons": {
            reason: {"before": was, "after": now} for reason, (was, now) in comparison.reasons.items()
        },
    }


def _sides(before: Figures | None, after: Figures | None) -> Json:
    return {"before": before and before._asdict(), "after": after and after._asdict()}


def _time(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).isoformat(timespec="seconds")


def _code(code: CodeLocation | None) -> Json | None:
    return code._asdict() if code else None


def _series(series: Series) -> Json:
    labels = None if series.labels is None else dict(series.labels)
    return {"provider": series.provider, "model": series.model, "agent": series.agent, "labels": labels}


def _tally(tally: Tally) -> Json:
    return {
        "calls": tally.calls,
        **tally.known(),
        "cost_is_lower_bound": tally.is_cost_lower_bound,
        "cost_missing": sorted(tally.cost_missing),
        "storage_cost": tally.storage_cost,
        "outcomes": dict(sorted(tally.outcomes.items())),
        "reasons": dict(sorted(tally.reasons.items())),
        "errors": tally.errors,
        "unpriced": tally.unpriced,
    }


def _call(number: int, call: JudgedCall) -> Json:
    record = call.record
    return {
        "number": number,
        **_series(call.series),
        "code": _code(record.code),
        "outcome": record.outcome,
        "input_tokens": record.usage.input_tokens,
        "cache_read": record.usage.cache_read,
        "cache_write": record.usage.cache_write,
        "error_type": record.error_type,
        "miss": record.miss._asdict() if record.miss else None,
    }


def _cause(cause: ReportedCause) -> Json:
    return {
        **cause.miss._asdict(),
        "agent": cause.agent,
        "calls": cause.loss.calls,
        "lost_tokens": cause.loss.tokens,
        "lost_cost": cause.loss.cost,
        "also": list(cause.also),
        "fix": cause.fix,
        "accepted": cause.is_accepted,
        "series": [_series(series) for series in cause.series],
        "code": [_code(code) for code in cause.code],
        "began": _time(cause.course.began),
        "last_seen": _time(cause.course.last_seen),
        "service_name": cause.course.service.name,
        "service_version": cause.course.service.version,
        "calls_by_version": dict(cause.calls_by_version),
    }


def _what_if(what_if: WhatIf) -> Json:
    edit, (service, agent, provider, model) = what_if.edit, what_if.subject or Subject()
    optional = {"locations": list(edit.locations), "ttl": edit.ttl, "pings": edit.pings, "turns": edit.turns}
    return {
        "change": edit.change,
        **_series(Series(provider, model, what_if.labels if what_if.subject else None, agent)),
        "models": list(what_if.models or filter(None, [model])),
        "service_name": service,
        "code": _code(what_if.code),
        "saving": what_if.saving,
        "recommended": what_if.recommended,
        "in_all": what_if.in_all,
        "instead_of": list(what_if.instead_of),
        "how": edit.how,
        "why_not": what_if.why_not,
        "withheld": what_if.withheld,
        **{name: value for name, value in optional.items() if value},
    }
