"""The phrases that the text report and the page share."""

from otel_cache.advice import fixes as advice
from otel_cache.advice.results import Forecast, Subject, WhatIf
from otel_cache.records.record import CodeLocation
from otel_cache.records.usage import Outcome
from otel_cache.report.baseline import Figures
from otel_cache.report.calls import Series, Service
from otel_cache.report.causes import ReportedCause
from otel_cache.report.figures import UNKNOWN, compact, dollars, duration, moment, percent, plural
from otel_cache.report.report import ALL_SEEN, Report
from otel_cache.report.tally import Tally

UNRATED: dict[Outcome, str] = {
    "unreported": "unreported",
    "no_usage": "without usage",
    "replay": "replayed by a response cache",
}
COMPARED = ("calls", "token hits", "cost a call", "lost a call")


def model_name(series: Series) -> str:
    return "other models" if series.provider is None else series.model or "unknown model"


def row_name(series: Series) -> str:
    """What tells the row from the others of its model."""
    if series.labels is None:
        return "other labels"
    is_named = any(value == series.agent for _, value in series.labels)
    labels = [f"{name}={value}" for name, value in series.labels]
    return " ".join(labels if is_named or not series.agent else [series.agent, *labels])


def series_name(series: Series) -> str:
    return f"{model_name(series)} {row_name(series)}".rstrip()


def subject_name(change: WhatIf) -> str:
    _, agent, provider, model = change.subject or Subject()
    return series_name(Series(provider or "", model or ", ".join(change.models), change.labels, agent))


def code_name(code: CodeLocation) -> str:
    return f"{code.function} ({code.file}:{code.line})"


def service_name(service: Service) -> str:
    is_named = not (service.name or "").startswith("unknown_service")  # the SDK's default
    return " ".join(filter(None, service if is_named else [service.version]))


def cost(tally: Tally) -> str:
    return f"{dollars(tally.cost)}{'' if tally.cost is None or tally.is_cost_whole else '+'}"


def cost_gap(total: Tally) -> str | None:
    if total.cost is None or total.is_cost_whole:
        return None
    lacks = f"a price or a count is missing for {', '.join(sorted(total.cost_missing))}"
    why = lacks if total.cost_missing else "some calls have no price or no usage"
    return f"A cost with + is a lower bound: {why}."


def row_gaps(tally: Tally) -> str:
    counts = [(tally.outcomes[outcome], words) for outcome, words in UNRATED.items()]
    counts += [(tally.errors, "failed"), (tally.unpriced, "unpriced")]
    gaps = [f"{count:,} {words}" for count, words in counts if count]
    if tally.storage_cost:
        gaps.append(f"{dollars(tally.storage_cost)} for cache storage")
    lead = f"{percent(tally.measured)} measured:" if tally.unmeasured else "of which"
    return f"{lead} {', '.join(gaps)}" if gaps else ""


def limits(report: Report) -> list[str]:
    """What the report could not judge."""
    total, sentences = report.total, []
    if total.unmeasured:
        sentences.append(
            f"{percent(1 - (total.measured or 0))} of the calls could not be judged:"
            " they did not say what they read from the cache."
        )
    if total.silent_streams:
        sentences.append(
            f"{plural(total.silent_streams, 'stream')} ended without usage. Read streams to their end, and"
            " add stream_options.include_usage to chat requests. Under the OpenAI SDK or LiteLLM, listing the"
            " host in stream_usage (OTEL_CACHE_STREAM_USAGE) does that from the first stream."
        )
    if report.seen is not None and report.seen < ALL_SEEN:
        sentences.append(
            f"These spans are a sample of about {percent(report.seen)} of the calls made."
            " Sums cover the sample alone, and a fault between two calls shows only if both are in it."
        )
    if total.uncompared:
        sentences.append(
            f"{percent(total.uncompared / total.calls)} of the calls could not be compared with the others."
            " They are in the totals and in no what-if, and may have lost more than is shown."
        )
    return sentences


def without_causes(report: Report) -> str:
    if not report.total.has_read:
        return "No call said what it read from the cache."
    if not report.total.judged:
        return "No call could be judged."
    if limits(report) or report.notes:
        return "Nothing was lost in the calls that could be judged."
    return "No fault was found."


def cause_title(cause: ReportedCause) -> str:
    return (
        advice.describe(cause.miss._replace(also=(), idle_seconds=None))
        + (", and at other places" if cause.has_other_places else "")
        + " (accepted)" * cause.is_accepted
    )


def cause_loss(cause: ReportedCause) -> str:
    calls = plural(cause.loss.calls, "call")
    if cause.idle_seconds:
        calls += f", idle for {' to '.join(dict.fromkeys(map(duration, cause.idle_seconds)))},"
    if cause.loss.tokens is None:
        return calls.rstrip(",") + ("" if cause.miss.reason == "below_minimum" else ", loss unknown")
    if cause.loss.cost is None:
        return f"{calls} lost about {compact(cause.loss.tokens)} tokens, unpriced"
    return f"{calls} lost about {dollars(cause.loss.cost)} ({compact(cause.loss.tokens)} tokens billed again)"


def cause_rows(cause: ReportedCause) -> str:
    names = dict.fromkeys(series_name(series) for series in cause.series)
    return "; ".join(names) + ("; and more" if cause.has_other_series else "")


def cause_beginning(cause: ReportedCause) -> str:
    service = service_name(cause.course.service)
    counts = [f"{plural(calls, 'call')} in {version}" for version, calls in cause.calls_by_version.items()]
    where = f", in {service}" if service else ""
    return moment(cause.course.began) + where + (f" ({', '.join(counts)})" if len(counts) > 1 else "")


def accuracy(forecast: Forecast) -> str:
    text = (
        f"The savings come from a replay of {plural(forecast.calls, 'call')}, whose input was billed"
        f" {dollars(forecast.billed)}."
    )
    if forecast.model_error is not None:
        text += (
            f" With nothing changed, the model's bill is off by {forecast.model_error:+.1%} (model_error)."
            " A saving can be off by more."
        )
    if forecast.anchored_share:
        text += (
            f" Misses that the model cannot explain are {percent(forecast.anchored_share)} of that bill,"
            " and stay misses under every change."
        )
    return text


def compared(figures: Figures | None) -> tuple[str, ...]:
    """One text for each of `COMPARED`."""
    if figures is None:
        return ("0", UNKNOWN, UNKNOWN, UNKNOWN)
    hits = percent(figures.hit_rate)
    if figures.measured is not None and figures.measured < 1:
        hits += f" ({percent(figures.measured)} measured)"
    return compact(figures.calls), hits, dollars(figures.cost_per_call), dollars(figures.lost_cost_per_call)


def conclusion(forecast: Forecast) -> str:
    if not forecast.avoidable:
        every = [each.edit.how for each in forecast.what_ifs if each.subject is None]
        return every[0] if every else "No change is recommended."
    saving, share = dollars(forecast.avoidable), percent(forecast.avoidable / forecast.billed)
    return f"Together, the recommended changes save {saving}, or {share} of input cost."
