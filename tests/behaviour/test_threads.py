"""Threads that meet in the same state. Races show best on a free-threaded Python, which CI runs."""

import contextvars
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

import otel_cache
from otel_cache.bounded import BoundedMap
from testbed import answers, clients, plain
from testbed.server import Server
from testbed.telemetry import INPUT, INPUT_COUNTER, Telemetry

THREADS = 8


def together(work):
    barrier, interval = threading.Barrier(THREADS), sys.getswitchinterval()

    def run(number):
        barrier.wait()
        return work(number)

    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(THREADS) as pool:
            return list(pool.map(run, range(THREADS)))
    finally:
        sys.setswitchinterval(interval)


def test_totals_are_exact_while_series_fill_up_and_are_collected(otel, caplog):
    otel.instrument(max_series=30, hash_key="a key that is long enough to be a secret")

    def work(number):
        with otel_cache.capture() as calls:
            for call in range(60):
                with otel_cache.labels(tenant=call, **{f"name{call % 24}": number}):
                    list(plain.call(stream=call % 2 == 0))
                if call % 20 == number:
                    otel.metrics()
        return len(calls)

    assert together(work) == [60] * THREADS
    assert len(otel.spans) == otel.total("otel_cache.calls") == 60 * THREADS
    assert sum(otel.values(INPUT)) == otel.total(INPUT_COUNTER) == otel.total("otel_cache.input_tokens")
    assert otel.total("otel_cache.cost") == pytest.approx(sum(otel.values("otel_cache.cost")))
    names = {
        name for point in otel.points("otel_cache.calls") for name in point.attributes if "." not in name
    }
    assert len(names) <= 16
    assert [message for message in caplog.messages if "not affected" in message] == []


def test_conversations_that_share_a_prompt_are_each_diagnosed(otel, caplog):
    client = clients.anthropic(Server(answers.as_json(answers.message()), keep_requests=False))

    def work(number):
        messages = []
        for turn in range(20):
            messages.append({"role": "user", "content": f"Question {turn} of {number}. " * 40})
            system = f"It is 09:00:0{turn % 7}. " + "Be kind. " * 900
            client.messages.create(
                model=answers.CLAUDE,
                max_tokens=9,
                system=system,
                messages=messages,
                cache_control={"type": "ephemeral"},
            )
            messages.append({"role": "assistant", "content": answers.TEXT})

    together(work)
    assert len(otel.spans) == 20 * THREADS
    assert [message for message in caplog.messages if "not affected" in message] == []


def test_switching_on_and_off_breaks_no_call(caplog):
    otel = Telemetry()

    def work(number):
        for _ in range(40):
            if number < 2:
                otel.instrument()
            else:
                assert list(plain.call(stream=True))

    together(work)
    otel_cache.flush()
    assert len(otel.spans) == otel.total("otel_cache.calls")
    assert [message for message in caplog.messages if "not affected" in message] == []


def test_a_pools_thread_does_not_stay_in_the_capture_that_started_it():
    with ThreadPoolExecutor(1) as pool, otel_cache.capture() as outer:
        pool.submit(plain.call).result()

        def elsewhere():
            with otel_cache.capture() as own:
                pool.submit(plain.call).result()
            counts.append(len(own))

        counts, thread = [], threading.Thread(target=contextvars.Context().run, args=(elsewhere,))
        thread.start()
        thread.join()
    assert (len(outer), counts) == (1, [1])


def test_only_one_thread_claims_a_key():
    claims, latest = BoundedMap(5000), BoundedMap(3)

    def work(_):
        for key in range(5000):
            latest.put(key % 7, key)
            latest.keep_first(key % 5, key)
        return [key for key in range(5000) if claims.claim(key)]

    assert Counter(key for keys in together(work) for key in keys) == dict.fromkeys(range(5000), 1)
    assert len(latest) <= 3
