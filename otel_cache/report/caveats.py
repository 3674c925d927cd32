"""A report's verdict, and what it must say of the calls that it could not judge or price."""

from otel_cache.report.calls import NO_NAME
from otel_cache.report.course import Course
from otel_cache.report.figures import dollars, listed, percent, plural
from otel_cache.report.report import ALL_SEEN, Report
from otel_cache.report.words import model_name


def caveats(report: Report) -> list[str]:
    return [*_unjudged(report), *_unpriced(report)]


def _unjudged(report: Report) -> list[str]:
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
        services = [name or NO_NAME for (name, _), each in report.agents.items() if each.tally.uncompared]
        whose = f", in {listed(services)}," if report.has_several_services else ""
        sentences.append(
            f"{percent(total.uncompared / total.calls)} of the calls{whose} could not be compared with the"
            " others. They are in the totals and in no what-if, and may have lost more than is shown."
        )
    return sentences


def _unpriced(report: Report) -> list[str]:
    total, sentences = report.total, []
    if total.is_cost_whole and not total.is_cost_approximate:
        return []
    models = [(model_name(series), account.tally) for series, account in report.models.items()]
    if total.unpriced:
        names = listed([name for name, tally in models if tally.unpriced])
        sentences.append(
            f"No sum of money includes {plural(total.unpriced, 'call')} to {names}, for lack of a price or a"
            " count. Give a missing price with prices= (OTEL_CACHE_PRICES)."
        )
    if priced := [(name, tally) for name, tally in models if tally.cost is not None and tally.cost_missing]:
        items = listed(sorted({item for _, tally in priced for item in tally.cost_missing}))
        sentences.append(
            f"A price or a count is missing for {items}, in calls to {listed([n for n, _ in priced])}."
        )
    tallies = [tally for _, tally in models] + [account.tally for account in report.every_series.values()]
    if any(tally.cost is not None and tally.is_cost_lower_bound for tally in [total, *tallies]):
        sentences.append("A cost with + is a lower bound: something in it has no price or no usage.")
    if total.is_cost_approximate:
        sentences.append(
            "A cost with ~ may be too high: list prices stand in for an unknown rate or for unknown reads."
        )
    return sentences


def verdict(report: Report) -> str:
    """The report in one sentence. It claims no more than was judged."""
    total, is_partial = report.total, bool(_unjudged(report) or report.notes)
    if urgent := report.problems_of("act"):
        return _call_to_action([problem.cause.course for problem in urgent])
    if report.causes:
        now = " now" if report.problems_of("ended") else ""
        return f"No fault needs a fix{now}{', in the calls that could be judged' * is_partial}."
    if not total.calls:
        return "No model call was seen."
    if total.errors == total.calls and not total.judged:
        return "Every call failed."
    if not total.has_read:
        return "No call said what it read from the cache."
    if not total.judged:
        return "No call could be judged."
    return "Nothing was lost in the calls that could be judged." if is_partial else "No fault was found."


def _call_to_action(courses: list[Course]) -> str:
    faults = f"{plural(len(courses), 'fault')} {'needs' if len(courses) == 1 else 'need'} a fix"
    paces = [course.cost_an_hour for course in courses if course.status == "ongoing"]
    if not any(paces):
        return f"{faults}."
    pace = dollars(sum(filter(None, paces)))
    return f"{faults}, and {'' if all(paces) else 'over '}{pace} an hour is being lost."
