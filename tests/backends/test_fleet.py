"""Four gunicorn workers of examples/web_service.py, seen through Jaeger and Prometheus."""

import contextlib
import http.client
import json
import re
import socket
import sys
from collections import Counter, defaultdict

import pytest

from testbed.programs import HANG, ROOT, free_port
from tests.backends.callers import environment
from tests.backends.servers import Server, dashboard_queries, documented, retry, rules

WORKERS = 4
# Each is sent to every worker. `search` goes to llama.cpp, the others to the stand-in.
REQUESTS = [
    *[("acme", "support")] * 3,
    ("globex", "support"),
    *[("globex", "digest")] * 5,
    ("acme", "search"),
    ("globex", "search"),
]
PRICES = {"input": 2, "output": 10, "cache_read": 0.5, "cache_write": 4}

EMPTY_IN_A_NEW_FLEET = {
    "otel_cache:counters:departed",
    "otel_cache:rules:resuming",
    "job:otel_cache_merged:increase30s",
    "version:otel_cache_previous:info",
}


class Gunicorn(Server):
    def __init__(self, env, folder):
        self.port = free_port()
        command = [sys.executable, "-m", "gunicorn", "--preload", f"--workers={WORKERS}", f"--timeout={HANG}"]
        command += [f"--bind=127.0.0.1:{self.port}", "--chdir=examples", "web_service:app"]
        super().__init__(command, {**env, "HOME": str(folder)}, None, folder / "gunicorn.log")

    def _answers(self):
        if self.process.poll() is not None:
            raise RuntimeError(self.log.read_text())
        socket.create_connection(("127.0.0.1", self.port)).close()

    def ask_every_worker(self, tenant, feature):
        """A worker that said "100 Continue" waits for the body, so the next request gets another."""
        head = f"POST /{feature} HTTP/1.1\r\nHost: test\r\nX-Tenant: {tenant}\r\n"
        with contextlib.ExitStack() as stack:
            held = []
            for _ in range(WORKERS):
                held.append(stack.enter_context(socket.create_connection(("127.0.0.1", self.port), HANG)))
                held[-1].sendall(f"{head}Expect: 100-continue\r\nContent-Length: 5\r\n\r\n".encode())
                assert held[-1].recv(100).startswith(b"HTTP/1.1 100")
            for connection in held:
                connection.sendall(b"Hello")
                with http.client.HTTPResponse(connection) as response:
                    response.begin()
                    assert response.status == 200, self.log.read_text()
                    yield json.load(response)


def billed(tenant, feature, answer):
    """What a call used and cost, worked out from the provider's answer alone."""
    usage = answer["usage"]
    if feature == "search":
        read = usage["prompt_tokens_details"]["cached_tokens"]
        counts = {"read": read, "write": 0, "input": usage["prompt_tokens"], "cost": 0, "savings": 0}
    else:
        read, write = usage["cache_read_input_tokens"], usage["cache_creation_input_tokens"]
        total = usage["input_tokens"] + read + write
        output = usage["output_tokens"] * PRICES["output"]
        cost = (total - read - write) * PRICES["input"] + output
        cost += read * PRICES["cache_read"] + write * PRICES["cache_write"]
        savings = total * PRICES["input"] + output - cost
        counts = {"read": read, "write": write, "input": total, "cost": cost / 1e6, "savings": savings / 1e6}
    return {"tenant": tenant, "feature": feature, "calls": 1, **counts}


def sums(calls, label, field):
    totals = defaultdict(int)
    for call in calls:
        totals[call[label]] += call[field]
    return dict(totals)


@pytest.fixture(scope="module")
def calls(tmp_path_factory, collector, jaeger, prometheus, provider_url, llama_url):
    """The fleet's calls, once the workers have exited and the recording rules have seen them all."""
    folder = tmp_path_factory.mktemp("fleet")
    rates = "".join(f"{name} = {value}\n" for name, value in PRICES.items())
    (folder / "prices.toml").write_text(f'["claude-sonnet-4-6"]\n{rates}')
    env = environment(
        "helpdesk",
        collector,
        provider_url,
        OPENAI_API_KEY="test",
        OPENAI_BASE_URL=f"{llama_url}/v1",
        SEARCH_MODEL="tiny",
        OTEL_RESOURCE_ATTRIBUTES="service.version=2.1",
        OTEL_CACHE_HISTOGRAMS="false",  # everything that we ship must work on counters alone
        OTEL_CACHE_PRICES=str(folder / "prices.toml"),
    )
    with Gunicorn(env, folder) as service:
        made = [
            billed(*request, answer) for request in REQUESTS for answer in service.ask_every_worker(*request)
        ]

    def recorded():
        assert prometheus.query("sum(sum_over_time(otel_cache:calls:increase30s[1h]))") == [({}, len(made))]
        assert len(jaeger.spans("helpdesk")) >= 2 * len(made)

    retry(recorded)
    prometheus.wait_for_rules("otel_cache", "otel_cache_versions")
    return made


def test_the_workload_hits_and_writes(calls):
    read, write = sums(calls, "feature", "read"), sums(calls, "feature", "write")
    assert read["support"] > write["support"] > 0
    assert read["search"] > sums(calls, "feature", "input")["search"] / 2
    assert write["digest"] > read["digest"] == 0


def test_jaeger_has_each_call_under_its_request(calls, jaeger):
    spans = jaeger.spans("helpdesk")
    names = {span["spanID"]: span["operationName"] for span in spans}
    found = Counter(
        (
            names[span["references"][0]["spanID"]],
            span["tags"]["tenant"],
            sum(span["tags"][f"otel_cache.{kind}.tokens"] for kind in ("read", "write", "uncached")),
            span["tags"]["otel_cache.read.tokens"],
            span["tags"]["otel_cache.write.tokens"],
        )
        for span in spans
        if span["tags"]["span.kind"] == "client"
    )
    # Numbers, not their text: "0" would not equal 0.
    assert found == Counter(
        (f"POST /{call['feature']}", call["tenant"], call["input"], call["read"], call["write"])
        for call in calls
    )
    assert len(spans) == 2 * len(calls)


def test_each_worker_is_its_own_instance(calls, jaeger, prometheus):
    by_instance = prometheus.by("instance", "sum by (instance) (otel_cache_calls_total)")
    assert list(by_instance.values()) == [len(REQUESTS)] * WORKERS
    ours = (span for span in jaeger.spans("helpdesk") if "otel_cache.outcome" in span["tags"])
    assert {span["process"]["service.instance.id"] for span in ours} == set(by_instance)


@pytest.mark.parametrize(
    ("field", "series"),
    [
        ("input", "gen_ai_client_inference_usage_input_tokens_total"),
        ("read", "gen_ai_client_inference_usage_cache_read_input_tokens_total"),
        ("write", "gen_ai_client_inference_usage_cache_write_input_tokens_total"),
        ("read", "otel_cache_read_tokens_total"),
        ("write", "otel_cache_write_tokens_total"),
        ("cost", "otel_cache_cost_total"),
        ("calls", "sum_over_time(otel_cache:calls:increase30s[1h])"),
        ("input", "sum_over_time(otel_cache:input_tokens:increase30s[1h])"),
        ("read", 'sum_over_time(otel_cache:input_tokens:increase30s{otel_cache_token_type="read"}[1h])'),
        ("cost", "sum_over_time(otel_cache:cost:increase30s[1h])"),
        ("savings", "sum_over_time(otel_cache:savings:increase30s[1h])"),
    ],
)
def test_totals_by_tenant_are_exact(calls, prometheus, field, series):
    found = prometheus.by("tenant", f"sum by (tenant) ({series})")
    assert found == pytest.approx(sums(calls, "tenant", field), rel=1e-9)


def test_the_rules_carry_the_version(calls, prometheus):
    promql = "sum by (service_version) (sum_over_time(otel_cache:calls:increase30s[1h]))"
    assert prometheus.by("service_version", promql) == {"2.1": len(calls)}


def test_without_histograms_a_label_set_has_under_20_series(calls, prometheus):
    promql = 'count by (instance, tenant, feature) ({__name__!~".*:.*", otel_scope_name="otel_cache"})'
    assert 10 < max(count for _, count in prometheus.query(promql)) < 20


def test_hit_rates_are_exact(calls, prometheus):
    def hit_rates(label):
        read = sums(calls, label, "read")
        return pytest.approx({key: read[key] / total for key, total in sums(calls, label, "input").items()})

    (by_tenant,) = (query for query in documented("prometheus.md", "promql") if "/ sum by (tenant)" in query)
    assert prometheus.by("tenant", by_tenant) == hit_rates("tenant")
    assert prometheus.by("feature", "feature:otel_cache_token_hit_rate:ratio5m") == hit_rates("feature")
    by_call = prometheus.by("feature", "feature:otel_cache_call_hit_rate:ratio5m")
    assert by_call == {"support": 15 / 16, "digest": 0, "search": 7 / 8}


@pytest.mark.parametrize("source", ["dashboard", "rules", "docs"])
def test_every_query_returns_data(calls, prometheus, source):
    queries = {
        "dashboard": dashboard_queries(),
        "rules": sorted(rules("rules.yaml").keys() - EMPTY_IN_A_NEW_FLEET),
        "docs": documented("prometheus.md", "promql"),
    }[source]
    assert len(queries) > 1
    # test_watch.py has those on the counters of `otel-cache watch`.
    assert [query for query in queries if "fleet" not in query and not prometheus.query(query)] == []


def test_documented_metric_names_exist(calls, prometheus):
    page = (ROOT / "docs" / "prometheus.md").read_text()
    names = re.findall(r"`((?:otel_cache|gen_ai)_\w+_total)`", page)
    assert len(names) > 4
    assert [name for name in names if not prometheus.query(name)] == []


def test_alert_conditions_pick_out_the_faults(calls, prometheus):
    alerts = rules("alerts.yaml")
    assert list(prometheus.by("feature", alerts["PromptCacheNeverHits"])) == ["digest"]
    assert list(prometheus.by("gen_ai_request_model", alerts["PromptCacheModelUnpriced"])) == ["tiny"]
    for quiet in ("HitRateFell", "UsageMissing", "NewVersionWorse", "LabelsMerged"):
        assert prometheus.query(alerts[f"PromptCache{quiet}"]) == []
    # This workload loses cents, so the alerts' floors of ten cents are lowered.
    lost = prometheus.query(alerts["PromptCacheSpendLost"].replace("> 0.10)", "> 0)"))
    assert [(labels["feature"], labels["otel_cache_miss_reason"]) for labels, _ in lost] == [
        ("digest", "system_changed")
    ]
    fees = alerts["PromptCacheWriteFeesExceedSavings"].replace("-0.10", "0")
    assert list(prometheus.by("feature", fees)) == ["digest"]


def test_documented_jaeger_searches_find_traces(calls, jaeger):
    searches = [line for block in documented("jaeger.md", "text") for line in block.splitlines()]
    assert searches
    for search in searches:
        assert jaeger.spans("helpdesk", dict(pair.split("=") for pair in search.split())), search
