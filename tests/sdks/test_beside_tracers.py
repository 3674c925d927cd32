"""Beside other tracers, the metrics stay exact and spans never add up to more than was billed.

CI installs them in an environment of their own.
"""

import asyncio
import functools
import json
import os

import pytest

import otel_cache
from testbed import answers, clients
from testbed.programs import run_python
from testbed.server import Server
from testbed.telemetry import Telemetry
from testbed.tracers import FAMILIES
from testbed.ways import CHAT, is_at_least


def measure(family, order, **variables):
    result = run_python("from testbed import tracers; tracers.main()", family, order, **variables)
    return json.loads(result.stdout), result.stderr


@pytest.fixture(params=FAMILIES)
def family(request):
    if not os.environ.get("EXPECT_TRACERS"):
        pytest.importorskip(
            FAMILIES[request.param][0].partition(":")[0], reason="needs the `tracers` dependency group"
        )
    return request.param


@functools.cache
def measure_alone(family):
    return measure(family, "alone", ANTHROPIC_OPEN_TELEMETRY="false")[0]


@pytest.mark.parametrize("order", ["before", "after"])
def test_with_a_peer(family, order):
    alone = measure_alone(family)
    together, log = measure(family, order, ANTHROPIC_OPEN_TELEMETRY="false")
    # A peer can break a way of calling, or count too much, all by itself.
    usable = [name for name in alone if not alone[name]["error"]]
    assert len(usable) > 0.95 * len(alone)
    assert {name: together[name]["error"] for name in usable if together[name]["error"]} == {}
    assert {
        name: together[name] for name in usable if together[name]["metric"] != together[name]["billed"]
    } == {}
    assert {
        name: together[name] for name in usable if together[name]["ours"] != together[name]["billed"]
    } == {}
    limit = {name: max(alone[name]["billed"], alone[name]["spans"]) for name in usable}
    assert {name: together[name] for name in usable if together[name]["spans"] > limit[name]} == {}
    assert "is not affected" not in log


@pytest.mark.parametrize("was_created_here", [False, True])
def test_a_background_response_that_is_retrieved_twice_is_not_doubled(family, was_created_here):
    def sums(is_ours_on):
        program = "from testbed import tracers; tracers.retrieve_twice()"
        return json.loads(
            run_python(program, family, *map(json.dumps, (is_ours_on, was_created_here))).stdout
        )

    alone, together = sums(False), sums(True)
    assert together["spans"] == max(alone["spans"], 2000)
    assert together["ours"] == 2000


def test_a_peer_beside_anthropics_tracing_gets_one_warning(family):
    _, log = measure(family, "before", ONLY="anthropic-create")
    assert log.count("ANTHROPIC_OPEN_TELEMETRY=false") == 1


@pytest.mark.skipif(not is_at_least("anthropic", "2.25"), reason="needs an SDK that traces itself")
def test_anthropics_own_span_is_the_only_one_and_has_our_numbers():
    results, _ = measure("none", "before", ONLY="anthropic")
    assert len(results) > 40
    for name, result in results.items():
        assert (result["error"], result["metric"], result["spans"], result["ours"]) == (
            None,
            result["billed"],
            result["billed"],
            result["billed"],
        ), name
        assert result["with_outcome"] == result["with_usage"] == result["billed"] / 2000, name


@pytest.mark.skipif(not is_at_least("anthropic", "2.25"), reason="needs an SDK that traces itself")
def test_our_numbers_replace_anthropics_unless_we_export_elsewhere():
    run_python("""
        import otel_cache
        from opentelemetry import trace
        from testbed import answers, clients
        from testbed.server import Server
        from testbed.telemetry import INPUT, Telemetry
        from testbed.ways import MESSAGE

        shared = Telemetry()
        trace.set_tracer_provider(shared.tracer_provider)
        kimi = answers.as_json(answers.message(usage=answers.message_usage(uncached=-1)))
        client = clients.anthropic(Server(kimi), base_url="https://api.moonshot.ai/anthropic")
        otel_cache.instrument()
        with otel_cache.labels(feature="a"):
            client.messages.create(**MESSAGE)
        assert shared.span["gen_ai.provider.name"] == "moonshot_ai"
        assert (shared.span[INPUT], shared.span["feature"]) == (1024, "a")

        own = Telemetry().instrument()
        client.messages.create(**MESSAGE)
        assert own.span[INPUT] == 1024 and own.spans[0].parent is None
    """)


@pytest.mark.skipif(not is_at_least("mistralai", "3.0"), reason="needs an SDK that traces itself")
def test_with_mistrals_own_tracing():
    results, _ = measure("none", "before", ONLY="mistralai", MISTRAL_SDK_TELEMETRY="global")
    assert [(result["metric"], result["spans"], result["span_count"]) for result in results.values()] == [
        (2000, 2000, 1)
    ] * 4


@pytest.mark.skipif(not is_at_least("mistralai", "3.0"), reason="needs an SDK that traces itself")
@pytest.mark.parametrize("was_used_before", [False, True])
def test_a_mistral_client_that_traces_itself_is_seen_in_every_capture(was_used_before):
    from mistralai.extra.observability import set_tracer_provider

    client = clients.mistral(Server(answers.as_json(answers.chat())))
    set_tracer_provider(client, Telemetry().tracer_provider)

    def call_both_ways():
        client.chat.complete(**CHAT)
        asyncio.run(client.chat.complete_async(**CHAT))

    if was_used_before:
        call_both_ways()
    for _ in range(2):
        with otel_cache.capture() as calls:
            call_both_ways()
        assert [call.usage.input_tokens for call in calls] == [2000, 2000]
