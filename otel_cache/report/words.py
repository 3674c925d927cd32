"""The phrases that the text report and the page share."""

import re
from collections.abc import Callable, Sequence

from otel_cache.advice import fixes
from otel_cache.advice.results import Forecast, Subject, WhatIf, Withheld
from otel_cache.records.miss import Hint, Reason
from otel_cache.records.record import CodeLocation
from otel_cache.records.usage import Outcome
from otel_cache.report.activity import Median
from otel_cache.report.calls import Series, Service, label_text
from otel_cache.report.causes import ReportedCause
from otel_cache.report.comparison import Comparison, Figures
from otel_cache.report.figures import UNKNOWN, Money, clock, compact, dollars, duration, percent, plural
from otel_cache.report.misses import Loss
from otel_cache.report.report import Report
from otel_cache.report.tally import Tally
from otel_cache.report.triage import Priority, Problem

UNRATED: dict[Outcome, str] = {
    "unreported": "unreported",
    "no_usage": "without usage",
    "replay": "replayed by a response cache",
}
NO_AGENT = "calls with no agent"
COMPARED = ("calls", "token hits", "cost a call", "lost a call")
SET_ASIDE: dict[Priority, str] = {
    "ended": "Ended",
    "accepted": "Accepted",
    "minor": "Minor",
}
_WITHHELD: dict[Withheld, str] = {
    "sampled": "the spans are a sample",
    "memory": "the analysis had to forget some requests",
    "too_few_calls": "there are too few calls",
    "unpriced": "the model has no price",
}
_WHAT_HAPPENS: dict[Reason, str] = {
    "below_minimum": "the prompt is too short to cache",
    "not_marked": "repeated input is not marked for caching",
    "marker_misplaced": "a cache marker is in the wrong place",
    "model_changed": "conversations move between models",
    "params_changed": "an option changes between calls",
    "tools_changed": "the tools change between calls",
    "system_changed": "the system prompt changes between calls",
    "messages_changed": "earlier messages are changed",
    "history_trimmed": "the history is trimmed",
    "expired": "the cache expires between calls",
    "concurrent": "calls start together, before the cache is filled",
    "account_changed": "conversations move between accounts or hosts",
    "unsupported": "the endpoint does not cache these prompts",
    "history_unread": "earlier turns are not read from the cache",
    "unexplained": "the provider misses a prompt that did not change",
}
_WHAT_HAPPENS_BY_HINT: dict[Hint | None, str] = {
    "handoff": "it pays again for a conversation that it takes over"
}


def model_name(series: Series) -> str:
    return "other models" if series.provider is None else series.model or "unknown model"


def row_name(series: Series) -> str:
    """What tells the row from the others of its model."""
    if series.labels is None:
        return f"{series.agent or ''} other labels".lstrip() if series.provider else ""
    labels = {name: label_text(value) for name, value in series.labels}
    names = [f"{name}={value}" for name, value in labels.items()]
    return " ".join(names if series.agent in (None, *labels.values()) else [str(series.agent), *names])


def cause_labels(cause: ReportedCause) -> list[str]:
    """Whose it is, if only a few sets of labels have it."""
    names = (row_name(series._replace(agent=None)) for series in cause.series if series.labels)
    return [] if cause.has_other_series else list(dict.fromkeys(names))


def series_name(series: Series) -> str:
    return f"{model_name(series)} {row_name(series)}".rstrip()


def agent_name(report: Report, service: str | None, agent: str | None) -> str:
    where = service_name(Service(service)) if report.has_several_services else ""
    return (agent or NO_AGENT) + (f" ({where})" if where else "")


def agent_of(report: Report, cause: ReportedCause) -> str:
    return agent_name(report, cause.course.service.name, cause.agent)


def subject_name(report: Report, change: WhatIf) -> str:
    service, agent, _, model = change.subject or Subject()
    models = (
        f", on {model or ', '.join(change.models) or 'an unknown model'}" if len(report.models) > 1 else ""
    )
    return agent_name(report, service, agent) + models


def code_name(code: CodeLocation) -> str:
    return f"{code.function} ({_from_the_root(code)}:{code.line})"


def _from_the_root(code: CodeLocation) -> str:
    """The part of the path that the function's module spells out. The rest is of one machine."""
    *folders, file = re.split(r"[/\\]", code.file)
    module = [] if file == "__init__.py" else [file.rpartition(".")[0]]
    for start in range(len(folders)):
        if code.function.startswith(".".join([*folders[start:], *module, ""])):
            return "/".join([*folders[start:], file])
    return file


def service_name(service: Service) -> str:
    is_named = not (service.name or "").startswith("unknown_service")  # the SDK's default
    return " ".join(filter(None, service if is_named else [service.version]))


def cost(tally: Tally, money: Money) -> str:
    if tally.is_cost_approximate:
        return f"~{money(tally.cost)}"
    return money(tally.cost) + ("+" if tally.cost is not None and tally.is_cost_lower_bound else "")


def row_gaps(tally: Tally) -> str:
    counts = [(tally.outcomes[outcome], words) for outcome, words in UNRATED.items()]
    counts += [(tally.errors, "failed"), (tally.unpriced, "unpriced")]
    gaps = [f"{count:,} {words}" for count, words in counts if count]
    if tally.storage_cost:
        gaps.append(f"{dollars(tally.storage_cost)} for cache storage")
    lead = f"{percent(tally.measured)} measured:" if tally.unmeasured else "of which"
    return f"{lead} {', '.join(gaps)}" if gaps else ""


def wait(median: Median) -> str:
    if median.seconds is None:
        return UNKNOWN
    return f"{median.seconds * 1000:,.0f} ms" if median.seconds >= 0.001 else "<1 ms"


def what_happens(cause: ReportedCause) -> str:
    return _WHAT_HAPPENS_BY_HINT.get(cause.miss.hint) or _WHAT_HAPPENS[cause.miss.reason]


def cause_title(cause: ReportedCause) -> str:
    title = fixes.describe(cause.miss._replace(also=(), idle_seconds=None))
    return title + (", and at other places" if cause.has_other_places else "")


def cause_loss(report: Report, cause: ReportedCause) -> str:
    loss, calls = cause.loss, plural(cause.loss.calls, "call")
    if cause.idle_seconds:
        calls += f", idle for {' to '.join(dict.fromkeys(map(duration, cause.idle_seconds)))},"
    if loss.tokens is None:
        return calls.rstrip(",") + ("" if cause.miss.reason == "below_minimum" else ", loss unknown")
    if loss.cost is None:
        return f"{calls} lost about {compact(loss.tokens)} tokens, unpriced"
    tokens = f"{compact(loss.tokens)} tokens billed again{', some unpriced' * loss.is_partly_unpriced}"
    return f"{calls} lost about {report.money.in_words(loss.cost)} ({tokens})"


def cause_rows(cause: ReportedCause) -> str:
    names = dict.fromkeys(series_name(series) for series in cause.series)
    return "; ".join(names) + ("; and more" if cause.has_other_series else "")


def cause_origin(cause: ReportedCause) -> str:
    service = service_name(cause.course.service)
    return service and (
        f"with the deploy of {service}" if cause.course.began_with_deploy else f"in {service}"
    )


def cause_state(cause: ReportedCause) -> str:
    states = {"ongoing": "Still going on", "quiet": "Not seen lately", "ended": "Ended"}
    return states[cause.course.status]


def cause_pace(cause: ReportedCause) -> str:
    """A short run is not scaled to an hour."""
    loss = cause.course.loss
    if cause.course.cost_an_hour:
        return f"Loses {dollars(cause.course.cost_an_hour)} an hour"
    if loss.cost:
        return f"Loses {dollars(loss.cost / loss.calls)} each time"
    return (
        f"Loses {compact(loss.tokens / loss.calls)} tokens each time"
        if loss.tokens
        else "Its loss is unknown"
    )


def cause_beginning(cause: ReportedCause) -> str:
    return clock(cause.course.began) + (" or earlier" if cause.course.may_be_older else "")


def cause_course(cause: ReportedCause) -> str:
    course = cause.course
    beginning = ", ".join(filter(None, [cause_beginning(cause), cause_origin(cause)]))
    pace = f", at {dollars(course.cost_an_hour)} an hour" if course.cost_an_hour else ""
    return f"{beginning}. {cause_state(cause)}{pace}: last seen {clock(course.last_seen)}."


def causes_in_all(report: Report, problems: Sequence[Problem], noun: str) -> str:
    lost = Loss.sum_of(problem.cause.loss for problem in problems).cost
    return plural(len(problems), noun) + (f", which lost {report.money.in_words(lost)}" if lost else "")


def effect(change: WhatIf, money: Callable[[float], str]) -> str:
    if change.saving is None:
        return "has an unknown saving"
    return f"saves {money(change.saving)}" if change.saving >= 0 else f"costs {money(-change.saving)} more"


def why_not(change: WhatIf) -> str:
    if change.why_not:
        return f"It is not recommended, because {change.why_not}."
    if change.withheld:
        return f"Its saving is unknown, because {_WITHHELD[change.withheld]}."
    return "It would cost more than it saves."


def overlap(amount: float) -> str:
    return (
        "Less what two changes to one agent both save"
        if amount < 0
        else "Plus what changes save only together"
    )


def accuracy(report: Report) -> str:
    forecast = report.advice
    text = (
        f"The savings come from a replay of {plural(forecast.calls, 'call')}, whose input was billed"
        f" {report.money.in_words(forecast.billed)}."
    )
    if forecast.model_error is not None:
        text += (
            f" With nothing changed, the model's bill is off by {forecast.model_error:+z.1%} (model_error)."
            " A saving can be off by more."
        )
    if (forecast.anchored_share or 0) >= 0.01:
        text += (
            f" Misses that the model cannot explain are {percent(forecast.anchored_share)} of that bill,"
            " and stay misses under every change."
        )
    return text if forecast.calls else ""


def conclusion(forecast: Forecast, money: Money) -> str:
    if forecast.avoidable is None:
        return "What a change would save is not known."
    if not forecast.avoidable:
        return "No change is recommended."
    share = f", or {percent(forecast.avoidable / forecast.billed)} of input cost" if forecast.billed else ""
    return f"Together, the recommended changes save {money(forecast.avoidable)}{share}."


def compared(comparison: Comparison, most: int) -> list[tuple[str, tuple[str, ...], tuple[str, ...]]]:
    """Each row has a name, and one text for each of `COMPARED` before and after."""
    agents = list(comparison.agents.items())
    rows = [(series_name(series), pair) for series, pair in agents[:most]]
    if len(agents) != 1:
        rows.append(
            (f"all, with {len(agents) - most:,} not shown" if agents[most:] else "all", comparison.total)
        )
    sides = [side for _, pair in rows for side in pair if side]
    money = Money.for_all(
        amount for side in sides for amount in (side.cost_per_call, side.lost_cost_per_call)
    )

    def texts(figures: Figures | None) -> tuple[str, ...]:
        if figures is None:
            return ("0", UNKNOWN, UNKNOWN, UNKNOWN)
        hits = percent(figures.hit_rate)
        if figures.measured is not None and figures.measured < 1:
            hits += f" ({percent(figures.measured)} measured)"
        return compact(figures.calls), hits, money(figures.cost_per_call), money(figures.lost_cost_per_call)

    return [(name, texts(pair.before), texts(pair.after)) for name, pair in rows]


def reason_compared(reason: str, before: int, after: int | None) -> str:
    now = "unknown now: this run could not have shown it" if after is None else f"{after:,} now"
    return f"{reason}: {plural(before, 'call')} before, {now}"
