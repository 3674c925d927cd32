"""Each vendor's documented rules, at their edges."""

import pytest

from otel_cache.advice import fixes as advice
from otel_cache.catalog import cache_rules
from otel_cache.records.miss import Miss
from tests.cache.kit import (
    ANTHROPIC,
    BREAKPOINT,
    CHAT,
    MARKER,
    OPENROUTER,
    OWN_SERVER,
    RULES,
    SONNET,
    bedrock,
    block,
    fault,
    gemini,
    marked,
    marking_last,
    prose,
    say,
    tool,
    turns,
    user,
)

AZURE = "https://demo.services.ai.azure.com/anthropic/v1/messages"
GATEWAY = "https://gateway.example/v1/chat/completions"
QUESTION = [user("Where is my parcel?")]


@pytest.mark.parametrize(
    ("table", "model", "minimum"),
    [
        *(
            ("ANTHROPIC", f"claude-{name}", 512)
            for name in ("opus-5", "sonnet-5-5", "haiku-5-5", "fable-5-2")
        ),
        *(
            ("ANTHROPIC", f"claude-{name}", 1024)
            for name in ("opus-4-8", "opus-4-1", "sonnet-5", "3-7-sonnet")
        ),
        *(
            ("ANTHROPIC", f"claude-{name}", 2048)
            for name in ("opus-4-7", "3-5-haiku-latest", "mythos-preview")
        ),
        *(("ANTHROPIC", f"claude-{name}", 4096) for name in ("opus-4-6", "opus-4-5-20251101", "haiku-4-5")),
        ("BEDROCK", "us.anthropic.claude-opus-4-7", 4096),
        ("BEDROCK", "us.amazon.nova-pro-v1:0", 1000),
        ("OPENROUTER", "anthropic/claude-opus-4.7", 2048),
        ("OPENROUTER", "qwen/qwen3-max", 1024),
        *(("OPENAI", name, 1024) for name in ("gpt-4o", "o3", "gpt-5.5", "gpt-6.1")),
        ("GEMINI", "gemini-2.5-pro", 2048),
        ("GEMINI", "gemini-3.1-pro", 4096),
        ("GEMINI", "gemini-4-neon", 4096),
        ("VERTEX", "gemini-3.1-pro", 6144),
        ("VERTEX", "gemini-3.5-flash", 4096),
        *(("QWEN", "qwen-plus", 1024), ("GLM", "glm-5", 512), ("STEPFUN", "step-3", 256)),
        *(("MISTRAL", "mistral-large", 64), ("GROQ", "openai/gpt-oss-20b", 128)),
    ],
)
def test_minimums(table, model, minimum):
    assert cache_rules.rules_for(getattr(cache_rules, table), model, is_known_host=True).minimum == minimum


@pytest.mark.parametrize(("total", "reason"), [(1023, "below_minimum"), (1024, "first_seen")])
def test_a_prompt_under_the_minimum(total, reason, traffic):
    assert traffic.chat(QUESTION, total=total).reason == reason


def hour(text):
    return marked(text, ttl="1h")


@pytest.mark.parametrize("is_late", [False, True])
@pytest.mark.parametrize(
    ("url", "model", "system", "members", "lifetime"),
    [
        (CHAT, "gpt-4o", str, {}, 300),
        (CHAT, "gpt-5-mini", str, {}, 300),
        (CHAT, "gpt-5.1-codex-mini", str, {}, 1800),
        (CHAT, "gpt-5.4", str, {"prompt_cache_retention": "24h"}, 1800),
        (CHAT, "gpt-5.4", str, {"prompt_cache_retention": "in_memory"}, 300),
        (CHAT, "gpt-5.6", str, {}, 1800),
        (CHAT, "gpt-5.6", str, {"prompt_cache_options": {"ttl": "12h"}}, 43_200),
        (OPENROUTER, "anthropic/claude-sonnet-4.6", marked, {}, 300),
        (OPENROUTER, "anthropic/claude-sonnet-4.6", hour, {}, 3600),
        (OPENROUTER, "openai/gpt-5.6", hour, {}, 1800),
        (OPENROUTER, "google/gemini-3.8-flash", hour, {}, 300),
        (GATEWAY, SONNET, marked, {}, 300),
        ("https://api.moonshot.ai/v1/chat/completions", "kimi-k3", str, {}, 300),
        (
            "https://api.moonshot.ai/v1/chat/completions",
            "kimi-k3",
            str,
            {"prompt_cache_options": {"ttl": "1h"}},
            3600,
        ),
        ("https://dashscope.aliyuncs.com/compatible-mode/v1/chat/completions", "qwen-plus", marked, {}, 300),
        ("https://api.groq.com/openai/v1/chat/completions", "openai/gpt-oss-20b", str, {}, 7200),
    ],
)
def test_lifetimes(url, model, system, members, lifetime, is_late, traffic):
    idle = lifetime + is_late
    for _ in range(2):
        miss = traffic.chat(QUESTION, system(RULES), model, members, url, write="rest", after=idle)
    assert (miss.reason, miss.idle_seconds) == (("expired", idle) if is_late else ("unexplained", None))


def test_a_read_does_not_renew_a_marked_gemini_prompt_on_openrouter(traffic):
    for read in (0, 3000, 0):
        miss = traffic.chat(
            QUESTION,
            marked(RULES),
            "google/gemini-3.8-flash",
            url=OPENROUTER,
            read=read,
            write=3000 - read,
            after=200,
        )
    assert (miss.reason, miss.idle_seconds) == ("expired", 400)


@pytest.mark.parametrize("is_beyond", [False, True])
@pytest.mark.parametrize(
    ("url", "model", "slack"),
    [
        (CHAT, "gpt-5.4", 1024),
        ("https://generativelanguage.googleapis.com/v1beta/openai/chat/completions", "gemini-2.5-pro", 2048),
        (OWN_SERVER, "llama", 500),  # a tenth
    ],
)
def test_a_hit_may_stop_short_by_the_providers_rounding(url, model, slack, is_beyond, traffic):
    traffic.chat(turns(1), model=model, url=url, total=5000)
    miss = traffic.chat(turns(2), model=model, url=url, total=6000, read=5001 - slack - is_beyond)
    assert fault(miss) == ("unexplained" if is_beyond else None)


@pytest.mark.parametrize(("read", "reason"), [(1989, None), (1988, "unexplained")])
def test_novas_counts_vary_from_call_to_call(read, reason, traffic):
    body = {"system": [{"text": RULES}], "messages": [user([{"text": "Hello"}])]}
    for tokens in (0, read):
        miss = traffic.send(bedrock("us.amazon.nova-pro-v1:0"), body, tokens, 0, 2500)
    assert fault(miss) == reason


@pytest.mark.parametrize(("read", "lost"), [(8000, None), (5900, 4096)])
def test_gpt_5_5_stores_every_2048_tokens(read, lost, traffic):
    traffic.chat(turns(1), model="gpt-5.5", total=10_000)
    miss = traffic.chat(turns(2), model="gpt-5.5", total=11_000, read=read)
    assert (miss and miss.lost_tokens) == lost


@pytest.mark.parametrize(("added", "lost"), [(2049, 7950), (2050, 10_000)])
def test_gemini_4_holds_back_the_end_after_a_short_turn(added, lost, traffic):
    for count, total in ((1, 10_000), (2, 10_000 + added)):
        contents = [{"role": turn["role"], "parts": [{"text": turn["content"]}]} for turn in turns(count)]
        miss = traffic.send(gemini("gemini-4-neon"), {"contents": contents}, total=total)
    assert miss.lost_tokens == lost


def test_nova_loses_no_more_than_it_can_cache(traffic):
    body = {"system": [{"text": RULES}], "messages": [user([{"text": "Hello"}])]}
    misses = [
        traffic.send(bedrock("us.amazon.nova-pro-v1:0"), body, read, 0, 30_000) for read in (0, 20_000, 0)
    ]
    assert [miss and miss.lost_tokens for miss in misses] == [None, None, 20_000]


@pytest.mark.parametrize(("blocks", "reason"), [(18, "unexplained"), (19, "marker_misplaced")])
def test_claude_looks_back_20_positions(blocks, reason, traffic):
    traffic.claude(marking_last(turns(2)))
    last = user([*(block(f"Part {n}") for n in range(blocks - 1)), *marked("The end")])
    assert traffic.claude([*turns(2), say("assistant", "Go on."), last], read=3000).reason == reason


@pytest.mark.parametrize(
    ("url", "reason"),
    [
        (ANTHROPIC, "unexplained"),
        ("https://bedrock-mantle.us-east-1.api.aws/anthropic/v1/messages", "marker_misplaced"),
    ],
)
def test_a_run_of_tool_blocks_is_one_position_except_on_bedrock(url, reason, traffic):
    calls = [{"type": "tool_use", "id": f"call_{n}", "name": "read", "input": {}} for n in range(12)]
    results = [{"type": "tool_result", "tool_use_id": f"call_{n}", "content": "ok"} for n in range(12)]
    traffic.claude(turns(2), members=MARKER, url=url)
    messages = [*turns(2), say("assistant", calls), user(results)]
    assert traffic.claude(messages, read=3000, members=MARKER, url=url).reason == reason


@pytest.mark.parametrize(("added", "reason"), [(20, "unexplained"), (21, "marker_misplaced")])
def test_gpt_5_6_looks_back_over_20_earlier_inputs(added, reason, traffic):
    for count in (1, 1 + added):
        miss = traffic.chat(turns(count, answer=20), model="gpt-5.6", write="rest")
    assert miss.reason == reason


def test_explicit_mode_looks_only_at_the_requests_own_breakpoints(traffic):
    for count in (1, 2):
        messages = [*turns(count)[:-1], user([block(turns(count)[-1]["content"], **BREAKPOINT)])]
        miss = traffic.chat(
            messages, model="gpt-5.6", members={"prompt_cache_options": {"mode": "explicit"}}, write="rest"
        )
    assert miss.reason == "marker_misplaced"


@pytest.mark.parametrize(
    ("members", "location", "read"),
    [
        ({"speed": "fast"}, "speed", 0),
        ({"output_config": {"format": {"type": "json_schema"}}}, "output_config.format", 0),
        ({"output_config": {"effort": "low"}}, "output_config.effort", 3000),
        ({"tool_choice": {"type": "auto", "disable_parallel_tool_use": True}}, "tool_choice", 3000),
        ({"thinking": {"type": "adaptive"}}, "thinking", 3000),
    ],
)
def test_each_member_of_claudes_cache_key(members, location, read, traffic):
    traffic.claude(marking_last(turns(3)))
    miss = traffic.claude(marking_last(turns(4)), read=read, members=members)
    assert (miss.reason, miss.location) == ("params_changed", location)
    assert miss.lost_tokens == pytest.approx(5225 - read, abs=10)
    assert location in traffic.instability


@pytest.mark.parametrize(
    "members",
    [
        {"speed": "standard"},
        {"output_config": {"effort": "high"}},
        {"thinking": {"type": "disabled"}},
        {"top_k": 3},
    ],
)
def test_a_default_is_the_same_as_nothing(members, traffic):
    traffic.claude(marking_last(turns(3)))
    traffic.claude(marking_last(turns(4)), members=members)
    assert traffic.instability is None


def test_thinking_can_lose_the_system_prompt_too(traffic):
    traffic.claude(turns(1, "a"), write=3000)
    miss = traffic.claude(turns(1, "b"), write=3000, members={"thinking": {"type": "adaptive"}})
    assert (miss.reason, miss.location) == ("params_changed", "thinking")


@pytest.mark.parametrize(("betas", "reason"), [("two, one", "unexplained"), ("one", "params_changed")])
def test_beta_headers_count_but_not_their_order(betas, reason, traffic):
    traffic.claude(marking_last(turns(2)), headers={"anthropic-beta": "one,two"})
    assert traffic.claude(marking_last(turns(3)), headers={"anthropic-beta": betas}).reason == reason


def test_a_first_image_on_converse(traffic):
    point, system = {"cachePoint": {"type": "default"}}, [{"text": RULES}]
    report, image = (
        {"text": prose("report", 20_000)},
        {"image": {"format": "png", "source": {"bytes": b"\x89PNG"}}},
    )
    url = bedrock("us.anthropic.claude-sonnet-4-6")
    traffic.send(url, {"system": [*system, point], "messages": [user([report, point])]}, write="rest")
    messages = [user([report]), say("assistant", [{"text": "Read."}]), user([image, point])]
    miss = traffic.send(url, {"system": [*system, point], "messages": messages}, 3000, "rest", total=9500)
    assert (miss.reason, miss.location) == ("messages_changed", "messages[2]")
    assert miss.lost_tokens == pytest.approx(5000, abs=10)


def test_edits_that_the_server_reports_are_named_once(traffic):
    reply = {"context_management": {"applied_edits": [{"cleared_input_tokens": 2000}]}}
    traffic.claude(marking_last(turns(5)), total=8000)
    miss = traffic.claude(marking_last(turns(6)), read=3000, total=7000, reply=reply)
    assert (miss.reason, miss.lost_tokens) == ("messages_changed", 3000)
    assert "clear_at_least" in advice.usual_fix(miss)
    assert traffic.claude(marking_last(turns(7)), read=7000, total=8000, reply=reply) is None
    assert "changed in 1 of 3 calls" in traffic.instability


@pytest.mark.parametrize(
    ("model", "reason", "lost"),
    [("claude-sonnet-4-5", "messages_changed", 4000), (SONNET, "unexplained", 6000)],
)
def test_older_claude_drops_its_thinking_at_a_new_question(model, reason, lost, traffic):
    thinking = {"type": "thinking", "thinking": prose("thought", 8000), "signature": "x"}
    call = {"type": "tool_use", "id": "call_1", "name": "read", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "call_1", "content": prose("file", 16_000)}
    loop, members = (
        [user("Look."), say("assistant", [thinking, call]), user([result])],
        {"model": model, **MARKER},
    )
    traffic.claude(loop, members=members)
    miss = traffic.claude([*loop, say("assistant", "Done."), user("Next.")], read=3000, members=members)
    assert (miss.reason, miss.lost_tokens) == (reason, pytest.approx(lost, rel=0.02))


@pytest.mark.parametrize(
    ("url", "body", "options", "spelling"),
    [
        (GATEWAY, {"model": "smart"}, {"reply": {"model": SONNET}}, "cache_control"),
        (GATEWAY, {"model": "smart"}, {"model_behind": "gpt-5.6"}, "prompt_cache_breakpoint"),
        (AZURE, {"model": "production"}, {}, "cache_control"),
        (bedrock("arn:aws:bedrock:us-east-1:1:application-inference-profile/x"), {}, {}, "cachePoint"),
    ],
)
def test_a_model_behind_another_name_gets_its_own_advice(url, body, options, spelling, traffic):
    for question in ("Why?", "When?"):
        miss = traffic.send(
            url, body | {"messages": [user([block(RULES), block(question)])]}, write=0, **options
        )
    assert miss.reason == "not_marked"
    assert [
        key
        for key in ("cache_control", "cachePoint", "prompt_cache_breakpoint")
        if key in advice.usual_fix(miss)
    ] == [spelling]


def test_a_gateway_that_adds_the_markers_itself_is_not_accused(traffic):
    traffic.chat(turns(1), model=SONNET, url=GATEWAY, write="rest")
    assert traffic.chat(turns(2), model=SONNET, url=GATEWAY, read=3075, write="rest") is None


@pytest.mark.parametrize(("total", "reason"), [(2040, None), (2060, "unsupported")])
def test_markers_that_store_nothing_are_ignored_unless_the_prompt_is_short(total, reason, traffic):
    for _ in range(2):
        miss = traffic.chat([user(marked("Hi"))], model=SONNET, url=GATEWAY, write=0, total=total)
    assert fault(miss) == reason


@pytest.mark.parametrize(
    ("url", "model"),
    [(bedrock("us.meta.llama3-3-70b-instruct-v1:0"), None), (CHAT, "gpt-3.5-turbo"), (CHAT, "gpt-4")],
)
def test_models_without_a_cache(url, model, traffic):
    for count in (1, 2):
        miss = traffic.send(url, {"model": model, "messages": turns(count, question=8000)})
    assert (miss.reason, miss.lost_tokens) == ("unsupported", 2000)


def test_deepseek_stores_a_shared_opening_only_at_the_second_request(traffic):
    url = "https://api.deepseek.com/chat/completions"
    misses = [traffic.chat(turns(1, seed), model="deepseek-chat", url=url) for seed in "abc"]
    assert list(map(fault, misses)) == [None, None, "unexplained"]


def test_a_move_to_another_region_or_api_is_a_change_of_account(traffic):
    tools = {"tools": [tool("read")]}
    traffic.claude(marking_last(turns(2)), members=tools)
    for count, region in ((3, "us-east-1"), (4, "eu-west-1")):
        messages = [say(turn["role"], [{"text": turn["content"]}]) for turn in turns(count)]
        messages[-1]["content"].append({"cachePoint": {"type": "default"}})
        body = {
            "system": [{"text": RULES}],
            "messages": messages,
            "toolConfig": {"tools": [{"toolSpec": tool("read")}]},
        }
        url = bedrock(f"{region[:2]}.anthropic.{SONNET}-v1:0", region=region)
        assert traffic.send(url, body, write="rest").reason == "account_changed"


def test_keys_that_proved_to_share_a_cache_are_no_cause(traffic):
    traffic.chat(turns(2), key="one")
    traffic.chat(turns(3), key="two", read=4100)
    traffic.chat(turns(4), key="one", read=5200)
    assert traffic.chat(turns(5), key="two").reason == "unexplained"


@pytest.mark.parametrize(
    ("dialect", "reason", "words", "foreign"),
    [
        ("claude", "expired", '"ttl": "1h" in cache_control', "prompt_cache"),
        ("claude", "unexplained", "gateway", "prompt_cache"),
        ("claude_converse", "expired", "cachePoint", "cache_control"),
        ("gpt_retention", "expired", "prompt_cache_retention", "ttl"),
        ("keyed", "expired", "no longer lifetime", "prompt_cache"),
        ("xai", "unexplained", "x-grok-conv-id", "prompt_cache"),
    ],
)
def test_advice_is_in_the_providers_words(dialect, reason, words, foreign):
    fix = advice.usual_fix(Miss(reason, dialect=dialect))
    assert words in fix
    assert foreign not in fix


@pytest.mark.parametrize(("model", "is_asked_for"), [("smart", True), ("gemini-2.5-pro", False)])
def test_an_unexplained_miss_of_an_alias_asks_which_model_it_is(model, is_asked_for, traffic):
    url = "https://gateway.example/v1/chat/completions"
    for count in (1, 2, 3):
        miss = traffic.chat(turns(count), model=model, url=url)
    assert miss.reason == "unexplained" and ("OTEL_CACHE_MODELS" in advice.usual_fix(miss)) == is_asked_for
