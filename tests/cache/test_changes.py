"""Changes to a prompt: which are faults, where they are, and what they lose."""

import pytest

from otel_cache.advice import fixes as advice
from tests.cache.kit import (
    CHAT,
    MARKER,
    OWN_SERVER,
    RULES,
    Traffic,
    block,
    fault,
    marked,
    marking_last,
    prose,
    response,
    say,
    tool,
    turns,
    user,
)

QUESTION = [user("Where is my parcel?")]


def own(traffic, messages, system=RULES, **options):
    """At a server with no minimum and no rounding."""
    return traffic.chat(messages, system, "llama", url=OWN_SERVER, **options)


@pytest.mark.parametrize(("unread", "reason"), [(255, None), (256, "unexplained")])
def test_the_smallest_fault(unread, reason, traffic):
    own(traffic, turns(1), total=1000)
    assert fault(own(traffic, turns(2), total=2000, read=1000 - unread)) == reason


@pytest.mark.parametrize(("unread", "reason"), [(1900, None), (2100, "not_marked")])
def test_a_cause_counts_from_a_fiftieth_of_the_prompt(unread, reason, traffic):
    read = 100_000 - unread
    traffic.claude(turns(2), write=read, total=100_000)
    assert fault(traffic.claude(turns(3), read=read, write=0, total=101_000)) == reason


@pytest.mark.parametrize(("question", "reason"), [(450, None), (550, "not_marked")])
def test_the_providers_own_hidden_text_needs_no_marker(question, reason, traffic):
    traffic.claude(turns(1, question=question), write=3000, total=3500)
    assert fault(traffic.claude(turns(2, question=question), read=3000, write=0, total=4500)) == reason


@pytest.mark.parametrize(("read", "reason"), [(56_000, "system_changed"), (57_400, None)])
def test_a_version_that_was_read_all_the_same_is_no_fault(read, reason, traffic):
    own(traffic, turns(1, question=20), f"It is 09:00. {RULES}", total=60_000)
    miss = own(traffic, turns(2, question=20, answer=20), f"It is 09:01. {RULES}", total=60_200, read=read)
    assert fault(miss) == reason


@pytest.mark.parametrize(("read", "reason"), [(1700, "system_changed"), (1900, None)])
def test_a_read_far_beyond_the_difference_clears_a_prompt_that_only_resembles(read, reason, traffic):
    for seed, tokens in (("a", 0), ("b", read)):
        miss = own(traffic, turns(1, seed), f"{RULES[:3000]} For {seed}. {RULES[3000:]}", read=tokens)
    assert fault(miss) == reason


@pytest.mark.parametrize(("varying", "second"), [(1000, "system_changed"), (1800, None), (60_000, None)])
def test_a_large_change_is_named_from_its_third_version(varying, second, traffic):
    misses = [own(traffic, QUESTION, prose(seed, varying) + RULES) for seed in "abc"]
    assert list(map(fault, misses)) == [None, second, "system_changed"]
    assert misses[2].lost_tokens == pytest.approx(3000, rel=0.1)
    assert ("constant text first" if second is None else "move what varies") in traffic.instability


@pytest.mark.parametrize(("edit", "reason"), [(100, "system_changed"), (280, None)])
def test_one_edit_of_a_short_prompt(edit, reason, traffic):
    for seed in "ab":
        miss = own(traffic, turns(1, seed), prose(seed, edit) + RULES[:1000], total=1200)
    assert fault(miss) == reason


@pytest.mark.parametrize(("constant", "reason"), [(120, None), (500, "system_changed")])
def test_one_edit_must_leave_most_of_a_short_prompt(constant, reason, traffic):
    for seed in "ab":
        miss = own(traffic, [user(seed)], prose(seed, 130) + RULES[:constant], total=1200)
    assert fault(miss) == reason


@pytest.mark.parametrize(("constant", "reason"), [(1500, None), (3500, "system_changed")])
def test_boilerplate_that_features_share(constant, reason, traffic):
    for seed in "abcdefgh":
        miss = own(traffic, QUESTION, prose(seed, 4000) + RULES[:constant])
    assert fault(miss) == reason


def test_constant_text_between_two_varying_parts(traffic):
    for seed in "abc":
        miss = own(traffic, QUESTION, f"{prose(seed, 3000)}. {RULES}. {prose(seed * 2, 3000)}")
    assert (miss.reason, miss.lost_tokens) == ("system_changed", pytest.approx(3000, rel=0.2))


def test_versions_that_are_used_again_are_features(traffic):
    for seed in "abcd":
        for question, read in (("Why?", 0), ("When?", 4000)):
            assert fault(own(traffic, [user(question)], prose(seed, 4000) + RULES, read=read)) is None
    assert traffic.instability is None


def test_tools_chosen_for_each_request_lose_the_constant_system_prompt(traffic):
    for seed in "abc":
        miss = traffic.claude(turns(1, seed), members={"tools": [tool(seed), tool(seed * 2)]})
    assert (miss.reason, miss.lost_tokens) == ("tools_changed", pytest.approx(3000, rel=0.05))


@pytest.mark.parametrize("layout", ["one block", "two blocks", "three messages"])
@pytest.mark.parametrize("system", ["Be brief.", None])
def test_varying_input_before_constant_instructions(layout, system, traffic):
    for seed in "abc":
        case = prose(seed, 5000)
        messages = {
            "one block": [user(case + RULES)],
            "two blocks": [user([block(case), block(RULES)])],
            "three messages": [user(case), user(RULES[:6000]), user(RULES[6000:])],
        }[layout]
        miss = traffic.chat(messages, system)
    assert miss[:4] == ("messages_changed", f"messages[{int(bool(system))}]", 0, "constant_after")
    assert miss.lost_tokens == pytest.approx(3000, rel=0.05)
    assert traffic.instability


def test_varying_input_before_constant_instructions_after_examples(traffic):
    for seed in "abc":
        miss = traffic.chat([*turns(6, answer=200)[:-1], user(prose(seed, 500) + RULES)], read=3600)
    assert (miss.reason, miss.location) == ("messages_changed", "messages[11]")


@pytest.mark.parametrize(("system", "reason"), [(marked, "marker_misplaced"), (str, "not_marked")])
def test_a_block_that_must_be_split(system, reason, traffic):
    for seed in "abc":
        miss = traffic.claude(
            QUESTION, system(RULES + prose(seed, 5000)), write="rest" if system is marked else 0
        )
    assert (miss.reason, miss.offset, miss.also) == (reason, 11_968, ())
    assert "Split this block" in advice.usual_fix(miss)


def test_a_constant_block_before_a_varying_marked_one(traffic):
    for seed in "ab":
        miss = traffic.claude(QUESTION, [block(RULES), *marked(prose(seed, 5000))])
    assert (miss.reason, miss.location) == ("marker_misplaced", "system[1]")


def test_a_varying_end_is_not_blamed_for_an_eviction(traffic):
    for seed in "abc":
        miss = traffic.chat([user(RULES + prose(seed, 5000))], "Be brief.")
    assert (miss.reason, traffic.instability) == ("unexplained", None)


@pytest.mark.parametrize("pinned", [0, 1, 2, 3])
def test_a_window_may_keep_the_first_messages(pinned, traffic):
    own(traffic, turns(6))
    assert own(traffic, [*turns(7)[:pinned], *turns(7)[pinned + 2 :]], read=3000).reason == "history_trimmed"


def test_every_question_stamped_anew(traffic):
    for count in (4, 5):
        messages = [
            user(f"[09:0{count}:00] {turn['content']}") if turn["role"] == "user" else turn
            for turn in turns(count)
        ]
        miss = traffic.chat(messages, read=3000 * (count - 4))
    assert miss[:4] == ("messages_changed", "messages[1]", 0, "timestamp")
    assert miss.lost_tokens == pytest.approx(3200, rel=0.05)


def step(*results):
    """Parallel tool calls, and their results in the order given."""
    calls = [{"id": name, "function": {"name": "read"}} for name in sorted(dict(results))]
    return [
        {"role": "assistant", "tool_calls": calls},
        *[say("tool", text, tool_call_id=name) for name, text in results],
    ]


@pytest.mark.parametrize("names", ["ab", "abc"])
def test_parallel_results_that_come_back_in_another_order(names, traffic):
    results = [(name, prose(name, 4000)) for name in names]
    own(traffic, [*QUESTION, *step(*results)])
    miss = own(traffic, [*QUESTION, *step(*results[::-1]), *step(("z", "Done."))], read=3000)
    assert miss[:2] == ("messages_changed", "messages[3]")
    assert miss.lost_tokens == pytest.approx(1000 * len(names), rel=0.03)


def test_what_is_kept_of_a_shortened_result_was_sent_before(traffic):
    result = prose("file", 12_000)
    own(traffic, [*QUESTION, *step(("a", result))])
    miss = own(
        traffic, [*QUESTION, *step(("a", result[:8000])), *step(("b", prose("next", 4000)))], read=3000
    )
    assert (miss.reason, miss.lost_tokens) == ("messages_changed", pytest.approx(2000, rel=0.2))


def test_an_answer_that_comes_back_with_a_small_edit_was_sent_before(traffic):
    own(traffic, turns(3))
    messages = turns(4)
    messages[1] = say("assistant", messages[1]["content"] + "\n")
    assert own(traffic, messages, read=3075).lost_tokens == pytest.approx(2150, rel=0.02)


def test_a_clock_that_is_the_shortest_of_many_system_blocks(traffic):
    for minute in range(2):
        sections = [block(prose(n, 1000)) for n in range(14)]
        miss = traffic.claude(QUESTION, [block(f"It is 09:0{minute}."), *sections, *marked(RULES)])
    assert miss[:4] == ("system_changed", "system[0]", 0, "timestamp")


def test_only_what_comes_back_of_a_rewritten_history_is_lost(traffic):
    own(traffic, turns(4))
    messages = turns(5)
    messages[1] = say("assistant", "[cleared]")
    assert own(traffic, messages, read=3075).lost_tokens == pytest.approx(2225, rel=0.02)


def test_unseen_turns_are_not_taken_for_idle_time(traffic):
    traffic.claude(marking_last(turns(2)))
    miss = traffic.claude(marking_last(turns(6)), after=900)
    assert (miss.reason, miss.lost_tokens) == ("history_unread", pytest.approx(7375, rel=0.01))


def test_a_marker_that_trails_by_a_turn(traffic):
    for count, read, write in ((2, 0, 4000), (3, 4000, 3000)):
        messages = turns(count, question=4000, answer=8000)
        messages[-3] = user(marked(messages[-3]["content"]))
        miss = traffic.claude(messages, read=read, write=write)
    assert (miss.reason, miss.lost_tokens) == ("not_marked", pytest.approx(3000, rel=0.01))


def test_worked_examples_that_no_marker_covers(traffic):
    misses = [
        traffic.claude([*turns(4)[:-1], user(marked(prose(seed, 300)))], read=3000 * (seed != "a"))
        for seed in "abc"
    ]
    assert list(map(fault, misses[1:])) == [None, "marker_misplaced"]


def test_a_regenerated_answer_needs_no_marker_on_the_question(traffic):
    for read in (0, 3000, 3000):
        assert fault(traffic.claude([user(prose("case", 9000))], read=read, write=3000 - read)) is None


@pytest.mark.parametrize(
    ("idle", "reasons"), [(200, ("not_marked",)), (900, ("not_marked", "expired")), (4000, ())]
)
def test_a_marker_is_advised_only_with_a_lifetime_that_would_last(idle, reasons, traffic):
    for seed in "ab":
        miss = traffic.claude(turns(1, seed), RULES, write=0, after=idle)
    assert ((miss.reason, *miss.also) if fault(miss) else ()) == reasons


def test_all_of_a_calls_faults_appear_at_once(traffic):
    tools = [tool("read"), tool("write")]
    traffic.claude(turns(3), f"It is 09:00. {RULES}", write=0, members={"tools": tools})
    miss = traffic.claude(
        turns(4), f"It is 09:10. {RULES}", write=0, members={"tools": tools[::-1]}, after=600
    )
    assert (miss.reason, *miss.also) == ("expired", "tools_changed", "system_changed", "not_marked")
    assert advice.usual_fix(miss).count("Also:") == 3


@pytest.mark.parametrize(
    ("old", "new", "hint"),
    [
        ("Monday, January 4, 2027", "Tuesday, January 5, 2027", "timestamp"),
        ("1799053200", "1799053260", "timestamp"),
        ("7c1fa2", "9e09b4", "random_id"),
        ("7c1fa", "9e09b", None),
        ("Al, 2027-01-04", "Bo, 2027-01-04", None),
    ],
)
def test_hints_in_a_system_prompt_and_in_a_tool(old, new, hint):
    in_system, in_tool = Traffic(), Traffic()
    for value in (old, new):
        system = in_system.claude(QUESTION, marked(f"{RULES[:6070]} {value} {RULES[6070:]}"))
        tools = in_tool.claude(
            QUESTION,
            members={
                "tools": [
                    tool("a"),
                    tool("b", f"As of {value.rpartition(', ')[2] if hint == 'timestamp' else value}."),
                ]
            },
        )
    assert (system.reason, system.offset, system.hint) == ("system_changed", 6016, hint)
    if "2027" not in old:
        assert (tools.reason, tools.location, tools.hint) == ("tools_changed", "tools[1]", hint)


@pytest.mark.parametrize(("behind", "is_stable"), [(900, True), (1100, False)])
def test_a_prefix_is_unstable_from_a_thousand_characters_behind_the_change(behind, is_stable, traffic):
    for seed in "ab":
        traffic.chat(turns(1, seed), f"{RULES} {seed} {prose('end', behind)}")
    assert (traffic.instability is None) == is_stable


@pytest.mark.parametrize(("behind", "is_stable"), [(250, True), (550, False)])
def test_or_from_a_tenth_of_a_short_prompt(behind, is_stable, traffic):
    for seed in "ab":
        traffic.chat(turns(1, seed), f"{RULES[:3600]} {seed} {prose('end', behind)}")
    assert (traffic.instability is None) == is_stable


def test_an_option_that_keeps_changing_is_unstable(traffic):
    for seed in "abc":
        traffic.chat(turns(1, seed), members={"response_format": {"type": "json_schema", "name": seed}})
    assert "response_format" in traffic.instability


def test_a_first_message_that_grows_with_every_turn(traffic):
    for count in (1, 2, 3):
        messages = [user(f"{RULES[:2800]} Turns so far: {count}."), *turns(count)[1:]]
        miss = traffic.claude(messages, members=MARKER, read=3000 * (count > 1))
        assert fault(miss) == (None if count == 1 else "messages_changed")
    assert miss.lost_tokens == pytest.approx(700 + 1075, rel=0.03)


def test_the_previous_turn_is_closer_than_the_same_chat_on_another_model(traffic):
    traffic.chat(turns(3))
    for count in (2, 3):
        miss = traffic.claude(marking_last(turns(count)), marked(f"It is 09:0{count}. {RULES}"))
    assert (miss.reason, miss.also) == ("system_changed", ())


def retrieved(*documents):
    return [user(" ".join(prose(f"document {name}", 3000) + "." for name in documents))]


def test_questions_that_retrieve_some_of_the_same_documents(traffic):
    for number in range(6):
        assert fault(traffic.chat(retrieved(number + 1, number), read=3000 * bool(number))) is None
    assert traffic.instability is None


def test_a_fan_out_to_a_deployment_whose_model_is_not_yet_known(traffic):
    url, answer = "https://demo.openai.azure.com/openai/v1/chat/completions", response(CHAT, 3000, 0, None)
    bodies = [{"model": "production", "messages": [say("system", RULES), user(seed)]} for seed in "abc"]
    calls = [traffic.process.start(url, body, now) for now, body in enumerate(bodies)]
    misses = [calls[n](answer | {"model": "gpt-5.4"}).record.miss for n in (1, 0, 2)]
    assert list(map(fault, misses)) == ["concurrent", None, "concurrent"]


def test_context_that_comes_with_the_last_question_only(traffic):
    for count, read in ((3, 0), (4, 5120), (5, 6144)):
        miss = traffic.chat([*turns(count)[:-1], user(prose(count, 6000)), turns(count)[-1]], read=read)
    assert (miss, traffic.instability) == (None, None)


def test_a_reminder_that_trails_the_marker(traffic):
    for count, read in ((3, 0), (4, 5225), (5, 6300)):
        last = user([*marked(turns(count)[-1]["content"]), block(prose("reminder", 3000))])
        miss = traffic.claude([*turns(count)[:-1], last], read=read, write=1075 if read else 5225)
    assert (miss, traffic.instability) == (None, None)


def one_marked_message(traffic, text):
    return traffic.claude([user(marked(text))], read=3000)


@pytest.mark.parametrize("closing", ["", "Write the next reply.", prose("closing", 600)])
def test_a_transcript_that_grows_inside_one_message(closing, traffic):
    transcript = prose("transcript", 40_000)
    misses = [one_marked_message(traffic, transcript[:end] + closing) for end in range(8000, 40_001, 8000)]
    for miss, end in zip(misses[2:], (16_000, 24_000, 32_000), strict=True):
        assert miss[:4] == ("messages_changed", "messages[0]", pytest.approx(end, abs=64), "appended")
        assert (miss.lost_tokens, miss.also) == (pytest.approx((end + len(closing)) / 4, rel=0.05), ())
    assert "a block of its own" in advice.usual_fix(misses[-1])
    assert "one text grows" in traffic.instability


def test_a_message_that_only_grows_is_named_at_once(traffic):
    one_marked_message(traffic, prose("transcript", 8000))
    assert fault(one_marked_message(traffic, prose("transcript", 8200))) == "messages_changed"


def test_a_transcript_is_followed_between_others_with_the_same_opening(traffic):
    for length in (3000, 6000, 9000):
        misses = [one_marked_message(traffic, prose("opening", 3000) + prose(seed, length)) for seed in "abc"]
    assert [miss.hint for miss in misses] == ["appended"] * 3


def test_a_template_with_ever_longer_questions_is_to_be_split(traffic):
    for length in (100, 20, 400, 900, 30, 2000):
        miss = one_marked_message(traffic, prose("manual", 8000) + prose(length, length))
    assert (miss.reason, miss.hint) == ("marker_misplaced", None)


def test_a_question_that_grows_does_not_make_its_retrieved_passages_constant(traffic):
    for step in range(3):
        passages = [block(prose(n, 9000)) for n in (step, step + 1)]
        miss = own(traffic, [user([block(prose("question", 100 + 10 * step)), *passages])], read=3000)
    assert fault(miss) is None


def test_a_transcript_that_grows_at_its_start(traffic):
    transcript = prose("transcript", 40_000)
    for start in (32_000, 24_000, 8000):
        miss = own(traffic, [user(transcript[start:])], read=3000)
    assert (miss.reason, miss.lost_tokens) == ("messages_changed", pytest.approx(4000, rel=0.05))


def test_results_that_all_shrink_need_no_other_marker(traffic):
    for steps, length in ((3, 6000), (4, 5000)):
        messages = list(QUESTION)
        for n in range(steps):
            call = {"type": "tool_use", "id": f"call_{n}", "name": "read", "input": {"path": f"file {n}"}}
            result = {"type": "tool_result", "tool_use_id": f"call_{n}", "content": prose(n, length)}
            messages += [say("assistant", [call]), user([result | (MARKER if n == steps - 1 else {})])]
        miss = traffic.claude(messages, read=3000)
    assert (miss.reason, miss.also) == ("messages_changed", ())
