import time

import pytest

import otel_cache
from testbed import answers
from testbed.answers import as_json
from tests.billing.calls import bill, listed, openai_at

MODEL = "gpt-5"
QUEUED = as_json(answers.response(model=MODEL, background=True, status="queued", usage=None))


def finished(seconds_ago, **members):
    when = int(time.time()) - seconds_ago
    return as_json(answers.response(model=MODEL, background=True, completed_at=when, **members))


def billed_by_viewing(client, times=2):
    with otel_cache.capture() as records:
        for _ in range(times):
            client.responses.retrieve("resp_1")
    return list(records)


@pytest.mark.parametrize(("seconds_ago", "bills"), [(5, 1), (590, 1), (610, 0), (30 * 86400, 0)])
def test_anothers_response_counts_only_soon_after_it_finished(seconds_ago, bills, otel):
    assert len(billed_by_viewing(openai_at("api.openai.com", finished(seconds_ago)))) == bills


def test_a_response_that_was_seen_running_counts_however_late(otel):
    assert len(billed_by_viewing(openai_at("api.openai.com", QUEUED, finished(86400)), times=3)) == 1


@pytest.mark.parametrize(("window", "times"), [("soonest", 1), ("2h", 0.7), ("8h", 0.6)])
def test_the_creating_request_gives_the_window_and_the_labels(window, times, otel):
    search = {"type": "web_search_call", "status": "completed"}
    client = openai_at("api.openai.com", QUEUED, finished(86400, service_tier="default", output=[search]))
    options = {"background": True, "background_options": {"completion_window": window}}
    with otel_cache.labels(feature="digest"):
        client.responses.create(model=MODEL, input="Hello", extra_body=options)
    (record,) = billed_by_viewing(client)
    assert bill(record) == (listed(MODEL, "openai", times=times, plus=0.01), ())
    assert record.labels == {"feature": "digest"}


def test_anothers_response_may_have_had_a_window(otel):
    answer = answers.response(model="gpt-6.2-sol", background=True, completed_at=int(time.time()))
    (record,) = billed_by_viewing(openai_at("api.openai.com", as_json(answer)))
    assert bill(record) == (listed("gpt-6.2-sol", "openai"), ("service_tier",))


def test_the_creating_request_gives_the_lifetime_that_the_usage_leaves_out(otel):
    usage = {"input_tokens": 2000, "output_tokens": 0, "input_tokens_details": {"cache_write_tokens": 2000}}
    answer = answers.response(model="gpt-6.1-sol", background=True, usage=usage)
    client = openai_at("api.openai.com", QUEUED, as_json(answer))
    options = {"background": True, "prompt_cache_options": {"ttl": "12h"}}
    client.responses.create(model="gpt-6.1-sol", input="Hello", extra_body=options)
    (record,) = billed_by_viewing(client)
    assert bill(record) == (
        listed("gpt-6.1-sol", "openai", times=2.5, output_tokens=0, cache_read_tokens=0),
        (),
    )
