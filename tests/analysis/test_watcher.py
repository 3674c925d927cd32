"""The analysis behind `otel-cache watch`, on a clock that the tests set."""

import math
import random
import time

import pytest
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter

from otel_cache.fleet.analysis import Analysis
from otel_cache.fleet.inputs import documents
from otel_cache.fleet.inputs.records import record_of
from otel_cache.fleet.watch import counters as counting
from otel_cache.fleet.watch.budget import Budget
from otel_cache.fleet.watch.repeats import Repeats
from otel_cache.fleet.watch.watcher import Watcher
from otel_cache.records.miss import Miss
from otel_cache.report.calls import IncomingCall, Service
from otel_cache.report.document import as_document
from otel_cache.settings import load_settings
from otel_cache.telemetry.export import Pace
from testbed.analysis import splitting
from testbed.analysis.watching import counters
from testbed.diagnosis.healthy import HEALTHY
from testbed.server import Answer, Server

DAY, YEAR_2100 = 86_400, 4_102_444_800
USUAL = Budget.of(512, delay=30)


def spans_in(lines):
    spans = [span for line in lines for span in documents.parse(line).model_calls()]
    return sorted(spans, key=lambda span: span.start)


@pytest.fixture(scope="module", params=["messages", "chat"])
def scenarios(request):
    """Every kind of fault and of healthy traffic. A span's agent is the name of its scenario."""
    return spans_in(splitting.lines_of(splitting.scenarios(request.param)))


@pytest.fixture(scope="module")
def workloads():
    return spans_in(splitting.lines_of(splitting.workloads("messages")))


@pytest.fixture
def spans(lines):
    return spans_in(lines)


class Watched:
    """Each arrival is a time and a span. The machine's clock shows that time, or stands at `now`."""

    def __init__(self, arrivals, delay=30, hours=1000, budget=USUAL, now=None):
        self.calls = []
        watcher = Watcher(self.calls.extend, delay=delay, hours=hours, budget=budget)
        for moment, span in [*sorted(arrivals, key=lambda pair: pair[0]), (math.inf, None)]:
            while watcher.judge_due(moment):
                pass
            if span:
                watcher.take([span], moment, now or moment)
        self.report = as_document(watcher.report())
        self.total, self.notes = self.report["total"], " ".join(self.report["notes"])


def on_time(spans):
    return [(span.start + span.duration, span) for span in spans]


def analysed(spans):
    return Analysis(is_exported=True).add(
        [IncomingCall(record_of(span), service=span.service) for span in spans]
    )


def lost(calls):
    return sum(call.record.miss.lost_tokens or 0 for call in calls if call.record.miss)


def accused(calls):
    return {(call.record.agent, call.record.miss.reason) for call in calls if lost([call])}


def moved(spans, seconds):
    return [span._replace(start=span.start + seconds, identity=None) for span in spans]


def test_any_order_within_the_delay_agrees_with_analyze(scenarios, workloads):
    dice = random.Random(0)
    for spans in (scenarios, workloads):
        watched = Watched([(span.start + dice.uniform(0, 30), span) for span in spans])
        assert lost(watched.calls) == pytest.approx(lost(analysed(spans)), rel=0.02)
        assert accused(watched.calls) <= accused(analysed(spans))
        assert watched.total["calls"] == len(spans)
        assert watched.total["seen"] == 1 and "sampled" not in str(watched.report["what_if"])


@pytest.mark.parametrize("mishap", ["late", "restart", "sampled", "forgetful"])
def test_what_it_has_not_seen_accuses_nobody(scenarios, mishap):
    dice, arrivals, budget = random.Random(0), on_time(scenarios), USUAL
    if mishap == "late":
        arrivals = [(moment + dice.choice([0, 0, 100, 4000]), span) for moment, span in arrivals]
    elif mishap == "restart":  # in the middle of every scenario
        starts = {}
        for span in scenarios:
            starts.setdefault(span.attributes["otel_cache.agent"], []).append(span.start)
        restart = {agent: dice.choice(times) for agent, times in starts.items()}
        arrivals = [
            pair for pair in arrivals if pair[1].start >= restart[pair[1].attributes["otel_cache.agent"]]
        ]
    elif mishap == "sampled":
        arrivals = dice.sample(arrivals, len(arrivals) // 2)
    else:
        budget = USUAL._replace(analysis=50_000)
    watched = Watched(arrivals, budget=budget)
    found = accused(watched.calls)
    assert watched.total["calls"] == len(arrivals) and len(found) > 5
    assert not HEALTHY.keys() & {agent for agent, _ in found}
    assert not {reason for _, reason in found - accused(analysed(scenarios))} & {
        "history_unread",
        "unexplained",
    }


def test_a_call_is_not_blamed_for_the_calls_that_began_after_it(scenarios):
    """Only text that varies in every call, which has a hint, is a fault in either order."""
    faulty = {call.record.sketch for call in analysed(scenarios) if lost([call])}
    watched = Watched(enumerate(reversed(scenarios)), delay=0, now=scenarios[-1].start)
    others = [call for call in watched.calls if call.record.sketch not in faulty and lost([call])]
    assert accused(call for call in others if not call.record.miss.hint) == set()
    assert "later than --delay" in watched.notes


def test_a_stream_that_outlasts_the_delay_is_still_judged(spans):
    slow = [span._replace(duration=4) if n % 2 else span for n, span in enumerate(spans)]
    assert lost(Watched(on_time(slow), delay=0).calls) == pytest.approx(lost(analysed(slow)), rel=0.02)


def test_calls_that_still_wait_are_mentioned_until_one_is_shown(spans):
    watcher = Watcher(list, delay=30, hours=1000, budget=USUAL)
    assert not watcher.report().notes
    watcher.take(spans, 0, spans[-1].start)
    assert "--delay" in watcher.report().notes[0]
    watcher.judge_due(30)
    assert not watcher.report().notes


def test_a_sample_is_said_to_be_one(workloads):
    watched = Watched(on_time(random.Random(0).sample(workloads, len(workloads) // 2)))
    assert watched.total["seen"] == pytest.approx(0.5, abs=0.1)
    assert {item["saving"] for item in watched.report["what_if"]} == {None}


def test_too_little_memory_withholds_the_savings_and_says_so(workloads):
    watched = Watched(on_time(workloads), budget=USUAL._replace(analysis=100_000))
    assert "memory" in {item["withheld"] for item in watched.report["what_if"]}
    assert "--memory" in watched.notes


@pytest.mark.parametrize(("days", "reasons"), [(0.9, ["expired"]), (1.2, [])])
def test_a_request_is_remembered_for_a_day(spans, days, reasons):
    watched = Watched(on_time([spans[0], *moved(spans[-1:], 1000), *moved(spans[:1], days * DAY)]))
    assert [reason for _, reason in accused(watched.calls)] == reasons


@pytest.mark.parametrize("years_ahead", [-5, 0.01, 5])
@pytest.mark.parametrize("is_first", [False, True])
def test_the_window_follows_the_newest_calls_and_no_wrong_clock(spans, years_ahead, is_first):
    """The calls are of two hours, and the first twelve are of the first."""
    wrong = spans[0]._replace(start=YEAR_2100, identity=None)
    arrivals = [(-100 if is_first else 100, wrong), *((n / 100, span) for n, span in enumerate(spans))]
    watched = Watched(arrivals, delay=1, hours=0.5, now=spans[0].start - years_ahead * 365 * DAY)
    assert len(watched.calls) == len(spans) + 1
    assert watched.total["calls"] == len(spans) - 12 + (not is_first)
    assert watched.total["lost_tokens"] == lost(analysed(spans))
    assert watched.report["period"]["end"] < "2028"


def test_in_a_live_fleet_a_clock_that_is_hours_ahead_is_not_believed(spans):
    ahead = [(span.start, span._replace(start=span.start + 8 * 3600, identity=None)) for span in spans[20:]]
    watched = Watched(on_time(spans) + ahead, hours=2)
    assert watched.total["calls"] == len(spans) + len(ahead)
    assert watched.total["lost_tokens"] == lost(analysed(spans))
    assert "a clock is wrong" in watched.notes and "hash_key" not in watched.notes


def test_slices_of_time_add_up_to_the_advice_of_one_analysis(workloads):
    whole = Analysis(is_exported=True)
    whole.add([IncomingCall(record_of(span), service=span.service) for span in workloads])
    hours = (workloads[-1].start - workloads[0].start) / 3600
    watched = Watched([(0, span) for span in workloads], hours=hours, now=workloads[-1].start)
    savings = [
        {(item["agent"], item["change"]): item["saving"] for item in report["what_if"] if item["recommended"]}
        for report in (watched.report, as_document(whole.result.report()))
    ]
    assert savings[0] == pytest.approx(savings[1], rel=0.02)


def test_rows_are_folded_and_totals_stay(spans):
    many = [
        span._replace(
            identity=None, attributes=span.attributes | {"feature": str(n), "otel_cache.agent": str(n)}
        )
        for n, span in enumerate(spans * 5)
    ]
    watched = Watched(on_time(many + moved(spans[-1:], DAY / 2)), hours=24, budget=USUAL._replace(rows=5))
    assert watched.total["calls"] == len(many) + 1 and len(watched.report["series"]) < 40


def test_repeats_are_known_until_the_table_is_a_third_full(spans):
    repeats, record = Repeats(2**18), record_of(spans[0])._replace(response_id=None)
    identities = list(map(str, range(2**18 // 8 // 3)))
    assert all(repeats.is_new(identity, record) for identity in identities)
    assert not any(repeats.is_new(identity, record) for identity in identities)


@pytest.mark.parametrize(
    ("kinds", "counted"), [("ff", 1), ("af", 1), ("fa", 1), ("aa", 2)], ids=lambda value: str(value)
)
def test_a_response_that_was_fetched_counts_once(spans, kinds, counted):
    answered = record_of(spans[0])._replace(response_id="1")
    records = {"a": answered, "f": answered._replace(sketch=None, miss=None, duration=0)}
    repeats = Repeats(2**10)
    assert sum(repeats.is_new(str(n), records[kind]) for n, kind in enumerate(kinds)) == counted


@pytest.fixture
def export():
    def run(batches):
        server = Server(Answer([]))
        with server.on_loopback() as url:
            settings = load_settings({"max_series": 20})
            exported = counting.Counters(lambda: OTLPMetricExporter(url), Pace(math.inf, math.inf), settings)
            for calls in batches:
                exported.add(calls)
            exported.close()
            return counters(server)

    return run


def test_series_are_bounded_and_no_count_is_lost(spans, export):
    (call,) = analysed(spans[:1])
    series = export([[call._replace(service=Service("app", str(n)))] for n in range(500)])["calls"]
    assert len(series) <= 25 and sum(value for _, value in series) == 500


def test_full_counters_begin_again_so_that_a_new_version_is_named(spans, export, monkeypatch):
    def batches():
        yield [call._replace(service=Service("app", str(n))) for n in range(50)]
        monkeypatch.setattr(time, "monotonic", lambda now=time.monotonic: now() + 3601)
        yield [call._replace(service=Service("app", "new"))]

    (call,) = analysed(spans[:1])
    assert "new" in [attributes["service.version"] for attributes, _ in export(batches())["calls"]]


def test_a_fault_that_moves_along_the_prompt_has_few_series(spans, export):
    (call,) = analysed(spans[:1])
    misses = [Miss("messages_changed", f"messages[{n}]", lost_tokens=1) for n in range(50)]
    series = export([[call._replace(record=call.record._replace(miss=miss)) for miss in misses]])[
        "lost_tokens"
    ]
    places = {attributes["otel_cache.miss.location"]: value for attributes, value in series}
    assert places == {**{f"messages[{n}]": 1 for n in range(4)}, "messages": 46}
