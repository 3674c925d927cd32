"""How the table of frameworks is put into words. tests/routes checks it against the frameworks."""

import re

import pytest

from otel_cache.advice.frameworks import FRAMEWORKS, Switches, switch_for
from otel_cache.runtime.frameworks import NAMES


def test_every_framework_that_is_recognised_has_a_record():
    assert set(FRAMEWORKS) == set(NAMES.values())


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_the_words_are_one_or_two_whole_sentences(name):
    found = {
        switch_for(name, topic, marker=marker, ttl=ttl)
        for topic in ("lifetime", *Switches._fields[1:])
        for marker in (None, *FRAMEWORKS[name].mark)
        for ttl in (None, "5m", "1h")
    }
    assert len(found) > 1
    for words in found - {None}:
        assert re.fullmatch(r"In [^`<>$]+\.", words) and words.count(". ") <= 1, words


@pytest.mark.parametrize("topic", ["mark", "lifetime"])
@pytest.mark.parametrize(
    ("name", "spelling"),
    [
        ("langchain", 'AnthropicPromptCachingMiddleware(ttl="1h")'),
        ("adk", "ContextCacheConfig(ttl_seconds=3600)"),
        ("agno", "extended_cache_time=True"),
    ],
)
def test_a_lifetime_is_in_the_frameworks_spelling(name, spelling, topic):
    assert spelling in switch_for(name, topic, marker="cache_control", ttl="1h")


@pytest.mark.parametrize(
    ("name", "topic", "marker", "ttl"),
    [
        (None, "system_changed", None, None),
        ("from-a-later-release", "system_changed", None, None),
        ("langchain", "mark", None, None),
        ("langchain", "lifetime", "prompt_cache_breakpoint", "24h"),
        ("autogen", "mark", "cache_control", None),
        ("aider", "mark", "cache_control", "1h"),
        ("aider", "lifetime", "cache_control", "5m"),
    ],
)
def test_nothing_is_said_where_there_is_no_such_switch(name, topic, marker, ttl):
    assert switch_for(name, topic, marker=marker, ttl=ttl) is None
