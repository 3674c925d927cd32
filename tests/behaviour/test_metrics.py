"""What the metrics make of call records, on the real SDK."""

import json
from collections import Counter

import pytest

from otel_cache.records.miss import Miss
from otel_cache.records.record import CACHE_STORAGE
from otel_cache.records.usage import NO_USAGE, Usage
from otel_cache.telemetry import series
from otel_cache.telemetry.metrics import Metrics
from testbed.programs import run_python
from testbed.records import HIT
from testbed.telemetry import INPUT_COUNTER, OUTCOME, Telemetry

MISS = {
    "usage": Usage(2000, 10, 0, 0),
    "outcome": "miss",
    "miss": Miss("expired", lost_tokens=9, lost_cost=1),
}


class Measured(Telemetry):
    def __init__(self, max_series=series.DEFAULT_MAX_SERIES, histograms=True):
        super().__init__()
        self.instruments = Metrics(self.meter_provider)
        self.instruments.configure(max_series=max_series, histograms=histograms)

    def record(self, **fields):
        self.instruments.record(HIT._replace(**fields), None)

    def by(self, attribute, *names):
        """For each metric, its totals by one attribute."""
        metrics, totals = self.metrics(), [Counter() for _ in names]
        for name, total in zip(names, totals, strict=True):
            for point in metrics[name].data.data_points:
                assert "otel.metric.overflow" not in point.attributes
                total[point.attributes.get(attribute)] += point.sum if hasattr(point, "sum") else point.value
        return totals


def test_the_token_counters_agree_with_the_histogram():
    otel = Measured()
    otel.record()
    otel.record(**MISS)
    otel.record(usage=Usage(9000, 1), outcome="unreported")
    counted = {kind: otel.total(f"otel_cache.{kind}.tokens") for kind in ("read", "write", "uncached")}
    assert counted == {"read": 1500, "write": 400, "uncached": 2100}
    assert otel.by("otel_cache.token.type", "otel_cache.input_tokens") == [counted]
    assert otel.total(INPUT_COUNTER) == 13_000


def test_a_storage_fee_is_money_and_no_call():
    otel = Measured()
    otel.record(operation=CACHE_STORAGE, is_timed=False, uncached_cost=0.0)
    assert {name: otel.total(name) for name in otel.metrics()} == {
        "otel_cache.cost": 2,
        "otel_cache.uncached_cost": 0,
    }


def test_a_batch_result_has_no_latency():
    otel = Measured()
    otel.record(is_timed=False)
    assert otel.total("otel_cache.calls") == 1
    assert otel.total("otel_cache.input_tokens") == 2000
    assert [name for name, metric in otel.metrics().items() if metric.unit == "s"] == []


def test_a_count_that_is_not_known_adds_no_point():
    otel = Measured()
    otel.record(usage=NO_USAGE, outcome="no_usage")
    otel.record(usage=Usage(2000), outcome="unreported")
    otel.record(usage=Usage(2000, 0), outcome="unreported")
    histograms = ("operation.input_tokens", "operation.output_tokens", "duration")
    assert [otel.points(f"gen_ai.client.inference.{name}")[0].count for name in histograms] == [2, 1, 3]


def test_calls_say_what_their_cost_leaves_out():
    otel = Measured()
    for missing in ((), ("web_search", "service_tier"), ("service_tier", "web_search")):
        otel.record(cost_missing=missing)
    assert otel.by("otel_cache.cost.missing", "otel_cache.calls") == [{None: 1, "service_tier,web_search": 2}]


def test_account_ids_and_span_labels_stay_out():
    otel, arn = Measured(), "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/a1"
    otel.record(request_model=arn, response_model=arn, span_labels={"user": "u-77"})
    exported = otel.reader.get_metrics_data().to_json()
    assert "application-inference-profile/a1" in exported
    assert "123456789012" not in exported
    assert "u-77" not in exported


def test_only_calls_and_the_conventions_histograms_carry_the_error():
    otel = Measured()
    otel.record(error_type="overloaded")
    assert {
        name.rpartition(".")[2] for name in otel.metrics() if otel.points(name, {"error.type": "overloaded"})
    } == {"calls", "duration", "input_tokens", "output_tokens"}
    assert not otel.points("otel_cache.input_tokens", {"error.type": "overloaded"})


def test_without_histograms_a_label_set_has_under_20_series():
    otel = Measured(histograms=False)
    otel.record(usage=Usage(2000, 10, 0, 1900, 5), outcome="write", miss=Miss("first_seen"))
    otel.record()
    otel.record(**MISS)
    assert sum(len(metric.data.data_points) for metric in otel.metrics().values()) == 15


def test_cost_and_tokens_are_exact_for_1000_tenants_whatever_their_outcomes_and_modalities():
    otel = Measured(histograms=False)
    pictures = Usage(2000, 10, 1500, 400, input_by_modality={"text": 1000, "image": 700, "audio": 200})
    for tenant in range(1000):
        labels = {"tenant": tenant, "feature": f"f{tenant % 2}"}
        otel.record(labels=labels, usage=NO_USAGE, outcome="no_usage", cost=None, response_model=None)
        otel.record(labels=labels, usage=pictures)
        otel.record(labels=labels, **MISS)
    each = {
        "otel_cache.cost": 4,
        "otel_cache.lost_cost": 1,
        "otel_cache.read.tokens": 1500,
        "otel_cache.uncached.tokens": 2100,
        INPUT_COUNTER: 4000,
    }
    assert otel.by("tenant", *each) == [dict.fromkeys(range(1000), total) for total in each.values()]
    # The calls have three series for each tenant, so there the tenant gives way, and nothing else.
    assert otel.by("feature", "otel_cache.calls") == [{"f0": 1500, "f1": 1500}]
    assert otel.by(OUTCOME, "otel_cache.calls") == [{"hit": 1000, "miss": 1000, "no_usage": 1000}]


def test_past_the_default_limit_series_are_merged_and_marked_within_the_sdks_limit(caplog):
    otel = Measured(histograms=False)
    for number in range(2500):  # every attribute varies, so that each kind of merged series fills up
        otel.record(labels={"id": number, "shard": number % 700}, server_port=number % 699)
    assert otel.by("otel_cache.overflow", "otel_cache.cost") == [{None: 2 * 1600, True: 2 * 900}]
    assert len(otel.points("otel_cache.cost")) == 1953 < series.sdk_limit(1600) == 2000
    assert len(caplog.messages) <= 1


def test_merged_series_give_up_the_widest_label_then_all_labels_then_the_host():
    otel = Measured(max_series=100, histograms=False)
    for number in range(200):
        otel.record(labels={"id": number, "shard": number % 40}, server_port=number % 39)
    names = ("id", "shard", "server.port")
    merged = Counter(
        tuple(name for name in names if point.attributes[name] == "_other")
        for point in otel.points("otel_cache.cost")
    )
    assert merged == {(): 100, names[:1]: 15, names[:2]: 7, names: 1}


def test_modalities_take_a_third_of_the_series():
    otel = Measured(max_series=30, histograms=False)
    for tenant in range(30):
        otel.record(labels={"tenant": tenant}, usage=Usage(5, 1, input_by_modality={"text": 5}))
    assert otel.by("gen_ai.token.modality", INPUT_COUNTER) == [{"text": 50, "unknown": 100}]


def test_a_known_series_keeps_its_labels_past_the_limit():
    otel = Measured(max_series=30)
    for tenant in [*range(40), 0, 39]:
        otel.record(labels={"tenant": tenant})
    cost, tokens = otel.by("tenant", "otel_cache.cost", "otel_cache.input_tokens")
    assert (cost[0], cost[29], cost["_other"]) == (4, 2, 22)
    assert tokens == {0: 4000, "_other": 62_000} | dict.fromkeys(range(1, 10), 2000)


def test_endless_models_are_merged_before_labels():
    otel = Measured(max_series=20)
    for number in range(100):
        otel.record(request_model=f"m{number}", response_model=f"m{number}-1", labels={"feature": number % 2})
    assert otel.by("feature", "otel_cache.cost") == [{0: 100, 1: 100}]
    assert otel.total("otel_cache.cost", {"gen_ai.request.model": "_other"}) == 160


def test_label_names_and_values_are_bounded():
    otel = Measured()
    for number in range(40):
        otel.record(labels={f"name{number}": "x" * 10_000})
    labels = {item for point in otel.points("otel_cache.cost") for item in point.attributes.items()}
    assert {(name, value) for name, value in labels if "." not in name} == {
        (f"name{number}", "x" * 128) for number in range(16)
    }
    assert otel.total("otel_cache.cost") == 80


@pytest.mark.parametrize("temporality", ["CUMULATIVE", "DELTA"])
def test_a_forked_child_counts_from_zero_on_an_inherited_reader(temporality):
    program = """
        import os, sys
        from opentelemetry.sdk.metrics import MeterProvider, ObservableCounter
        from opentelemetry.sdk.metrics.export import AggregationTemporality, InMemoryMetricReader
        from tests.behaviour.test_metrics import HIT, Metrics

        reader = InMemoryMetricReader({ObservableCounter: AggregationTemporality[sys.argv[1]]})
        metrics = Metrics(MeterProvider([reader]))

        def count(calls):
            for _ in range(calls):
                metrics.record(HIT, None)
            found = reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics
            (metric,) = (each for each in found if each.name == "otel_cache.calls")
            print([point.value for point in metric.data.data_points], flush=True)

        count(5)
        metrics.record(HIT, None)
        if os.fork() == 0:
            metrics.reset()
            count(2)
            os._exit(0)
        os.wait()
    """
    assert list(map(json.loads, run_python(program, temporality).stdout.splitlines())) == [[5], [2]]
