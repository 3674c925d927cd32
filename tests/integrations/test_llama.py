"""Against a real llama.cpp server, with a real prompt cache."""

import uuid

import anthropic
import openai
import pytest

from testbed.telemetry import INPUT, READ

POLICY = " ".join(f"Rule {n} says to quote page {n * 7} of the handbook." for n in range(60))


def ask_chat(url, system, question, stream):
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="none")
    options = {"stream": True, "stream_options": {"include_usage": True}} if stream else {}
    messages = [{"role": "system", "content": system}, *question]
    result = client.chat.completions.create(model="tiny", messages=messages, max_tokens=4, **options)
    return (list(result)[-1] if stream else result).usage.prompt_tokens_details.cached_tokens


def ask_responses(url, system, question, stream):
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="none")
    result = client.responses.create(
        model="tiny", instructions=system, input=question, max_output_tokens=16, stream=stream
    )
    return (list(result)[-1].response if stream else result).usage.input_tokens_details.cached_tokens


def ask_messages(url, system, question, stream):
    client = anthropic.Anthropic(base_url=url, api_key="none")
    result = client.messages.create(
        model="tiny", system=system, messages=question, max_tokens=4, stream=stream
    )
    return (next(iter(list(result))).message if stream else result).usage.cache_read_input_tokens


def user(text):
    return {"role": "user", "content": text}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("ask", [ask_chat, ask_responses, ask_messages])
def test_the_servers_own_count_is_on_the_span_and_in_the_histogram(ask, stream, llama_url, otel):
    system = f"{uuid.uuid4()} {POLICY}"
    cached = [ask(llama_url, system, [user(question)], stream) for question in ("Where is it?", "How much?")]
    assert cached[0] < 64 < 600 < cached[1]
    assert otel.values(READ) == cached
    assert otel.total("otel_cache.input_tokens", {"otel_cache.token.type": "read"}) == sum(cached)
    assert otel.total("otel_cache.input_tokens") == sum(otel.values(INPUT))
    assert otel.values("otel_cache.outcome") == ["miss", "hit"]
    assert otel.values("otel_cache.cost.source") == ["unpriced"] * 2


def run_agent(url, ask, system_at):
    history = []
    for turn in range(4):
        history.append(user(f"Where is order {turn}?"))
        ask(url, system_at(turn), history, stream=False)
        history.append({"role": "assistant", "content": "It is on its way."})


@pytest.mark.parametrize(("ask", "place"), [(ask_chat, "messages[0]"), (ask_messages, "system")])
def test_a_timestamp_bug_is_placed_and_the_fixed_agent_is_quiet(ask, place, llama_url, otel):
    opening = f"{uuid.uuid4()} {POLICY[:700]} The time is 09:00:0"
    run_agent(llama_url, ask, lambda turn: f"{opening}{turn}. {POLICY}")
    for span in otel.spans[1:]:
        found = [
            span.attributes[f"otel_cache.miss.{key}"] for key in ("reason", "location", "hint", "offset")
        ]
        assert found[:3] == ["system_changed", place, "timestamp"]
        assert 0 <= len(opening) - found[3] < 64

    otel.exporter.clear()
    fixed = f"{uuid.uuid4()} You handle refunds. {POLICY.replace('Rule', 'Case').replace('quote', 'cite')}"
    run_agent(llama_url, ask, lambda turn: fixed)
    assert otel.values("otel_cache.miss.reason") == ["first_seen", None, None, None]
