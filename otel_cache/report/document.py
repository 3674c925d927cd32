"""A report as JSON data: a stored format, whose samples are in the tests. What nobody reported is null."""

from datetime import UTC, datetime
from typing import Any

from otel_cache.advice.results import Subject, WhatIf
from otel_cache.records.record import CodeLocation
from otel_cache.report.accounts import Account
from otel_cache.report.activity import FirstChunks
from otel_cache.report.baseline import FORMAT_VERSION
from otel_cache.report.calls import JudgedCall, Series
from otel_cache.report.caveats import caveats
from otel_cache.report.checks import NO_CHECKS, Checks
from otel_cache.report.comparison import Comparison, Pair
from otel_cache.report.report import MOST_SERIES, Report
from otel_cache.report.tally import Tally
from otel_cache.report.triage import Problem

Json = dict[str, Any]


def as_document(report: Report, checks: Checks = NO_CHECKS) -> Json:
    period, advice, comparison = report.summary.input, report.advice, checks.comparison
    limits = {gate.option: gate.limit for gate in checks.gates}
    document = {
        "format_version": FORMAT_VERSION,
        "period": {"start": _time(period.start), "end": _time(period.end)} if report.latest else None,
        "total": _tally(report.total) | {"avoidable": advice.avoidable, "seen": report.seen},
        "series": [_row(series, account) for series, account in report.series.items()],
        "latest_calls": [_call(number, call) for number, call in report.latest],
        "causes": list(map(_cause, report.problems)),
        "folded": {"series": report.folded_series, "causes": report.folded_causes},
        "deploys": [
            {"time": _time(time), "service_name": service.name, "service_version": service.version}
            for time, service, _ in report.deploys
        ],
        "first_chunk": list(map(_first_chunks, report.first_chunks[:MOST_SERIES])),
        "model_error": advice.model_error,
        "anchored_share": advice.anchored_share,
        "what_if": list(map(_what_if, advice.what_ifs)),
        "notes": [*caveats(report), *report.notes, *(comparison.doubts if comparison else ())],
        "baseline": comparison and _comparison(comparison),
        "exit_status": checks.exit_status,
        "is_final": not checks.is_running,
        "min_hit_rate": limits.get("--min-hit-rate"),
        "max_lost": limits.get("--max-lost"),
        "passed": not any(gate.why_unmet for gate in checks.gates) if checks.gates else None,
    }
    return dict(_rounded(document))


def _rounded(value: Any) -> Any:
    """The last digits of a float are noise."""
    if isinstance(value, dict):
        return {key: item if key == "labels" else _rounded(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_rounded, value))
    return round(value, 12) if isinstance(value, float) else value


def _comparison(comparison: Comparison) -> Json:
    return {
        "total": _sides(comparison.total),
        "series": [_series(series) | _sides(pair) for series, pair in comparison.series.items()],
        "agents": [_series(series) | _sides(pair) for series, pair in comparison.agents.items()],
        "reasons": {
            reason: {"before": was, "after": now} for reason, (was, now) in comparison.reasons.items()
        },
    }


def _sides(pair: Pair) -> Json:
    return {"before": pair.before and pair.before._asdict(), "after": pair.after and pair.after._asdict()}


def _time(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).isoformat(timespec="seconds")


def _code(code: CodeLocation | None) -> Json | None:
    return code._asdict() if code else None


def _series(series: Series) -> Json:
    labels = None if series.labels is None else dict(series.labels)
    return {"provider": series.provider, "model": series.model, "agent": series.agent, "labels": labels}


def _row(series: Series, account: Account) -> Json:
    first = account.tally.first_code
    code = _code(first[1] if first else None)
    return {**_series(series), "code": code, **_tally(account.tally), "avoidable": account.avoidable}


def _first_chunks(each: FirstChunks) -> Json:
    names = {"service_name": each.service, "agent": each.agent, "model": each.model}
    return {**names, "hits": each.hits._asdict(), "misses": each.misses._asdict()}


def _tally(tally: Tally) -> Json:
    return {
        "calls": tally.calls,
        "judged_calls": tally.judged,
        **tally.known(),
        "cost_is_lower_bound": tally.is_cost_lower_bound,
        "cost_is_approximate": tally.is_cost_approximate,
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


def _cause(problem: Problem) -> Json:
    cause = problem.cause
    return {
        **cause.miss._asdict(),
        "agent": cause.agent,
        "calls": cause.loss.calls,
        "lost_tokens": cause.loss.tokens,
        "lost_cost": cause.loss.cost,
        "also": list(cause.also),
        "fix": cause.fix,
        "change": problem.remedy and problem.remedy.edit.change,
        "accepted": cause.is_accepted,
        "needs_action": problem.priority == "act",
        "status": cause.course.status,
        "lost_cost_per_hour": cause.course.cost_an_hour,
        "series": [_series(series) for series in cause.series],
        "code": [_code(code) for code in cause.code],
        "began": _time(cause.course.began),
        "began_with_deploy": cause.course.began_with_deploy,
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
