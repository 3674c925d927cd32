"""The rules' totals on the real Prometheus, when samples come late and when it restarts."""

import os
import time

import pytest

from testbed.server import Answer, Server
from tests.backends.servers import Prometheus, retry

TOTALS = "sum by (tenant) (sum_over_time(otel_cache:cost:increase30s[1h]))"
# 15 gives the shipped intervals, and takes minutes.
SECONDS = int(os.environ.get("SCRAPE_SECONDS", "1"))


def milliseconds_ago(seconds):
    return round((time.time() - seconds) * 1000)


class Workers:
    """Serves each worker's cost, in samples that are `lateness` seconds old, as with remote write."""

    def __init__(self):
        self.lateness, self.costs, self.past = 0, {}, ""

    def scrape(self, _sent):
        text, stamp = self.past, milliseconds_ago(self.lateness)
        for name, cost in list(self.costs.items()):
            labels = f'otel_scope_name="otel_cache",job="app",instance="{name}",tenant="{name}"'
            text += f"otel_cache_cost_total{{{labels}}} {cost} {stamp}\n"
        return Answer([text.encode()], {"content-type": "text/plain; version=0.0.4"})


@pytest.fixture
def workers():
    workers = Workers()
    with Server(workers.scrape).on_loopback() as url:
        workers.scrape_target = url.removeprefix("http://")
        yield workers


def totals_become(prometheus, expected):
    def check():
        assert prometheus.by("tenant", TOTALS) == expected

    retry(check)
    prometheus.wait_for_rules("otel_cache")
    check()


@pytest.mark.parametrize("lateness", [0, 25])
def test_totals_are_exact_through_a_restart(tmp_path, workers, lateness):
    workers.lateness, workers.costs = lateness, {"steady": 5, "leaves": 2}
    with Prometheus(tmp_path, workers, SECONDS) as prometheus:
        totals_become(prometheus, {"steady": 5, "leaves": 2})
        workers.costs["steady"] = 8
        totals_become(prometheus, {"steady": 8, "leaves": 2})

        prometheus.stop()
        workers.costs = {"steady": 20, "born meanwhile": 7}
        prometheus.start()
        totals_become(prometheus, {"steady": 20, "leaves": 2, "born meanwhile": 7})


def test_growth_during_a_pause_of_nine_minutes_is_counted(tmp_path, workers):
    labels = 'otel_scope_name="otel_cache",job="app",instance="a",tenant="a",otel_cache_counter="cost"'
    last_step = ["otel_cache:rules:running 1", f"otel_cache:counters:snapshot{{{labels}}} 490"]
    workers.past = "".join(f"{sample} {milliseconds_ago(9 * 60)}\n" for sample in last_step)
    workers.costs = {"a": 500, "born meanwhile": 7}
    with Prometheus(tmp_path, workers, SECONDS) as prometheus:
        totals_become(prometheus, {"a": 10, "born meanwhile": 7})


@pytest.mark.parametrize(
    ("last_sign", "minutes"),
    [("otel_cache:rules:running", 40), ("feature:otel_cache_input_tokens:increase30s", 6)],
    ids=["a long pause", "the former rules"],
)
def test_a_running_workers_history_is_not_counted_again_after(tmp_path, workers, last_sign, minutes):
    workers.past = f"{last_sign} 1 {milliseconds_ago(60 * minutes)}\n"
    workers.costs = {"steady": 500}
    with Prometheus(tmp_path, workers, SECONDS) as prometheus:
        totals_become(prometheus, {"steady": 0})
        workers.costs["steady"] = 503
        totals_become(prometheus, {"steady": 3})
