import os
import time
from datetime import UTC, datetime

import pytest
from google.genai import errors

import otel_cache
from testbed import answers, clients
from testbed.answers import GPT, as_json
from tests.billing.calls import GEMINI_HOST, VERTEX_HOST, google_at, only_record, openai_at

HOUR, PRO, NAME = 3600, "gemini-3.1-pro-preview", "cachedContents/abc"
HOURLY = 0.45  # for 100,000 tokens


def cache(hours, model=PRO):
    created, expires = (datetime.fromtimestamp(time.time() + at, UTC) for at in (0, hours * HOUR))
    times = {"createTime": created.isoformat(), "expireTime": expires.strftime("%Y-%m-%dT%H:%M:%S.%f000Z")}
    return as_json(
        {"name": NAME, "model": f"models/{model}", "usageMetadata": {"totalTokenCount": 100_000}} | times
    )


def create(hours, model=PRO, host=GEMINI_HOST):
    client = google_at(host, cache(hours, model))
    with otel_cache.labels(feature="archive"):
        client.caches.create(model=model, config={"contents": "Hello"})


def caches(reply):
    caches.client = google_at(GEMINI_HOST, reply)  # it closes when it is collected
    return caches.client.caches


def fees(otel):
    return [
        span.attributes for span in otel.spans if span.attributes["gen_ai.operation.name"] == "cache_storage"
    ]


def hours_charged(otel):
    return pytest.approx(sum(fee.get("otel_cache.cost", 0) for fee in fees(otel)) / HOURLY, abs=0.005)


def another_call():
    openai_at("api.openai.com", as_json(answers.chat())).chat.completions.create(
        model=GPT, messages=clients.HI
    )


def test_time_is_charged_hourly_as_it_passes_and_ends_with_the_cache(otel, wait):
    create(hours=3)
    for seconds, hours in [(HOUR - 90, 0), (90, 1), (30 * 60, 1), (9 * HOUR, 3), (HOUR, 3)]:
        wait(seconds)
        another_call()
        assert hours_charged(otel) == hours
    assert [(fee["feature"], fee["otel_cache.savings"] + fee["otel_cache.cost"]) for fee in fees(otel)] == [
        ("archive", 0)
    ] * 2


def test_a_flush_charges_up_to_now(otel, wait):
    create(hours=3)
    wait(HOUR / 2)
    otel_cache.flush()
    assert hours_charged(otel) == 0.5


@pytest.mark.parametrize(("more", "hours"), [(10, 11), (0.5, 1.5)])
def test_an_update_moves_the_end(more, hours, otel, wait):
    create(hours=2)
    wait(HOUR)
    caches(cache(more)).update(name=NAME, config={"ttl": f"{more * HOUR}s"})
    wait(99 * HOUR)
    otel_cache.flush()
    assert hours_charged(otel) == hours


def test_a_deletion_ends_the_fee_unless_it_is_refused(otel, wait):
    create(hours=24)
    wait(HOUR)
    with pytest.raises(errors.ClientError):
        caches(as_json({"error": {"code": 403}}, 403)).delete(name=NAME)
    wait(HOUR)
    caches(as_json({})).delete(name=NAME)
    wait(99 * HOUR)
    otel_cache.flush()
    assert hours_charged(otel) == 2


@pytest.mark.parametrize(("hours", "charged", "is_whole"), [(5, 5, True), (24 * 365, 24, False)])
def test_leaving_charges_the_rest_up_to_a_day(hours, charged, is_whole, otel):
    create(hours)
    otel_cache.uninstrument()
    assert hours_charged(otel) == charged
    assert ("otel_cache.cost.missing" not in fees(otel)[-1]) == is_whole


def test_updating_anothers_cache_is_named_and_not_charged(otel):
    record = only_record(lambda: caches(cache(5)).update(name=NAME, config={"ttl": "18000s"}))
    assert (record.operation, record.cost, record.cost_missing) == ("cache_storage", None, ("cache_storage",))


@pytest.mark.parametrize(("model", "host"), [("gemini-2.5-flash-lite", GEMINI_HOST), (PRO, VERTEX_HOST)])
def test_storage_without_a_rate_is_named_until_prices_gives_one(model, host, otel, wait):
    assert only_record(lambda: create(1, model, host)).cost_missing == ("cache_storage",)
    otel.instrument(prices={model: {"input": 1, "output": 1, "cache_storage": 4.5}})
    create(2, model, host)
    wait(3 * HOUR)
    otel_cache.flush()
    assert hours_charged(otel) == 2


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_does_not_charge_for_its_parents_cache(otel, wait):
    create(hours=3)
    wait(2 * HOUR)
    if (child := os.fork()) == 0:
        try:
            otel_cache.flush()
        finally:
            os._exit(len(fees(otel)))
    assert os.waitpid(child, 0)[1] == 0
    otel_cache.flush()
    assert hours_charged(otel) == 2
