"""The money in a report adds up, and what is unknown stays so."""

import pytest

from otel_cache.advice.results import Edit, Forecast, Subject, WhatIf
from otel_cache.records.miss import Miss
from otel_cache.report import cost_tables as tables
from otel_cache.report.html import as_html
from otel_cache.report.page import Page
from otel_cache.report.render import render
from tests.cli.records import call, record, report_of

CHAT = Subject("shop", "chat", "openai", "model")


def spent(agent, tenant, cost=1.0, lost=0.0, service="shop"):
    miss = Miss("expired", lost_tokens=500, lost_cost=lost) if lost else None
    labels = {"feature": agent} | ({"tenant": tenant} if tenant else {})
    return call(record(labels=labels, cost=cost, uncached_cost=2 * cost, miss=miss), service, input_cost=cost)


def forecast(together, *changes):
    every = WhatIf(Edit("all", ""), None, together, recommended=True)
    return Forecast((every, *changes), calls=9, billed=20, by_subject=((CHAT, together),))


def test_every_table_adds_up_to_the_total(monkeypatch):
    monkeypatch.setattr(tables, "_MOST_AGENTS", 3)
    calls = [spent("chat", f"t{n}", n + 1.0, lost=0.5) for n in range(50)]
    calls += [spent(f"a{n}", None, n + 0.5, service=f"s{n % 4}") for n in range(9)]
    found, _ = tables.cost_tables(report_of(calls, forecast=forecast(12.0)))
    assert [table.key for table in found] == ["agent", "tenant"]
    for *lines, total in (table.lines for table in found):
        top = [line.account for line in lines if line.kind != "part"]
        assert sum(each.tally.cost for each in top) == total.account.tally.cost == 1315.5
        assert sum(each.avoidable or 0 for each in top) == pytest.approx(12)
    assert [(line.name, line.account.tally.cost) for line in found[0].lines[2:5]] == [
        ("s0", 13.5),
        ("a8", 8.5),
        ("2 smaller agents", 5),
    ]
    assert [line.name for line in found[1].lines[-4:]] == [
        "t20",
        "20 smaller",
        "calls with no tenant",
        "Total",
    ]


@pytest.mark.parametrize(("saving", "shares"), [(2, [0, 1.5, 0.5]), (10, [4, 4, 2])])
def test_tenants_share_a_saving_by_their_loss_and_then_by_their_cost(saving, shares):
    calls = [spent("chat", "a", 20.0), spent("chat", "b", 5.0, lost=3), spent("chat", "c", 5.0, lost=1)]
    accounts = report_of(calls, forecast=forecast(saving)).series.values()
    assert [account.avoidable for account in accounts] == pytest.approx(shares)


def test_a_tenant_with_an_unpriced_loss_does_not_have_nothing_to_avoid():
    unpriced = record(request_model="mine", labels={"tenant": "a"}, miss=Miss("expired", lost_tokens=500))
    report = report_of([spent("chat", "a"), spent("chat", "b"), unpriced], forecast=forecast(0))
    tenants = report.grouped(lambda row: dict(row.series.labels)["tenant"])
    assert {name: account.avoidable for name, account in tenants.items()} == {"a": None, "b": 0}


def test_an_alternative_is_shown_as_one_and_an_overlap_is_taken_off():
    changes = [
        WhatIf(Edit("fix_prefix", "Fix."), CHAT, 8, recommended=True, in_all=True),
        WhatIf(Edit("ttl_1h", "Ask."), CHAT, 3, recommended=True, in_all=True),
        WhatIf(Edit("keep_alive", "Ping."), CHAT, 2, recommended=True, instead_of=("ttl_1h",)),
    ]
    report = report_of([spent("chat", "a", 20.0)], forecast=forecast(10, *changes))
    text, page = str(render(report, Page())), as_html(report)
    assert "Ask.\n    Or: keep_alive saves $2.00. Ping.\n    Less what two changes" in text
    assert "Or instead, <code>keep_alive</code> saves $2.00" in page
    assert all("-$1.00" in each and "save $10.00" in each for each in (text, page))
