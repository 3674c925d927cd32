"""Lays a report out as text: the totals, the latest calls, the causes of misses, and what to change."""

from otel_cache.advice.results import WhatIf
from otel_cache.records.record import CallRecord
from otel_cache.records.usage import CACHE_OUTCOMES
from otel_cache.report import words
from otel_cache.report.baseline import Comparison, Row
from otel_cache.report.calls import Series
from otel_cache.report.causes import ReportedCause
from otel_cache.report.figures import UNKNOWN, compact, dollars, percent, plural
from otel_cache.report.page import Page, Span
from otel_cache.report.report import Report
from otel_cache.report.tally import Tally

_MOST_ROWS = 20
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
    total = report.total
    if report.series:
        page.paragraph(_headline(total), "bold")
        page.paragraph(_money(report))
        for section in (_totals, _bars, _causes, _changes):
            section(report, page)
    else:
        page.paragraph("Prompt cache: no model call was seen.", "bold")
    if comparison:
        _before_and_after(comparison, page)
    for sentence in words.limits(report):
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
    total, parts = report.total, []
    if total.cost is not None:
        parts.append(f"{'' if total.is_cost_whole else 'at least '}{dollars(total.cost)} spent")
    if (savings := total.savings) is not None:
        parts.append(f"{dollars(abs(savings))} {'saved' if savings > -1e-12 else 'more than uncached'}")
    if total.lost_cost:
        parts.append(f"{dollars(total.lost_cost)} lost to misses")
    if report.forecast.avoidable:
        parts.append(f"{dollars(report.forecast.avoidable)} avoidable")
    return ", ".join(parts)


def _totals(report: Report, page: Page) -> None:
    by_series, total = report.series, report.total
    largest = sorted(by_series, key=lambda series: by_series[series].size, reverse=True)
    shown = set(largest[:_MOST_ROWS])
    by_model: dict[Series, list[Series]] = {}
    for series in by_series:
        if series in shown:
            by_model.setdefault(Series(series.provider, series.model, ()), []).append(series)

    rows = [[Span(word, "dim") for word in heading] for heading in _HEADINGS]
    for model, members in by_model.items():
        title = Span(words.model_name(model) + (f" ({model.provider})" if model.provider else ""), "cyan")
        if members == [model]:
            rows += _rows(title, by_series[model])
            continue
        rows.append([title])
        for series in members:
            rows += _rows(Span(f" {words.row_name(series) or 'no labels'}"), by_series[series])
    if hidden := largest[_MOST_ROWS:]:
        calls = sum(by_series[series].calls for series in hidden)
        rows.append([Span(f"and {plural(len(hidden), 'smaller row')} with {plural(calls, 'call')}", "dim")])
    if len(largest) > 1:
        rows += _rows(Span("all", "bold"), total)
    page.line()
    page.table(rows)
    if any(cell.text == UNKNOWN for row in rows for cell in row[1:]):
        page.paragraph(f"{UNKNOWN} is unknown: the provider did not report it, or there is no price.", "dim")
    page.paragraph(words.cost_gap(total) or "", "yellow")


def _rows(name: Span, tally: Tally) -> list[list[Span]]:
    known = tally.known()
    figures = [
        Span(compact(tally.calls)),
        Span(percent(tally.hit_rate), "bold"),
        Span(percent(tally.call_hit_rate)),
        *(Span(compact(known[key])) for key in ("cache_read", "cache_write", "uncached")),
        Span(words.cost(tally)),
        Span(saved := dollars(known["savings"]), "red" if saved.startswith("-$") else ""),
    ]
    gaps = words.row_gaps(tally)
    return [[name, *figures], *([[Span(f"   {gaps}", "yellow")]] if gaps else [])]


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
    causes = report.causes
    if not causes:
        page.line()
        page.paragraph(words.without_causes(report))
        return
    _heading("Causes of misses, costliest first", page)
    for rank, cause in enumerate(causes[:_MOST_CAUSES], 1):
        page.paragraph(words.cause_title(cause), "bold red", f" {rank}. ")
        _cause(cause, page)
    if hidden := causes[_MOST_CAUSES:]:
        page.paragraph(f"and {plural(len(hidden), 'smaller cause')}", "dim", " ")


def _cause(cause: ReportedCause, page: Page) -> None:
    page.paragraph(words.cause_loss(cause), lead="    ")
    page.paragraph(words.cause_rows(cause), "cyan", "    In:    ")
    for code in cause.code:
        page.paragraph(words.code_name(code), "cyan", "    Code:  ")
    if any(cause.course.service):
        page.paragraph(words.cause_beginning(cause), lead="    Since: ")
    for line in (cause.excerpt or "").splitlines():
        page.paragraph(line, lead="    Text:  ")
    page.paragraph(", ".join(cause.also), "red", "    Also:  ")
    page.paragraph(cause.fix, "green", "    Fix:   ")


def _changes(report: Report, page: Page) -> None:
    forecast = report.forecast
    recommended, others = forecast.listed(is_advised=True), forecast.listed(is_advised=False)
    if not (recommended or others):
        return
    _heading("What each change would have saved", page)
    for rank, change in enumerate(recommended[:_MOST_CHANGES], 1):
        page.paragraph(_change(change), "bold green", f" {rank}. ")
        if change.code:
            page.paragraph(words.code_name(change.code), "cyan", "    ")
        page.paragraph(change.edit.how, lead="    ")
    if hidden := recommended[_MOST_CHANGES:]:
        page.paragraph(f"and {plural(len(hidden), 'smaller change')}", "dim", " ")
    if others:
        page.paragraph("Not recommended:", "dim", " ")
    for change in others[:_MOST_CHANGES]:
        page.paragraph(_change(change), "dim", "  - ")
        if change.withheld:
            page.paragraph(change.edit.how, "dim", "    ")
    if hidden := others[_MOST_CHANGES:]:
        page.paragraph(f"and {len(hidden):,} more", "dim", "    ")
    page.paragraph(words.accuracy(forecast), "dim")
    page.paragraph(words.conclusion(forecast), "bold")


def _change(change: WhatIf) -> str:
    saving = change.saving
    if saving is None:
        effect = "has an unknown saving"
    else:
        effect = f"saves {dollars(saving)}" if saving >= 0 else f"costs {dollars(-saving)} more"
    if change.in_all and not change.recommended:
        effect = f"alone {effect}"
    why_not = f", but {change.why_not}" if change.why_not else ""
    return f"{change.edit.change} {effect} in {words.subject_name(change)}{why_not}"


def _before_and_after(comparison: Comparison, page: Page) -> None:
    _heading("Against the baseline", page)
    rows = [[Span(""), *(Span(heading, "dim") for heading in words.COMPARED)]]
    shown = comparison.rows[:_MOST_ROWS]
    for row in shown:
        rows += _pair(Span(words.series_name(row.series), "cyan"), row)
    if len(shown) != 1:
        rows += _pair(Span("all", "bold"), comparison)
    page.table(rows)
    for reason, (before, after) in comparison.reasons.items():
        page.paragraph(
            f"{reason}: {plural(before, 'call')} before, {after:,} now", "red" if after else "green"
        )


def _pair(name: Span, row: Row | Comparison) -> list[list[Span]]:
    sides = ((" before", row.before), (" after", row.after))
    return [[name], *([Span(side), *map(Span, words.compared(figures))] for side, figures in sides)]
