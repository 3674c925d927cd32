from otel_cache.records.record import CallRecord, agent_of
from otel_cache.records.usage import Usage, outcome_of
from otel_cache.report.calls import JudgedCall, Service, series_of
from otel_cache.report.report import Report
from otel_cache.report.summary import Summary


def record(total=1000, read=0, write=None, **members):
    usage = Usage(input_tokens=total, cache_read=read, cache_write=write)
    required = dict.fromkeys(CallRecord._fields[: -len(CallRecord._field_defaults)])
    plain = required | {
        "start_time": 1_799_053_200.0,
        "operation": "chat",
        "provider": "openai",
        "request_model": "model",
        "labels": {},
        "finish_reasons": (),
        "usage": usage,
        "outcome": outcome_of(usage),
        "cost_source": "unpriced",
    }
    made = CallRecord(**plain | members)
    return made._replace(agent=made.agent or agent_of(made.labels, None, made.code))


def call(record, service=None, version=None, **members):
    return JudgedCall(record, series_of(record, record.agent), Service(service, version), **members)


def summary_of(calls, by=()):
    """Of calls, or of plain records."""
    summary = Summary(by)
    for each in calls:
        summary.add(each if isinstance(each, JudgedCall) else call(each))
    return summary


def report_of(calls, notes=(), **members):
    return Report(summary_of(calls), notes=notes, **members)
