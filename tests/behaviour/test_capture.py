import asyncio
import copy
import re
import threading

import openai
import pytest
import stand_in

import otel_cache
from testbed import answers, clients
from testbed.server import Server
from testbed.ways import CHAT, MESSAGE

LONG = " ".join(f"Rule {n} says to quote page {n * 7} of the handbook." for n in range(140))
NO_CACHE = {"prompt_tokens": 10, "completion_tokens": 1}


def chat(system="Be brief.", *turns, usage=NO_CACHE, **more):
    messages = [{"role": "system", "content": system}]
    messages += [
        {"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(turns or ["hi"])
    ]
    clients.openai(Server(answers.as_json(answers.chat(usage=usage)))).chat.completions.create(
        **CHAT | {"messages": messages}, **more
    )


def test_totals_without_instrument_and_nothing_left_behind(caplog):
    request = vars(openai._base_client.SyncAPIClient)["request"]
    with otel_cache.capture() as calls:
        chat(LONG, usage=answers.chat_usage(read=0))
        chat(LONG, usage=answers.chat_usage(read=1920))
        chat()
    chat()
    # Once a model has reported a read, its silence is a miss.
    assert (len(calls), calls.hit_rate, calls.call_hit_rate, calls.input_tokens) == (
        3,
        1920 / 4010,
        1 / 3,
        4010,
    )
    assert calls.cost == pytest.approx(sum(call.cost for call in calls))
    assert calls.savings == pytest.approx(calls[1].savings)
    assert calls.reasons == {"first_seen": 1, "below_minimum": 1}
    assert vars(openai._base_client.SyncAPIClient)["request"] is request
    assert not caplog.messages


def test_unknown_is_not_zero():
    with otel_cache.capture() as calls:
        pass
    assert (calls.hit_rate, calls.cost, calls.savings) == (None, None, None)
    with otel_cache.capture() as calls:
        chat()
    assert (calls.hit_rate, calls.savings) == (None, None)


def test_it_nests_and_leaves_telemetry_running(otel):
    with otel_cache.capture() as outer:
        with otel_cache.capture() as inner:
            chat()
        thread = threading.Thread(target=chat)
        thread.start()
        thread.join()
    chat()
    assert (len(inner), len(outer), len(otel.spans)) == (1, 2, 3)


def test_it_survives_instrument_and_uninstrument_inside():
    with otel_cache.capture() as calls:
        otel_cache.instrument()
        chat()
        otel_cache.uninstrument()
        chat()
    assert len(calls) == 2


def test_concurrent_captures_keep_to_their_own_tasks():
    async def work(count):
        with otel_cache.capture() as calls:
            for _ in range(count):
                await asyncio.sleep(0)
                chat()
        return len(calls)

    async def main():
        return await asyncio.gather(work(2), work(3))

    assert asyncio.run(main()) == [2, 3]


@pytest.mark.parametrize(
    "template", ["Time: {}. " + LONG, "You are helpful. It is {}."], ids=["long", "tiny"]
)
def test_a_timestamp_fails_although_the_mock_reports_no_cache(template):
    with otel_cache.capture() as calls:
        for minute in range(3):
            chat(template.format(f"09:0{minute}:00"), f"Question {minute}")
    with pytest.raises(AssertionError) as failure:
        calls.assert_stable_prefix()
    assert str(failure.value).splitlines() == [
        "The prompt prefix changed in 2 of 3 calls.",
        "  Call 2, against call 1: system_changed at messages[0], near its start, looks like a timestamp"
        " (and 1 more like it), in the agent tests.behaviour.test_capture.chat.",
        "    Fix: Move the time to the last message, or round it to the day.",
    ]


def test_a_sliding_window_fails():
    turns = [f"This is message number {n} of the conversation." for n in range(9)]
    with otel_cache.capture() as calls:
        chat(LONG, *turns[:5])
        chat(LONG, *turns[2:7])
    with pytest.raises(AssertionError, match=r"history_trimmed at messages\[1\]"):
        calls.assert_stable_prefix()


def test_healthy_requests_pass():
    with otel_cache.capture() as calls:
        chat(LONG, "hi")
        chat("You write titles.", "hi")
        chat("You write summaries.", "hi")
        chat(LONG, "hi", "Hello!", "Where is my order?")
        chat(LONG, "hi", "Hello!", "Cancel my order.")
        for minute in range(2):
            system = [
                {"type": "text", "text": LONG, "cache_control": {"type": "ephemeral"}},
                {"type": "text", "text": f"09:0{minute}"},
            ]
            clients.anthropic(Server(answers.as_json(answers.message()))).messages.create(
                **MESSAGE, system=system
            )
    assert len(calls) == 7
    calls.assert_stable_prefix()


def test_no_call_at_all_fails():
    with otel_cache.capture() as calls:
        pass
    with pytest.raises(AssertionError, match="no prefix to check"):
        calls.assert_stable_prefix()


def test_the_same_question_with_a_late_timestamp_or_another_model_passes():
    with otel_cache.capture() as calls:
        for minute in range(2):
            chat(f"{LONG} It is 09:0{minute}.", "Where is my order, please?")
        chat(LONG[::-1], "Where is my order, please?")
        chat(LONG[::-1], "Where is my order, please?", prompt_cache_key="another")
    calls.assert_stable_prefix()


def test_a_window_fails_although_every_reply_is_the_same():
    turns = [text for n in range(4) for text in (f"Question {n}", "ok")]
    with otel_cache.capture() as calls:
        chat(LONG, *turns[:3])
        chat(LONG, *turns[2:5])
    with pytest.raises(AssertionError, match="history_trimmed"):
        calls.assert_stable_prefix()


def claude(systems, *, is_marked=True):
    """One question for each system prompt, answered by the stand-in's cache."""
    provider, marker = stand_in.Provider(), {"cache_control": {"type": "ephemeral"}} if is_marked else {}
    for number, system in enumerate(systems):
        messages = [{"role": "user", "content": f"Question {number}"}]
        request = {
            "model": "claude-sonnet-4-5",
            "system": [{"type": "text", "text": system, **marker}],
            "messages": messages,
        }
        answer = provider.answer("/v1/messages", copy.deepcopy(request))
        clients.anthropic(Server(answers.as_json(answer))).messages.create(max_tokens=9, **request)


CLOCKS = [f"It is 2027-01-04 09:0{minute}:00. {LONG}" for minute in range(6)]


def test_the_report_ends_with_what_a_change_would_save():
    with otel_cache.capture() as unmarked:
        claude([LONG] * 6, is_marked=False)
    with otel_cache.capture() as marked:
        claude([LONG] * 6)
    text = unmarked.report(width=200)
    assert f"1. mark saves ${unmarked.cost - marked.cost:.4f}"[:-1] in text
    assert 'Put cache_control: {"type": "ephemeral"} at the end of system[0]' in text
    assert "test_capture.py:" in text and text.splitlines()[-1].startswith("Together")


def test_a_marker_is_not_recommended_without_the_fix_that_it_needs():
    with otel_cache.capture() as calls:
        claude(CLOCKS, is_marked=False)
    text = calls.report(width=200)
    assert (
        "mark alone costs" in text and "It pays only together with fix_prefix" in text and "Together" in text
    )


def test_a_block_that_holds_constant_and_varying_text_is_to_be_split():
    with otel_cache.capture() as calls:
        claude([LONG + " ".join(f"Order {n * m} is late." for m in range(150)) for n in range(7, 13)])
    assert re.search(r"1\. mark saves.*\n.*\n +Split system\[0\]", calls.report(width=300))


def test_text_is_shown_only_where_it_was_asked_for():
    with otel_cache.capture() as plain, otel_cache.capture(show_text=True) as shown:
        claude([clock.replace("It is", "The hour is") for clock in CLOCKS])
    assert "The hour is" in shown.report() and "The hour is" not in plain.report()


def test_notes_are_in_the_report_and_rule_out_no_fault():
    with otel_cache.capture() as calls:
        chat(LONG[::-1], usage=answers.chat_usage(read=1920))
    assert "No fault" in calls.report()
    calls.note("xai-sdk is not seen.")
    assert calls.report().endswith("xai-sdk is not seen.") and "No fault" not in calls.report()
