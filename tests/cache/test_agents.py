"""Who made the call, and what that changes: handoffs, worked examples, real loss and one judge."""

import pytest

from otel_cache.fleet.analysis import analyse
from otel_cache.fleet.stability import instability
from otel_cache.records.record import CONVERSATION_ID
from otel_cache.report.calls import IncomingCall
from tests.cache.kit import OWN_SERVER, RULES, fault, marked, prose, say, tool, turns, user


def report_of(traffic):
    return analyse(
        IncomingCall(record, exported=found.exported) for record, found in traffic.settled
    ).report()


def agents_in(traffic):
    return {series.agent: account.tally.calls for series, account in report_of(traffic).series.items()}


@pytest.mark.parametrize(("named", "reason"), [(str, None), (lambda _: "one", "system_changed")])
def test_different_names_prove_different_agents(named, reason, traffic):
    for seed in "abcd":
        miss = traffic.chat(turns(1, seed), f"You are {seed}. {RULES}", agent=named(seed))
    assert fault(miss) == reason


def test_prompts_that_stay_in_use_are_agents_of_their_own(traffic):
    for number, seed in enumerate("abab"):
        traffic.chat(turns(1, number), prose(seed, 9000 if seed == "a" else 6000), agent="app.ask")
    assert agents_in(traffic) == {"app.ask": 2, "app.ask#2": 2}


def test_a_prompt_that_is_replaced_is_a_version(traffic):
    for number, seed in enumerate("aabb"):
        traffic.chat(turns(1, number), prose(seed, 9000), agent="app.ask")
    assert agents_in(traffic) == {"app.ask": 4}


def test_tenants_are_no_agents(traffic):
    for number in range(40):
        traffic.chat(turns(1, number), prose(number % 20, 6000), agent="app.ask")
    assert agents_in(traffic) == {"app.ask": 40}


def test_a_long_run_of_prompts_that_are_used_once_is_one_agents(traffic):
    misses = [traffic.chat([*turns(4)[:-1], user(f"Case {n}")], prose(n, 1500)) for n in range(16)]
    assert not any(map(fault, misses[:12]))
    assert (misses[-1].reason, misses[-1].lost_tokens) == ("system_changed", pytest.approx(3225, rel=0.02))


def test_tools_ahead_of_prompts_that_are_used_once_need_a_marker(traffic):
    members = {"tools": [tool(f"tool_{n}") for n in range(8)]}
    misses = [traffic.claude(turns(1, n), marked(prose(n, 8000)), members=members) for n in range(13)]
    assert list(map(fault, misses)) == [None] * 12 + ["marker_misplaced"]


def hand_over(traffic):
    for count, agent in ((2, "sales"), (3, "sales"), (4, "refunds")):
        tools = {"tools": [tool(f"{agent}_{n}") for n in range(2)]}
        read = 3500 * (count == 3)
        miss = traffic.chat(turns(count), prose(agent, 8000), members=tools, agent=agent, read=read)
    return miss


def test_a_handoff_loses_the_history_and_not_the_prompt_that_was_replaced(traffic):
    miss = hand_over(traffic)
    assert (miss.reason, miss.hint) == ("tools_changed", "handoff")
    assert miss.lost_tokens == pytest.approx(2225, rel=0.03)


@pytest.mark.parametrize(
    ("accept", "is_stable"),
    [([], False), (["handoff"], True), (["tools_changed@refunds"], True), (["handoff@sales"], False)],
)
def test_a_loss_can_be_accepted_for_one_agent(accept, is_stable, traffic):
    hand_over(traffic)
    assert (instability(traffic.settled, accept) is None) == is_stable


def test_an_unknown_name_cannot_be_accepted(traffic):
    with pytest.raises(ValueError, match="'handof' is no reason or hint"):
        instability(traffic.settled, ["handof"])


def test_text_that_took_the_place_of_other_text_is_not_lost(traffic):
    for count in (3, 4):
        miss = traffic.chat(turns(count), prose(f"notes {count}", 5000) + RULES)
    assert miss.lost_tokens == pytest.approx(3000 + 2225, rel=0.03)


@pytest.mark.parametrize(("second_id", "is_one"), [("one", True), ("two", False)])
def test_ids_tell_conversations_apart(second_id, is_one, traffic):
    traffic.chat(turns(2), labels={CONVERSATION_ID: "one"})
    miss = traffic.chat(turns(3), model="gpt-5.2", labels={CONVERSATION_ID: second_id})
    assert (miss.reason == "model_changed") == is_one


def test_turns_that_nobody_saw_are_lost_only_once_the_agent_is_known_to_converse(traffic):
    assert fault(traffic.chat(turns(4, "a"))) is None
    traffic.chat(turns(5, "a"), read=6200)
    assert fault(traffic.chat(turns(4, "b"), read=3000)) == "history_unread"
    assert "history_unread" not in report_of(traffic).total.reasons


def transcript(first, last):
    return "\n".join(prose(f"turn {n}", 2600) for n in range(first, last))


def test_a_window_inside_one_text(traffic):
    misses = [traffic.chat([user(transcript(n, n + 5))], read=3000 * bool(n)) for n in range(6)]
    assert (misses[-1].reason, misses[-1].hint) == ("history_trimmed", None)
    assert misses[-1].lost_tokens == pytest.approx(2600, rel=0.25)


def test_a_transcript_behind_a_changing_line_of_the_system_prompt_is_one_cause(traffic):
    for n in range(2, 12):
        traffic.chat([], f"Choose the next of {n % 3} and {n % 5}. {transcript(0, n)}")
    (cause,) = report_of(traffic).causes
    assert (cause.miss.reason, cause.loss.calls) == ("system_changed", pytest.approx(8, abs=1))


@pytest.mark.parametrize(
    ("reads", "reason"), [((2112, 3168, 4224), None), ((3072, 4144, 4240), "unexplained")]
)
def test_a_servers_block_size_is_learnt_from_its_reads(reads, reason, traffic):
    for count, read in enumerate((0, *reads), 1):
        miss = traffic.chat(turns(count), model="local", url=OWN_SERVER, read=read)
    assert fault(miss) == reason


def test_a_salt_that_changes_within_a_conversation(traffic):
    for count in (1, 2):
        miss = traffic.chat(turns(count), model="local", url=OWN_SERVER, members={"cache_salt": str(count)})
    assert miss[:2] == ("params_changed", "cache_salt")


def test_a_router_that_names_another_upstream(traffic):
    url = "https://openrouter.ai/api/v1/chat/completions"
    for count, upstream in ((1, "OpenAI"), (2, "Azure")):
        miss = traffic.chat(turns(count), model="openai/gpt-5.4", url=url, reply={"provider": upstream})
    assert miss[:2] == ("account_changed", "provider")


def test_reasoning_that_a_chat_template_drops(traffic):
    call = {"id": "a", "function": {"name": "read"}}
    step = [
        say("assistant", None, reasoning_content=prose("thought", 2000), tool_calls=[call]),
        say("tool", prose("file", 9000), tool_call_id="a"),
    ]
    for more, read in (([], 0), (step, 3072), ([*step, *turns(2)[1:]], 3088)):
        miss = traffic.chat([*turns(1), *more], model="local", url=OWN_SERVER, read=read)
    assert miss[:2] == ("messages_changed", "messages[2]")


def test_a_guardrail_that_sees_the_growing_history_is_a_side_call(traffic):
    tools = {"tools": [tool("read"), tool("write")]}
    for count in range(1, 8):
        if count % 2:
            read = 0 if count == 1 else 1500 + 1075 * (count - 3)
            assert fault(traffic.chat(turns(count), prose("guard", 6000), agent="guard", read=read)) is None
        traffic.chat(turns(count), members=tools, agent="main", read=(count > 1) * (2450 + 1075 * count))
    assert report_of(traffic).total.lost_tokens == 0


def test_a_last_call_with_the_same_prompt_and_no_tools_is_no_handoff(traffic):
    traffic.chat(turns(3), members={"tools": [tool("read"), tool("write")]}, agent="app.loop")
    miss = traffic.chat(turns(4), members={"response_format": {"type": "json_object"}}, agent="app.finish")
    assert (miss.reason, miss.location, miss.hint) == ("params_changed", "response_format", None)


def test_a_draft_that_is_edited_is_no_window(traffic):
    paragraphs = [prose(n, 1500) for n in range(12)]
    for number, edited in enumerate((0, 5, 1, 7, 3, 2)):
        paragraphs[edited] = prose(f"edit {number}", 1500)
        miss = traffic.chat([user("\n".join([*paragraphs, prose(f"wish {number}", 300)]))], read=3000)
        assert fault(miss) != "history_trimmed"


@pytest.mark.parametrize(("other", "is_priced"), [("gpt-5-mini", False), ("gpt-5.1", True)])
def test_staying_on_one_model_has_a_saving_only_if_both_cost_the_same(other, is_priced, traffic):
    for count, model in ((3, "gpt-5"), (4, other)):
        traffic.chat(turns(count), model=model)
    calls = [IncomingCall(record, exported=found.exported) for record, found in traffic.settled]
    changes = [item.edit.change for item in analyse(calls).report().forecast.what_ifs]
    assert ("fix_prefix" in changes) == is_priced
