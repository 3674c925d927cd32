import copy
import math

import pytest
from google.genai import types
from hypothesis import given
from hypothesis import strategies as st

from otel_cache import Usage, read_usage
from otel_cache.records.usage import outcome_of
from testbed import answers

BODIES = [
    answers.chat(),
    answers.response(),
    answers.message(),
    answers.gemini(),
    answers.interaction(),
    answers.converse(),
]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 2**54) | st.floats() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["type", "usage", "cached_tokens", "ttl", "modality"]), inner, max_size=2
        )
    ),
    max_leaves=5,
)
OPTIONAL_KEYS = [
    *(
        "iterations",
        "cache_creation",
        "server_tool_use",
        "cost",
        "is_byok",
        "completion_tokens_details",
        "cacheDetails",
    ),
    *(
        "promptTokensDetails",
        "thoughtsTokenCount",
        "error",
        "response",
        "timings",
        "x_groq",
        "diagnostics",
        "delta",
    ),
]


def objects_in(value):
    if isinstance(value, dict):
        yield value
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from objects_in(item)


def counts_of(usage):
    return usage.input_tokens, usage.cache_read, usage.output_tokens


@pytest.mark.parametrize("body", BODIES)
@given(data=st.data())
def test_any_damage_gives_sound_counts_or_none(body, data):
    body = copy.deepcopy(body)
    for _ in range(3):
        target = data.draw(st.sampled_from(list(objects_in(body))))
        target[data.draw(st.sampled_from([*target, *OPTIONAL_KEYS]))] = data.draw(JSON)
    usage = read_usage(body)
    for count in (*counts_of(usage), usage.cache_write, usage.uncached, *usage.input_by_modality.values()):
        assert count is None or (type(count) is int and 0 <= count <= 2**53)
    assert usage.charge is None or 0 <= usage.charge < math.inf


@given(*[st.integers(0, 10**7)] * 4)
def test_every_format_gives_the_same_counts(uncached, read, write, output):
    total = uncached + read + write
    details = {"cached_tokens": read, "cache_write_tokens": write}
    for raw in (
        {"prompt_tokens": total, "completion_tokens": output, "prompt_tokens_details": details},
        {"input_tokens": total, "output_tokens": output, "input_tokens_details": details},
        answers.message_usage(uncached, read, write, output),
        {
            "inputTokens": uncached,
            "outputTokens": output,
            "cacheReadInputTokens": read,
            "cacheWriteInputTokens": write,
        },
    ):
        usage = read_usage({"usage": raw})
        assert (*counts_of(usage), usage.cache_write, usage.uncached) == (
            total,
            read,
            output,
            write,
            uncached,
        )


@pytest.mark.parametrize("body", BODIES)
def test_each_format_is_recognised(body):
    assert counts_of(read_usage(body)) == (2000, 1024, 50)


def test_the_gemini_sdks_own_dump():
    dump = types.GenerateContentResponse.model_validate(answers.gemini()).model_dump()
    assert counts_of(read_usage(dump)) == (2000, 1024, 50)


@pytest.mark.parametrize("body", [{}, None, [], "text", {"usage": None}, {"error": {"code": 1}}])
def test_no_usage_is_unknown_not_zero(body):
    assert read_usage(body) == Usage()


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        (answers.chat_usage(35, 0, 12) | {"total_tokens": 109}, (35, 0, 74)),
        (
            answers.chat_usage(11, 9, 15)
            | {"total_tokens": 401, "prompt_tokens_details": {"audio_tokens": 375}},
            (386, None, 15),
        ),
        (answers.chat_usage(17, 0, 128, completion_tokens_details={"reasoning_tokens": 130}), (17, 0, 128)),
        (answers.chat_usage(90, 0, 1, num_cached_tokens=80), (90, 80, 1)),
    ],
    ids=[
        "thoughts only in the total",
        "audio only in the total",
        "reasoning above completion",
        "zero-filled synonym",
    ],
)
def test_chat_dialects(usage, expected):
    assert (
        counts_of(read_usage({"model": "gemini-2.5-pro" if expected[2] == 74 else "m", "usage": usage}))
        == expected
    )


@pytest.mark.parametrize(("kind", "total"), [("compaction", 2500), ("advisor_message", 2000)])
def test_iterations_outside_the_top_level(kind, total):
    turns = [answers.message_usage(500, 0, type=kind), answers.message_usage(type="message")]
    assert read_usage(answers.message(usage=answers.message_usage(iterations=turns))).input_tokens == total


def test_a_server_side_fallback_counts_the_model_that_declined():
    turns = [answers.message_usage(500, 0, type="message"), answers.message_usage(type="fallback_message")]
    assert read_usage(answers.message(usage=answers.message_usage(iterations=turns))).input_tokens == 2500


@pytest.mark.parametrize(
    ("total", "read", "write", "outcome"),
    [
        (1000, 64, 900, "hit"),
        (20, 10, None, "hit"),
        (1000, 63, None, "miss"),
        (1000, 4, 900, "write"),
        (0, 0, None, "miss"),
        (1000, None, None, "unreported"),
        (None, None, None, "no_usage"),
    ],
)
def test_outcome(total, read, write, outcome):
    assert outcome_of(Usage(total, None, read, write)) == outcome
