"""Every verdict, what is shown with it, and the comparison with an upstream."""

import json
import re

import pytest

from otel_cache.cli.main import main
from testbed.formats import Bill, is_stream


def drop_fields(_sent, bill):
    return Bill(bill.input, None, None)


def drop_fields_in_streams(sent, bill):
    return drop_fields(sent, bill) if is_stream(sent) else bill


def change_read(read):
    return {"distort": lambda sent, bill: bill._replace(read=read(sent, bill))}


@pytest.mark.parametrize("api", ["chat", "responses", "messages", "gemini", "converse"])
@pytest.mark.parametrize(
    ("habits", "verdict"),
    [
        ({}, "caches and reports it"),
        ({"distort": drop_fields}, "reports no cache fields"),
        ({"distort": drop_fields_in_streams}, "reports only without streaming"),
        ({"headers": {"cf-aig-cache-status": "HIT"}}, "a response cache answered"),
    ],
)
def test_verdicts_of_every_api(api, habits, verdict, serve, probe):
    probed = probe(f"--base-url {serve(**habits).url} --api {api} --model m")
    assert f"Verdict: {verdict}\n" in probed.out
    assert probed.status == (1 if habits else 0)
    assert max(map(len, probed.out.splitlines())) <= 80


@pytest.mark.parametrize(
    ("habits", "verdict"),
    [
        ({"misses": 99, "reports_writes": True}, "writes_only"),
        ({"shard": lambda sent: None}, "never_reads"),
        (change_read(lambda sent, bill: 100), "never_reads"),
        (change_read(lambda sent, bill: bill.input - 20), "implausible"),
        (change_read(lambda sent, bill: bill.read if is_stream(sent) else None), "only_in_streams"),
        (change_read(lambda sent, bill: 0 if is_stream(sent) else bill.read), "not_in_streams"),
    ],
)
def test_other_verdicts(habits, verdict, serve, probe):
    probed = probe(f"--base-url {serve(**habits).url} --api messages --model m")
    assert (probed.status, probed.result["verdict"]) == (1, verdict)


def test_rounds_show_counts_field_and_time(serve, probe):
    probed = probe(f"--base-url {serve().url} --model m --prefix-tokens 1800")
    assert re.search(r"1 first +1,820 +0 +- +\d+\.\d\d s +miss\n2 repeat +1,820 +1,800 ", probed.out)
    assert "usage.prompt_tokens_details.cached_tokens (request 1, 2, 3)" in probed.out
    announcement, *steps = probed.err.splitlines()
    assert announcement == "Sending 3 to 5 requests: about 5,600 to 9,300 tokens in all."
    assert len(steps) == 3


def test_each_probe_has_a_fresh_prefix(serve, probe):
    endpoint = serve()
    results = [probe(f"--base-url {endpoint.url} --model m").result for _ in range(2)]
    assert [result["rounds"][0]["cache_read"] for result in results] == [0, 0]


def test_json_alone_goes_to_stdout(serve, capsys):
    assert main(["probe", "--base-url", serve().url, "--model", "m", "--wait", "0", "--json"]) == 0
    rounds = json.loads(capsys.readouterr().out)["rounds"]
    assert [each["kind"] for each in rounds] == ["first", "repeat", "stream"]
    assert rounds[1]["cache_write"] is None


def test_faithful_gateway_matches_its_upstream(serve, probe):
    shared_cache = serve()
    probed = probe(f"--base-url {shared_cache.url} --against {shared_cache.url} --model m")
    assert probed.result["differences"] == [] and probed.result["upstream"]["verdict"] == "caches"
    assert "matches the upstream's" in probed.out


@pytest.mark.parametrize(
    ("distort", "difference"),
    [
        (drop_fields_in_streams, ("stream", "cache_read", "dropped")),
        (
            lambda sent, bill: bill._replace(input=bill.input + bill.read),
            ("repeat", "input_tokens", "counts the cache twice"),
        ),
    ],
)
def test_gateways_differences_are_named(distort, difference, serve, probe):
    gateway, upstream = serve(distort=distort), serve()
    probed = probe(f"--base-url {gateway.url} --model m --against {upstream.url} --against-api messages")
    first = probed.result["differences"][0]
    assert (first["round"], first["field"], first["remark"]) == difference
    assert difference[2] in probed.out
    assert upstream.requests[0].path == "/v1/messages"
