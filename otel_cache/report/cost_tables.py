"""The page's tables of cost: by agent, by each label, and by model."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from otel_cache.report import words
from otel_cache.report.accounts import Account, grouped
from otel_cache.report.calls import Service, label_text
from otel_cache.report.figures import Money, plural
from otel_cache.report.report import Report
from otel_cache.report.summary import Row

_MOST_AGENTS, _MOST_VALUES, _MOST_LABELS = 100, 30, 6
_HAVE_TABLES = ("service", "agent", "provider", "model")


class Line(NamedTuple):
    name: str
    account: Account
    kind: Literal["row", "part", "subtotal", "total"] = "row"


class CostTable(NamedTuple):
    key: str
    lines: list[Line]
    money: Money


def cost_tables(report: Report) -> tuple[list[CostTable], list[str]]:
    """The tables, and the labels for which there was no room."""
    total, labels = Line("Total", Account.sum_of(report.agents.values()), "total"), _labels(report)
    models = {
        f"{words.model_name(each)} ({each.provider or 'any'})": own for each, own in report.models.items()
    }
    parts = [
        ("agent", list(_by_agent(report))),
        *((label, _by_label(report, label)) for label in labels[:_MOST_LABELS]),
        *([("model", _limited(models))] if len(models) > 1 else []),
    ]
    amounts = [amount for _, lines in parts for line in (*lines, total) for amount in _amounts(line.account)]
    money = Money.for_all(amounts)
    return [CostTable(key, [*lines, total], money) for key, lines in parts], labels[_MOST_LABELS:]


def _amounts(account: Account) -> tuple[float | None, ...]:
    return account.tally.cost, account.tally.savings, account.tally.lost_cost, account.avoidable


def _by_agent(report: Report) -> Iterator[Line]:
    """With a subtotal for each service, if there are several."""
    agents = report.agents
    shown, services = (
        set(list(agents)[:_MOST_AGENTS]),
        grouped((key[0], each) for key, each in agents.items()),
    )
    named = {service for service, _ in shown}
    for service in filter(named.__contains__, services):
        own = {key: account for key, account in agents.items() if key[0] == service}
        kind: Literal["row", "part"] = "part" if len(services) > 1 else "row"
        if kind == "part":
            yield Line(words.service_name(Service(service)) or "no service", services[service], "subtotal")
        yield from (Line(key[1] or words.NO_AGENT, own[key], kind) for key in own if key in shown)
        if rest := [own[key] for key in own if key not in shown]:
            yield Line(plural(len(rest), "smaller agent"), Account.sum_of(rest), kind)
    if rest := [account for service, account in services.items() if service not in named]:
        yield Line(plural(len(rest), "smaller service"), Account.sum_of(rest), "subtotal")


def _labels(report: Report) -> list[str]:
    """Those of the chargeback, and then the most used, but for any that only repeats the agents' names."""
    calls, adds_something = Counter[str](), set()
    has_namesakes = len({agent for _, agent in report.agents}) < len(report.agents)
    for series, account in report.every_series.items():
        for name, value in series.labels or ():
            calls[name] += account.tally.calls
            if has_namesakes or label_text(value) != series.agent:
                adds_something.add(name)
    used = sorted(adds_something, key=lambda name: (-calls[name], name))
    return list(dict.fromkeys([*(key for key in report.summary.by if key not in _HAVE_TABLES), *used]))


def _by_label(report: Report, label: str) -> list[Line]:
    by = report.summary.by

    def value_in(row: Row) -> str | None:
        if label in by and label not in _HAVE_TABLES:
            return row.charged_to[by.index(label)]
        return None if row.series.labels is None else label_text(dict(row.series.labels).get(label, ""))

    accounts = report.grouped(value_in)
    rest = {"": f"calls with no {label}", None: "calls whose labels were folded together"}
    lines = _limited({value: account for value, account in accounts.items() if value})
    return lines + [Line(name, accounts[value]) for value, name in rest.items() if value in accounts]


def _limited(accounts: Mapping[str, Account]) -> list[Line]:
    lines = [Line(name, account) for name, account in accounts.items()]
    if rest := lines[_MOST_VALUES:]:
        lines[_MOST_VALUES:] = [Line(f"{len(rest):,} smaller", Account.sum_of(line.account for line in rest))]
    return lines
