import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from otel_cache.records.miss import Miss
from otel_cache.records.record import CACHE_STORAGE, CodeLocation
from otel_cache.report import figures, words
from otel_cache.report.document import as_document
from otel_cache.report.page import Page
from otel_cache.report.render import render
from testbed.programs import ROOT, run_python
from tests.cli.records import record, report_of


def report(*records, **page):
    return str(render(report_of(records), Page(**page)))


def row(text, name):
    return next(line for line in text.splitlines() if line.startswith(name)).removeprefix(name).split()


def test_token_and_call_hit_rates_are_kept_apart():
    priced = {"cost": 0.01, "uncached_cost": 0.03}
    text = report(record(9000, 8000, 500, **priced), record(1000, 0, 0, **priced))
    assert row(text, "model (openai)") == ["2", "80%", "50%", "8,000", "500", "1,500", "$0.0200", "$0.0400"]


def test_unknown_is_never_zero():
    records = [record(read=None, cost=0.5, uncached_cost=0.5), record(None, None, error_type="Timeout")]
    text = report(*records)
    assert row(text, "model (openai)") == ["2", "-", "-", "-", "-", "-", "~$0.5000", "-"]
    assert "1 unreported, 1 without usage, 1 failed" in text and "No fault" not in text
    total = as_document(report_of(records))["total"]
    assert {total[key] for key in ("hit_rate", "cache_read", "cache_write", "uncached", "savings")} == {None}


def test_unpriced_calls_and_unreported_writes_are_shown_as_such():
    text = report(record(read=500))
    assert row(text, "model (openai)") == ["1", "50%", "100%", "500", "-", "500", "-", "-"]
    assert "1 unpriced" in text


@pytest.mark.parametrize(("encoding", "blocks"), [("utf-8", "█▒·"), ("ascii", "#+."), ("cp1252", "#+.")])
def test_bar_is_readable_without_colour(encoding, blocks):
    read, written, uncached = blocks
    assert f" 1 {read * 15}{written * 9}{uncached * 6} " in report(record(1000, 500, 300), encoding=encoding)


def test_causes_are_ranked_by_money_and_first_seen_is_none_of_them():
    misses = [
        Miss("first_seen"),
        *[Miss("expired", lost_tokens=9000, lost_cost=0.01)] * 3,
        Miss("unexplained", lost_tokens=99_000),
        *(Miss("messages_changed", f"messages[{turn}]", None, None, 100, 0.02) for turn in (2, 4)),
    ]
    text = report(*(record(miss=miss) for miss in misses)).partition("Causes")[2]
    assert re.findall(r"^ \d\. (.*)", text, re.MULTILINE) == [
        "messages_changed at messages[2], and at other places",
        "expired",
        "unexplained",
    ]
    assert "2 calls lost about $0.0400" in text and "Fix:  " in text
    assert "No fault was found." in report(record(miss=Miss("first_seen")))


def test_streams_without_usage_are_told_how_to_get_it():
    silent, failed = record(None, None, stream=True), record(None, None, stream=True, error_type="429")
    text = report(record(read=900, stream=True), record(None, None), failed)
    assert "OTEL_CACHE_STREAM_USAGE" not in text
    text = report(silent, silent, failed)
    assert "2 streams ended without usage" in text and "OTEL_CACHE_STREAM_USAGE" in text


def test_no_fault_is_said_only_when_every_call_was_judged():
    measured, unmeasured, failed = record(read=900), record(None, None), record(None, None, error_type="429")
    assert "100% of calls measured" in report(measured, failed) and "No fault" in report(measured, failed)
    text = report(measured, *[unmeasured] * 3)
    assert "90% of input read from cache, 25% of calls measured" in text and "25% measured: 3 without" in text
    assert "75% of the calls could not be judged" in text and "No fault" not in text
    assert "No fault" not in str(render(report_of([measured], ["xai-sdk is not seen."]), Page()))


@pytest.mark.parametrize(
    ("other", "why"),
    [
        (record(cost=1.0, cost_missing=("web_search",)), "missing for web_search"),
        (record(request_model="mine"), "includes 1 call to mine"),
        (record(None, None), "or no usage"),
    ],
)
def test_a_cost_that_lacks_something_is_a_lower_bound(other, why):
    whole = record(cost=1.0)
    text = report(whole, other, width=120)
    assert re.search(r"at least \$\d.00 spent", text) and ".00+" in text and why in text
    assert as_document(report_of([whole, other]))["total"]["cost_is_lower_bound"]
    assert "at least" not in report(whole, record(None, None, error_type="429"))


@pytest.mark.parametrize(
    "dear",
    [
        record(cost=1.0, cost_missing=("service_tier",)),
        record(cost=1.0, cost_missing=("reseller",)),
        record(read=None, cost=1.0),
        record(read=900, cost=1.0, uncached_cost=1.0, cost_source="override"),
    ],
)
def test_a_cost_that_may_be_too_high_is_no_lower_bound(dear):
    text, total = report(dear, record()), as_document(report_of([dear, record()]))["total"]
    assert "about $1.00 spent" in text and "~$1.00" in text and "lower bound" not in text
    assert total["cost_is_approximate"] and not total["cost_is_lower_bound"]


def test_the_rows_that_are_not_shown_are_summed():
    text = report(*(record(labels={"user": n}, cost=float(n)) for n in range(1, 31)))
    assert " user=30 " in text and " user=10 " not in text
    assert row(text, "10 smaller rows")[-2] == "$55.00" and row(text, "all")[-2] == "$465.00"


def test_the_wait_for_the_first_chunk_is_shown_for_hits_and_for_misses():
    waits = [(900, 0.3), (900, 0.412), (900, 30), (0, 1.84), (None, 9), (0, None)]
    records = [record(read=read, time_to_first_chunk=wait, agent="chat") for read, wait in waits]
    assert row(report(*records), " chat, on model") == ["410", "ms", "1,800", "ms"]
    (found,) = as_document(report_of(records))["first_chunk"]
    assert (found["hits"], found["misses"]) == ({"calls": 3, "seconds": 0.41}, {"calls": 1, "seconds": 1.8})


@pytest.mark.parametrize(
    ("function", "file", "shown"),
    [
        ("shop.agents.chat.Agent.reply", "/home/ann/shop/shop/agents/chat.py", "shop/agents/chat.py"),
        ("shop.agents.reply", "/home/ann/src/shop/agents/__init__.py", "shop/agents/__init__.py"),
        ("shop.chat.reply", r"C:\Users\ann\shop\chat.py", "shop/chat.py"),
        ("__main__.reply", "/home/ann/app.py", "app.py"),
        ("__main__.<module>", "<string>", "<string>"),
    ],
)
def test_a_path_is_shown_from_the_root_of_the_application(function, file, shown):
    assert words.code_name(CodeLocation(function, file, 7)) == f"{function} ({shown}:7)"


def test_amounts_that_stand_together_have_one_format():
    def column(*amounts):
        return list(map(figures.Money.for_all(amounts), amounts))

    assert column(1234.5, 0.2, 0, None, 0.001) == ["$1,234.50", "$0.20", "$0.00", "-", "<$0.01"]
    assert column(12, -0.001) == ["$12.0000", "-$0.0010"]


def test_storage_is_money_and_no_call():
    fee = record(None, None, operation=CACHE_STORAGE, cost=3.0, uncached_cost=0.0)
    records = [record(read=900, cost=1.0, uncached_cost=2.0), fee]
    total = as_document(report_of(records))["total"]
    assert [total[key] for key in ("calls", "measured", "cost", "savings")] == [1, 1, 4, -2]
    assert "$2.00 more than uncached" in report(*records) and "$3.00 for cache storage" in report(*records)


def test_each_agent_has_rows_of_its_own():
    places = [
        CodeLocation(*place)
        for place in [
            ("__main__.a", "/x/app.py", 3),
            ("__main__.a", "/x/app.py", 9),
            ("views.b", "views.py", 1),
        ]
    ]
    text = report(*(record(code=place) for place in places))
    assert row(text, " __main__.a")[0] == "2" and row(text, " views.b")[0] == "1"
    assert (
        row(report(*(record(code=place, labels={"feature": "x"}) for place in places)), " feature=x")[0]
        == "3"
    )


def test_a_cause_names_its_code_its_idle_times_and_what_would_remain():
    miss, code = Miss("expired", lost_tokens=900, also=("not_marked",)), CodeLocation("reply", "/x/app.py", 7)
    text = report(*(record(miss=miss._replace(idle_seconds=idle), code=code) for idle in (900, 420, 600)))
    for part in ("3 calls, idle for 7 min to 15 min,", "reply (app.py:7)", "Also:  not_marked"):
        assert part in text


@given(st.text(st.characters(), max_size=150), st.sampled_from(["utf-8", "ascii"]), st.integers(20, 120))
def test_any_text_stays_printable_and_within_the_width(text, encoding, width):
    call = record(request_model=text, labels={text: text}, miss=Miss("expired", text), error_type=text)
    shown = report(call, encoding=encoding, width=width)
    assert shown.encode(encoding)
    assert all(line.isprintable() for line in shown.split("\n"))
    assert not shown.isascii() or max(map(len, shown.split("\n"))) <= max(width, 40)


def test_huge_figures_are_not_cut_at_80_columns():
    text = report(record(10**12, 5 * 10**11, 10**11, cost=987_654.3, uncached_cost=1.0))
    assert "500G 100G 400G $987,654 -$987,653" in " ".join(text.split())


def test_a_little_is_not_shown_as_nothing():
    assert [figures.percent(share) for share in (0, 0.001, 0.999, 1)] == ["0%", "<1%", ">99%", "100%"]
    assert [figures.dollars(usd) for usd in (0, -0.00002, 12.5)] == ["$0", "-$0.000020", "$12.50"]
    assert [figures.compact(n) for n in (9999, 10_000, 99_960, 999_600)] == ["9,999", "10.0k", "100k", "1.0M"]


def test_quickstart_shows_metrics_and_the_report():
    out = run_python(
        f"import runpy; runpy.run_path(r'{ROOT}/examples/quickstart.py', None, '__main__')"
    ).stdout
    for feature in ("search", "chat", "healthy-agent"):
        assert re.search(rf"^{feature} +[78]\d% +\$\S+ +\$", out, re.MULTILINE)
    assert re.search(r"^timestamp-bug +0% +\$\S+ +-\$", out, re.MULTILINE)
    assert re.search(r"1\. system_changed at system\[0\].*\s+.*timestamp\n +5 calls lost", out)
    assert "looks like a timestamp" in out
    assert len([line for line in out.splitlines() if "ttl_1h" in line or "keep_alive" in line]) == 1
    assert "1. fix_prefix saves" in out and "Together, the recommended changes" in out.split("\n\n")[-1]


def test_capture_prints_in_colour_and_keeps_markup_as_text():
    code = """
        import sys, otel_cache
        from otel_cache.diagnosis.live import NO_DIAGNOSIS
        from tests.cli.records import record
        with otel_cache.capture() as calls:
            calls.hear(record(labels={"a": "[red]:smile:[/b]\\x1b[2J\\u4e2d"}), NO_DIAGNOSIS)
        assert str(calls) == calls.report() and "rich" not in sys.modules
        print(calls, end="\\n=====")
        calls.print_report()
    """
    out = run_python(code, FORCE_COLOR="1", TERM="xterm", COLUMNS="80", PYTHONIOENCODING="ascii").stdout
    plain, coloured = out.split("=====")
    assert r"a=[red]:smile:[/b]\x1b[2J\u4e2d" in plain and "\x1b" not in plain
    assert coloured != plain == re.sub(r"\x1b\[[\d;]*m", "", coloured)
