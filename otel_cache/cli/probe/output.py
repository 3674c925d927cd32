"""The probe's result, as JSON data and as a page. The page is made from the data, which holds no key."""

from typing import Any

from otel_cache.cli.probe.comparison import compare
from otel_cache.cli.probe.redaction import Redactor
from otel_cache.cli.probe.rounds import Round, Trial
from otel_cache.cli.probe.verdict import CACHES, judge
from otel_cache.report.figures import UNKNOWN, exact
from otel_cache.report.page import Page, Span

Document = dict[str, Any]


def as_document(trials: list[Trial], redactor: Redactor) -> Document:
    document = _trial(trials[0], redactor)
    if len(trials) > 1:
        is_whole = all(trial.rounds and not trial.error for trial in trials)
        document["upstream"] = _trial(trials[1], redactor)
        document["differences"] = [found._asdict() for found in compare(*trials)] if is_whole else None
    return document


def _trial(trial: Trial, redactor: Redactor) -> Document:
    target, verdict = trial.target, judge(trial)
    return {
        "url": redactor.url(target),
        "provider": target.preset.name or None,
        "api": target.api,
        "model": redactor.name(target.model),
        "cache": target.cache,
        "key_variable": target.key_variable,
        "prefix_tokens": trial.prefix_tokens,
        "rounds": [_round(round_, trial, redactor) for round_ in trial.rounds],
        "verdict": verdict and verdict.name,
        "headline": verdict and verdict.headline,
        "meaning": verdict and verdict.meaning,
        "notes": trial.notes,
        "error": trial.error,
    }


def _round(round_: Round, trial: Trial, redactor: Redactor) -> Document:
    record, usage = round_.record, round_.record.usage
    return {
        "kind": round_.kind,
        "outcome": record.outcome,
        "read_the_prefix": trial.has_read(round_),
        "input_tokens": usage.input_tokens,
        "cache_read": usage.cache_read,
        "cache_write": usage.cache_write,
        "output_tokens": usage.output_tokens,
        "read_field": usage.read_field,
        "response_model": record.response_model and redactor.name(record.response_model),
        "seconds": record.duration,
        "seconds_to_first_chunk": record.time_to_first_chunk,
        "cost": record.cost,
    }


def render(document: Document, page: Page) -> Page:
    upstream = document.get("upstream")
    _render_trial(document, "Gateway: " if upstream else "", page)
    if upstream:
        _render_trial(upstream, "Upstream: ", page)
        if document["differences"] is not None:
            _render_differences(document["differences"], page)
    return page


def _headings(*words: str) -> list[Span]:
    return [Span(word, "dim") for word in words]


def _render_trial(trial: Document, role: str, page: Page) -> None:
    if not trial["rounds"]:
        return
    page.line()
    page.paragraph(role + trial["url"], "bold")
    page.paragraph(f"{trial['model']}, {trial['api']} API, --cache {trial['cache']}", "cyan")
    rows = [_headings("request", "input", "read", "written", "time", "outcome")]
    numbers_by_field: dict[str, list[str]] = {}
    for number, round_ in enumerate(trial["rounds"], 1):
        rows.append(
            [
                Span(f"{number} {round_['kind']}"),
                Span(exact(round_["input_tokens"])),
                Span(exact(round_["cache_read"]), "green" if round_["read_the_prefix"] else ""),
                Span(exact(round_["cache_write"])),
                Span(f"{round_['seconds']:.2f} s"),
                Span(round_["outcome"]),
            ]
        )
        if round_["read_field"]:
            numbers_by_field.setdefault(round_["read_field"], []).append(str(number))
    page.table(rows)
    for field, numbers in numbers_by_field.items():
        page.paragraph(f"Read from {field} (request {', '.join(numbers)}).", "dim")
    unknown = (
        f" {UNKNOWN} is not reported." if any(cell.text == UNKNOWN for row in rows for cell in row) else ""
    )
    page.paragraph(f"The first request is not expected to read.{unknown}", "dim")
    for note in trial["notes"]:
        page.paragraph(note, "yellow")
    if trial["verdict"]:
        page.line()
        style = "bold green" if trial["verdict"] == CACHES.name else "bold red"
        page.paragraph(f"Verdict: {trial['headline']}", style)
        page.paragraph(trial["meaning"])


def _render_differences(differences: list[Document], page: Page) -> None:
    page.line()
    if not differences:
        page.paragraph("The gateway's usage matches the upstream's.", "bold green")
        return
    page.paragraph("Where the gateway's usage differs", "bold")
    rows = [
        [
            Span(f"{found['round']}: {found['field']}"),
            Span(exact(found["gateway"])),
            Span(exact(found["upstream"])),
            Span(found["remark"] or "", "yellow"),
        ]
        for found in differences
    ]
    page.table([_headings("", "gateway", "upstream", ""), *rows])
