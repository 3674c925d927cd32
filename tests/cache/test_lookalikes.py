"""Faults and healthy traffic that look alike, and what tells each pair apart."""

import pytest

from tests.cache.kit import (
    OWN_SERVER,
    RESPONSES,
    RULES,
    SONNET,
    bedrock,
    block,
    fault,
    marked,
    marking_last,
    prose,
    say,
    tool,
    turns,
    user,
)

EXAMPLES = turns(4)[:-1]
CACHE_POINT = {"cachePoint": {"type": "default"}}


def toolbox(seed, count, size=900):
    return {"tools": [tool(f"{seed}_{n}", prose(f"{seed}{n}", size)) for n in range(count)]}


def test_examples_behind_the_last_marker_are_no_branch(traffic):
    for seed, read in (("a", 0), ("b", 3000)):
        miss = traffic.claude([*EXAMPLES, user(prose(seed, 300))], read=read, write=3000 - read)
    assert miss[:2] == ("not_marked", "messages[5]")
    assert miss.lost_tokens == pytest.approx(3225, rel=0.01)


def test_side_calls_on_one_conversation_are_no_template(traffic):
    traffic.chat(turns(3))
    for task in ("title", "tags", "follow-ups", "summary"):
        assert fault(traffic.chat([*turns(4)[:-1], user(task)], prose(task, 300))) is None
    assert traffic.instability is None


@pytest.mark.parametrize(("tools", "hint"), [(1, None), (2, "handoff")])
def test_a_side_call_has_at_most_the_tool_that_forms_its_answer(tools, hint, traffic):
    traffic.chat(turns(3), members=toolbox("main", 4))
    assert traffic.chat(turns(4), prose("next", 300), members=toolbox("next", tools)).hint == hint


@pytest.mark.parametrize(("rounds", "is_stable"), [(1, False), (2, True)])
def test_prompts_that_a_capture_uses_again_are_features_from_their_first_use(rounds, is_stable, traffic):
    for number, seed in enumerate("abcd" * rounds):
        traffic.chat(turns(1, number), prose(seed, 6000) + RULES[:6000])
    assert (traffic.instability is None) == is_stable


def test_agents_with_the_same_tools_that_go_on_to_hold_conversations(traffic):
    for count in (1, 2):
        for seed in "abcd":
            traffic.claude(turns(count, seed), marked(prose(seed, 12_000)), members=toolbox("shared", 3))
    assert traffic.instability is None


def test_the_stages_of_a_pipeline_are_features_from_the_second_document(traffic):
    for document, read in (("first", 0), ("second", 1500)):
        misses = [
            traffic.chat([user(prose(document, 9000))], prose(seed, 6000), read=read) for seed in "abcd"
        ]
    assert not any(map(fault, misses))


def test_a_routing_key_is_a_fault_from_the_sixth_that_is_used_once(traffic):
    misses = [traffic.chat(turns(1, seed), members={"prompt_cache_key": seed}) for seed in "abcdef"]
    assert list(map(fault, misses)) == [None] * 5 + ["params_changed"]


def test_marked_prompts_ahead_of_the_same_input_are_features(traffic):
    for seed in "abcde":
        assert fault(traffic.claude([user(RULES)], marked(prose(seed, 5000)), write=1250)) is None
    assert traffic.instability is None


def with_examples(names, question):
    pairs = [(user(prose(f"q{name}", 800)), say("assistant", prose(f"a{name}", 2400))) for name in names]
    return [*[message for pair in pairs for message in pair], user(prose(question, 200))]


@pytest.mark.parametrize("names", ["cdxy", "bcdx"])
def test_examples_that_recur_are_no_window(names, traffic):
    for number in range(4):
        traffic.chat(with_examples([f"{number}{name}" for name in "abcd"], number), read=3000)
    traffic.chat(with_examples("abcd", "first"), read=3000)
    assert fault(traffic.chat(with_examples(names, "second"), read=3000)) is None


def test_examples_that_open_two_calls_by_chance_need_no_marker(traffic):
    picks = ("def", "ghi", "jkl", "mno", "abc", "aby", "abz")
    misses = [traffic.claude(with_examples(names, names), read=3000, write=0) for names in picks]
    assert list(map(fault, misses[-2:])) == [None, "not_marked"]


def test_every_message_stamped_anew(traffic):
    for count, stamp in ((4, "9"), (5, "9" * 20)):
        messages = [turn | {"content": f"[{stamp}] {turn['content']}"} for turn in turns(count)]
        miss = traffic.chat(messages, read=3000 * (count - 4))
    assert (miss.reason, miss.lost_tokens) == ("messages_changed", pytest.approx(3280, rel=0.2))


def test_a_restamped_conversation_is_found_among_others(traffic):
    for count in (4, 5):
        for seed in "ab":
            messages = [turn | {"content": f"09:0{count} {turn['content']}"} for turn in turns(count, seed)]
            miss = traffic.chat(messages, read=3000)
    assert miss[:4] == ("messages_changed", "messages[1]", 0, "timestamp")


def test_a_tool_loop_that_fails_over_to_another_api(traffic):
    own, converse = [user(prose("task", 500))], [user([{"text": prose("task", 500)}])]
    for name in "abc":
        result, call = prose(name, 6000), {"name": "read", "input": {"path": name}}
        own += [
            say("assistant", [{"type": "tool_use", "id": name, **call}]),
            user([{"type": "tool_result", "tool_use_id": name, "content": result}]),
        ]
        converse += [
            say("assistant", [{"toolUse": {"toolUseId": name, **call}}]),
            user([{"toolResult": {"toolUseId": name, "content": [{"text": result}]}}]),
        ]
    traffic.claude(own[:-2], members={"tools": [tool("read")], "cache_control": {"type": "ephemeral"}})
    converse[-1]["content"].append(CACHE_POINT)
    tools = {"tools": [{"toolSpec": tool("read")}]}
    body = {"system": [{"text": RULES}, CACHE_POINT], "messages": converse, "toolConfig": tools}
    miss = traffic.send(bedrock(f"us.anthropic.{SONNET}"), body, write="rest")
    assert (miss.reason, miss.also) == ("account_changed", ())


@pytest.mark.parametrize(("earlier_read", "reason"), [(0, "unsupported"), (3000, "unexplained")])
def test_a_gateway_that_reports_no_writes_and_has_never_read(earlier_read, reason, traffic):
    for seed, read in (("a", 0), ("b", earlier_read), ("c", 0), ("d", 0)):
        miss = traffic.chat(turns(1, seed), marked(RULES), SONNET, url=OWN_SERVER, read=read)
    assert miss.reason == reason


def test_a_model_that_groq_does_not_cache(traffic):
    for count in (1, 2):
        url = "https://api.groq.com/openai/v1/chat/completions"
        miss = traffic.chat(turns(count), model="llama-3.3-70b-versatile", url=url)
    assert miss.reason == "unsupported"


@pytest.mark.parametrize(
    ("model", "reason"), [("us.mistral.pixtral-large", "unsupported"), ("xai.grok", "unexplained")]
)
def test_models_that_bedrock_does_not_cache(model, reason, traffic):
    for seed in "ab":
        miss = traffic.send(bedrock(model), {"system": [{"text": RULES}], "messages": turns(1, seed)})
    assert miss.reason == reason


@pytest.mark.parametrize(("is_enabled", "reason"), [(True, "params_changed"), (False, "unexplained")])
def test_citations_are_in_claudes_key(is_enabled, reason, traffic):
    document = {"type": "document", "source": {"data": "A note."}, "citations": {"enabled": is_enabled}}
    traffic.claude(marking_last(turns(2)))
    assert traffic.claude([*turns(3)[:-1], user([document, *marked("And this?")])]).reason == reason


def test_edits_that_converse_passes_on(traffic):
    edits = {"context_management": {"applied_edits": [{"cleared_input_tokens": 500}]}}
    for count, read, reply in ((3, 0, {}), (4, 3000, {"additionalModelResponseFields": edits})):
        messages = [*turns(count)[:-1], user([{"text": turns(count)[-1]["content"]}, CACHE_POINT])]
        body = {"system": [{"text": RULES}, CACHE_POINT], "messages": messages}
        miss = traffic.send(bedrock(f"us.anthropic.{SONNET}"), body, read, "rest", reply=reply)
    assert miss[:2] == ("messages_changed", "context_management")


@pytest.mark.parametrize(
    ("minute", "read", "lost"), [(1, 0, pytest.approx(3000, rel=0.02)), (1, 3000, None), (0, 0, None)]
)
def test_a_call_that_searched_is_blamed_only_for_a_change_that_went_unread(minute, read, lost, traffic):
    searched = {"output": [{"type": "web_search_call", "status": "completed", "action": {"type": "search"}}]}
    for seed, now, tokens in (("a", 0, 0), ("b", minute, read)):
        body = {"model": "gpt-5.4", "instructions": f"It is 09:0{now}. {RULES}", "input": seed}
        miss = traffic.send(RESPONSES, body, tokens, total=20_000, reply=searched)
    assert (miss and miss.lost_tokens) == lost


@pytest.mark.parametrize(("size", "reason"), [(22_000, None), (28_000, "unexplained")])
def test_what_gemini_4_holds_back_can_leave_less_than_the_minimum(size, reason, traffic):
    for count in (1, 2):
        messages = [user([block(prose("manual", size))]), *turns(count, answer=300)[1:]]
        miss = traffic.chat(messages, None, "gemini-4-neon", url=OWN_SERVER)
    assert fault(miss) == reason


@pytest.mark.parametrize(("total", "reason"), [(4000, "below_minimum"), (4200, "unsupported")])
def test_a_claude_behind_a_profile_may_have_the_highest_minimum(total, reason, traffic):
    url = bedrock("arn:aws:bedrock:us-east-1:0:application-inference-profile/abc")
    for seed in "ab":
        body = {"system": [{"text": RULES}, CACHE_POINT], "messages": [user(seed)]}
        miss = traffic.send(url, body, write=0, total=total)
    assert miss.reason == reason
