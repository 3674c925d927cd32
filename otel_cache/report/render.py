"""Lays a report out as text: the totals, the latest calls, the causes of misses, and what to change."""

from otel_cache.records.record import CallRecord
from otel_cache.records.usage import CACHE_OUTCOMES
from otel_cache.report import words
from otel_cache.report.calls import Series
from otel_cache.report.caveats import caveats, verdict
from otel_cache.report.comparison import Comparison
from otel_cache.report.deploys import SHORTEST_ABSENCE
from otel_cache.report.figures import UNKNOWN, Money, compact, listed, percent, plural
from otel_cache.report.page import Page, Span
from otel_cache.report.plan import plan_of
from otel_cache.report.report import Report
from otel_cache.report.tally import Tally
from otel_cache.report.triage import Problem

_MOST_ROWS = 20
_MOST_AGENTS = 8
_MOST_CAUSES = 8
_MOST_CHANGES = 8
_HEADINGS = (
    ("", "", "token", "call", "", "", "", "", ""),
    ("", "calls", "hits", "hits", "read", "written", "uncached", "cost", "saved"),
)
_PARTS = (("read", "green"), ("written", "yellow"), ("uncached", "red"))
_BLOCKS, _ASCII_BLOCKS = "█▒·", "#+."


def render(report: Report, page: Page, comparison: Comparison | None = None) -> Page:
    """Without the report's notes, which the caller adds as it sees fit."""
    if report.summary.rows:
        page.paragraph(_headline(report.total), "bold")
        page.paragraph(_money(report))
        for section in (_totals, _first_chunks, _bars, _causes, _changes):
            section(report, page)
    else:
        page.paragraph("Prompt cache: no model call was seen.", "bold")
    if comparison:
        _before_and_after(comparison, page)
    for sentence in caveats(report):
        page.line()
        page.paragraph(sentence, "yellow")
    return page


def _heading(text: str, page: Page, *more: Span) -> None:
    page.line()
    page.line(Span(text, "bold"), *more)


def _headline(total: Tally) -> str:
    hits = (
        "hit rate unknown"
        if total.hit_rate is None
        else f"{percent(total.hit_rate)} of input read from cache"
    )
    measured = "" if total.measured is None else f", {percent(total.measured)} of calls measured"
    return f"Prompt cache: {plural(total.calls, 'call')}, {hits}{measured}"


def _money(report: Report) -> str:
    total, avoidable, parts = report.total, report.advice.avoidable, []
    money = Money.for_all([total.cost, total.savings, total.lost_cost, avoidable])
    if total.cost is not None:
        doubt = "at least " if total.is_cost_lower_bound else "about " if total.is_cost_approximate else ""
        parts.append(f"{doubt}{money(total.cost)} spent")
    if (savings := total.savings) is not None:
        parts.append(f"{money(abs(savings))} {'saved' if savings > -1e-12 else 'more than uncached'}")
    if total.lost_cost:
        parts.append(f"{money(total.lost_cost)} lost to misses")
    if avoidable:
        parts.append(f"{money(avoidable)} avoidable")
    return ", ".join(parts)


def _totals(report: Report, page: Page) -> None:
    ranked = [(series, account.tally) for series, account in report.every_series.items()]
    shown, hidden = dict(ranked[:_MOST_ROWS]), [tally for _, tally in ranked[_MOST_ROWS:]]
    tallies = [*shown.values(), report.total]
    money = Money.for_all(amount for tally in tallies for amount in (tally.cost, tally.savings))
    by_model: dict[Series, list[Series]] = {}
    for series in shown:
        by_model.setdefault(Series(series.provider, series.model, ()), []).append(series)

    rows = [[Span(word, "dim") for word in heading] for heading in _HEADINGS]
    for model, members in by_model.items():
        title = Span(words.model_name(model) + (f" ({model.provider})" if model.provider else ""), "cyan")
        if len(members) == 1 and not words.row_name(members[0]):
            rows += _rows(title, shown[members[0]], money)
            continue
        rows.append([title])
        for series in members:
            rows += _rows(Span(f" {words.row_name(series) or 'no labels'}"), shown[series], money)
    if hidden:
        rows += _rows(Span(plural(len(hidden), "smaller row"), "dim"), Tally.sum_of(hidden), money)
    if len(ranked) > 1:
        rows += _rows(Span("all", "bold"), report.total, money)
    page.line()
    page.table(rows)
    if any(cell.text == UNKNOWN for row in rows for cell in row[1:]):
        page.paragraph(f"{UNKNOWN} is unknown: the provider did not report it, or there is no price.", "dim")


def _rows(name: Span, tally: Tally, money: Money) -> list[list[Span]]:
    known = tally.known()
    figures = [
        Span(compact(tally.calls)),
        Span(percent(tally.hit_rate), "bold"),
        Span(percent(tally.call_hit_rate)),
        *(Span(compact(known[key])) for key in ("cache_read", "cache_write", "uncached")),
        Span(words.cost(tally, money)),
        Span(saved := money(tally.savings), "red" if saved.startswith("-$") else ""),
    ]
    gaps = words.row_gaps(tally)
    return [[name, *figures], *([[Span(f"   {gaps}", "yellow")]] if gaps else [])]


def _first_chunks(report: Report, page: Page) -> None:
    if not report.first_chunks:
        return
    rows = [[Span("Median time to the first chunk", "bold"), Span("hit", "dim"), Span("miss", "dim")]]
    for each in report.first_chunks[:_MOST_AGENTS]:
        name = f" {words.agent_name(report, each.service, each.agent)}, on {each.model}"
        rows.append([Span(name), Span(words.wait(each.hits)), Span(words.wait(each.misses))])
    if hidden := report.first_chunks[_MOST_AGENTS:]:
        rows.append([Span(f" and {len(hidden):,} with fewer streams", "dim")])
    page.line()
    page.table(rows)


def _bars(report: Report, page: Page) -> None:
    blocks = _BLOCKS if page.can_show(_BLOCKS) else _ASCII_BLOCKS
    key = [Span(f"  {block} {name}", style) for block, (name, style) in zip(blocks, _PARTS, strict=True)]
    _heading("Input of the latest calls ", page, *key)
    by_series: dict[Series, list[tuple[int, CallRecord]]] = {}
    for number, call in report.latest:
        by_series.setdefault(call.series, []).append((number, call.record))
    digits, length = len(str(report.total.calls)), page.width * 3 // 8
    for series, records in by_series.items():
        page.line(Span(words.series_name(series), "cyan"))
        for number, record in records:
            page.line(
                Span(f" {number:{digits}} ", "dim"),
                *_bar(record, blocks, length),
                Span(f" {compact(record.usage.input_tokens):>5}  "),
                _remark(record),
            )


def _bar(record: CallRecord, blocks: str, length: int) -> list[Span]:
    usage = record.usage
    counts = [usage.cache_read or 0, usage.cache_write or 0, usage.uncached or 0]
    if record.outcome not in CACHE_OUTCOMES or usage.uncached is None or not any(counts):
        return [Span(("?" if record.outcome == "unreported" else " ") * length, "dim")]
    # Rounding the edges, not the parts, keeps every bar the same length.
    edges = [round(length * sum(counts[:index]) / sum(counts)) for index in range(4)]
    return [Span(blocks[index] * (edges[index + 1] - edges[index]), _PARTS[index][1]) for index in range(3)]


def _remark(record: CallRecord) -> Span:
    miss = record.miss
    if record.error_type:
        return Span(f"failed: {record.error_type}", "red")
    if miss is None:
        return Span(words.UNRATED.get(record.outcome, record.outcome), "dim")
    if miss.reason == "first_seen":
        return Span("first_seen (not a fault)", "dim")
    return Span(miss.reason + (f" at {miss.location}" if miss.location else ""), "bold red")


def _causes(report: Report, page: Page) -> None:
    if not report.causes:
        page.line()
        page.paragraph(verdict(report))
        return
    _heading("Causes of misses", page)
    page.paragraph(verdict(report), lead=" ")
    period, urgent = report.summary.input, report.problems_of("act")
    is_timed = period.end - period.start >= SHORTEST_ABSENCE  # a short run is all of one moment
    for rank, problem in enumerate(urgent[:_MOST_CAUSES], 1):
        page.paragraph(words.cause_title(problem.cause), "bold red", f" {rank}. ")
        _cause(report, problem, page, is_timed=is_timed)
    _rest(report, urgent[_MOST_CAUSES:], page)
    for priority, heading in words.SET_ASIDE.items():
        if problems := report.problems_of(priority):
            page.paragraph(f"{heading}:", "dim", " ")
        for problem in problems[:_MOST_CAUSES]:
            cause = problem.cause
            where = words.agent_of(report, cause)
            page.paragraph(
                f"{words.cause_title(cause)}, in {where}: {words.cause_loss(report, cause)}", lead="  - "
            )
            if priority == "ended":
                page.paragraph(words.cause_course(cause), lead="    Since: ")
            if priority == "minor" and not is_timed:  # at a desk, even a small fault is worth its fix
                _excerpt_and_fix(problem, page)
        _rest(report, problems[_MOST_CAUSES:], page)


def _rest(report: Report, problems: list[Problem], page: Page) -> None:
    if problems:
        page.paragraph(f"and {words.causes_in_all(report, problems, 'more cause')}", "dim", "    ")


def _cause(report: Report, problem: Problem, page: Page, *, is_timed: bool) -> None:
    cause = problem.cause
    page.paragraph(words.cause_loss(report, cause), lead="    ")
    page.paragraph(words.cause_rows(cause), "cyan", "    In:    ")
    for code in cause.code:
        page.paragraph(words.code_name(code), "cyan", "    Code:  ")
    if is_timed or any(cause.course.service) or cause.course.cost_an_hour:
        page.paragraph(words.cause_course(cause), lead="    Since: ")
    _excerpt_and_fix(problem, page)


def _excerpt_and_fix(problem: Problem, page: Page) -> None:
    for line in (problem.cause.excerpt or "").splitlines():
        page.paragraph(line, lead="    Text:  ")
    page.paragraph(", ".join(problem.cause.also), "red", "    Also:  ")
    page.paragraph(problem.edit, "green", "    Fix:   ")


def _changes(report: Report, page: Page) -> None:
    plan = plan_of(report, _MOST_CHANGES)
    if not (plan.steps or plan.unknown):
        page.paragraph(words.conclusion(report.advice, plan.money) if plan.others else "")
        return
    _heading("What to change", page)
    for rank, (change, alternatives) in enumerate(plan.steps, 1):
        effect = ("" if change.recommended else "alone ") + words.effect(change, plan.money)
        page.paragraph(
            f"{change.edit.change} {effect} in {words.subject_name(report, change)}",
            "bold green",
            f" {rank}. ",
        )
        if change.code:
            page.paragraph(words.code_name(change.code), "cyan", "    ")
        page.paragraph(change.edit.how, lead="    ")
        for other in alternatives:
            page.paragraph(
                f"{other.edit.change} {words.effect(other, plan.money)}. {other.edit.how}", lead="    Or: "
            )
    if plan.smaller:
        smaller = plural(len(plan.smaller), "smaller change")
        page.paragraph(f"and {smaller}, with {plan.money(plan.smaller_saving)} in all", lead="    ")
    if plan.overlap:
        page.paragraph(f"{words.overlap(plan.overlap)}: {plan.money(plan.overlap)}", lead="    ")
    for change in plan.unknown[:_MOST_CHANGES]:
        page.paragraph(
            f"{change.edit.change} in {words.subject_name(report, change)}: {words.why_not(change)}",
            lead="  ? ",
        )
        page.paragraph(change.edit.how, lead="    ")
    if hidden := plan.unknown[_MOST_CHANGES:]:
        page.paragraph(f"and {len(hidden):,} more with an unknown saving", "dim", "    ")
    if plan.others:
        kinds = listed(sorted(change.edit.change for change in plan.others))
        page.paragraph(f"Not recommended: {plural(len(plan.others), 'change')} ({kinds}).", "dim")
    if plan.steps:
        page.paragraph(words.accuracy(report), "dim")
    page.paragraph(words.conclusion(report.advice, plan.money), "bold")


def _before_and_after(comparison: Comparison, page: Page) -> None:
    _heading("Against the baseline", page)
    for doubt in comparison.doubts:
        page.paragraph(doubt, "yellow")
    rows = [[Span(""), *(Span(heading, "dim") for heading in words.COMPARED)]]
    for name, before, after in words.compared(comparison, _MOST_ROWS):
        rows.append([Span(name, "cyan")])
        rows += [[Span(" before"), *map(Span, before)], [Span(" after"), *map(Span, after)]]
    page.table(rows)
    for reason, (was, now) in comparison.reasons.items():
        style = "red" if now else "yellow" if now is None or comparison.doubts else "green"
        page.paragraph(words.reason_compared(reason, was, now), style)
