"""Through a real LiteLLM proxy: `bash .ci/environments.sh proxy`."""

import itertools
import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from testbed.answers import CLAUDE, GPT
from testbed.groups import package
from testbed.programs import HANG
from tests.gateways.proxy import Proxy
from tests.lifecycle.otlp import calls_by_instance

package("litellm_proxy_extras", "proxy")

MESSAGES, CHAT, PASSED = "/v1/messages", "/v1/chat/completions", "/anthropic/v1/messages"
WAYS = [
    (path, model, stream)
    for path, models in (
        (MESSAGES, (CLAUDE, GPT, "flaky", "down")),
        (CHAT, (CLAUDE, GPT, "flaky", "down")),
        ("/v1/responses", (CLAUDE, GPT)),
        (PASSED, (CLAUDE,)),
    )
    for model in models
    for stream in (False, True)
]
CONVERSATION, AGENT = "gen_ai.conversation.id", "otel_cache.agent"
CLAUDE_CODE = {"user-agent": "claude-cli/2.1.90 (external, cli)"}
USER_ID = json.dumps({"device_id": "SECRET", "account_uuid": "SECRET", "session_id": "abc-1"})
# What a client sends: its team, its headers and the rest of its body. Then the attributes that it gets.
CLIENTS = {
    "header": ("a", CLAUDE_CODE | {"x-claude-code-session-id": "abc-1"}, {}, {CONVERSATION: "abc-1"}),
    "json": (
        "a",
        CLAUDE_CODE,
        {"metadata": {"user_id": USER_ID}},
        {CONVERSATION: "abc-1", AGENT: "claude-code"},
    ),
    "older": (
        "a",
        {},
        {"metadata": {"user_id": "user_SECRET_account__session_abc-1"}},
        {CONVERSATION: "abc-1"},
    ),
    "body": ("a", {}, {"litellm_session_id": "abc-1"}, {CONVERSATION: "abc-1"}),
    "codex": (
        "a",
        {"user-agent": "codex_exec/1", "session-id": "abc-1"},
        {},
        {CONVERSATION: "abc-1", AGENT: "codex"},
    ),
    "silent": ("a", {}, {"metadata": {"user_id": "SECRET"}}, {CONVERSATION: None, AGENT: None}),
    "trace": ("a", {"x-litellm-trace-id": "trace-of-one-call"}, {}, {CONVERSATION: None}),
    "named": ("described", {"x-otel-cache-agent": "review"}, {}, {AGENT: "review"}),
    "described": ("described", CLAUDE_CODE, {}, {AGENT: "triage"}),
    "nobody": ("nobody", {}, {}, {"team": None, "key": None}),
    "unnamed": ("unnamed", {}, {}, {"team": "id-7", "key": None}),
    "login": ("login", {}, {}, {"team": "login", "key": None}),
}
_PASSING = re.compile(r'"(id|item_id|created|\w+_at)": ?("[^"]*"|[\d.]+)|127.0.0.1:\d+|00-\w{32}-\w{16}')
CASES = list(itertools.product(CLIENTS, (MESSAGES, CHAT, PASSED)))


def send(client, number, team, way, headers=(), members=()):
    path, model, stream = way
    prompt = [{"role": "user", "content": "SECRET " * 20}]
    body = {"messages": prompt, "max_tokens": number}
    if path == "/v1/responses":
        body = {"input": prompt, "max_output_tokens": number}
    response = client.post(
        path,
        json={"model": model, "stream": stream, **body, **dict(members)},
        headers={"authorization": f"Bearer sk-SECRET-{team}", **dict(headers)},
    )
    assert response.is_success, (way, response.text)
    return response


def by_number(proxy):
    billed = [span for span in proxy.spans() if "error.type" not in span]
    assert sorted(span["gen_ai.response.id"] for span in billed) == sorted(proxy.provider.billed)
    return {int(span["gen_ai.response.id"].removeprefix("id-")): span for span in billed}


def connect(proxy):
    return httpx.Client(base_url=proxy.url, timeout=HANG)


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    """Two workers. A single callback in the configuration replaces LiteLLM's list of them."""
    proxy = Proxy(tmp_path_factory.mktemp("proxy"))
    with (
        proxy.running(
            "--num_workers=2",
            settings={"callbacks": "proxy_plugins.handler"},
            general={"missing_session_id": "generate"},
            OTEL_CACHE_HASH_KEY="a key that is long enough",
            OTEL_CACHE_STREAM_USAGE="127.0.0.1",  # as at a provider's own host
        ),
        connect(proxy) as client,
    ):

        def send_as_own_team(number):
            send(
                client, number, f"t{number}", WAYS[number % len(WAYS)], {"x-litellm-session-id": f"s{number}"}
            )

        proxy.provider.meeting = threading.Barrier(len(WAYS))
        with ThreadPoolExecutor(len(WAYS)) as pool:
            list(pool.map(send_as_own_team, range(100, 100 + 2 * len(WAYS))))
        proxy.provider.meeting = threading.Barrier(1)
        for number, (name, path) in enumerate(CASES, 1000):
            team, headers, members, _ = CLIENTS[name]
            # Nothing of a request may stay for the next one on its connection.
            send(client, number + 1000, "earlier", (path, CLAUDE, False), CLIENTS["codex"][1])
            send(client, number, team, (path, CLAUDE, False), headers, members)
    return proxy


def test_concurrent_teams_keep_their_own_labels_on_every_route(busy):
    spans = by_number(busy)
    for number in range(100, 100 + 2 * len(WAYS)):
        found = [spans[number].get(name) for name in ("team", "key", CONVERSATION, "otel_cache.read.tokens")]
        assert found == [f"t{number}", f"t{number}-key", f"s{number}", 1024], WAYS[number % len(WAYS)]


def test_failed_attempts_have_the_labels_of_their_team(busy):
    failed = {(span["team"], span[CONVERSATION]) for span in busy.spans() if "error.type" in span}
    numbers = [n for n in range(100, 100 + 2 * len(WAYS)) if WAYS[n % len(WAYS)][1] in ("flaky", "down")]
    assert failed == {(f"t{number}", f"s{number}") for number in numbers}


@pytest.mark.parametrize(("name", "path"), CASES)
def test_what_a_client_says_of_itself(busy, name, path):
    span, expected = by_number(busy)[1000 + CASES.index((name, path))], CLIENTS[name][-1]
    assert {key: span.get(key) for key in expected} == expected


def test_no_call_has_a_line_or_the_words_of_litellm(busy):
    assert not [
        key for span in busy.spans() for key in span if key.startswith(("code.", "otel_cache.framework"))
    ]


def test_metrics_count_each_call_once_and_have_only_the_team(busy):
    assert sum(calls_by_instance(busy.collector).values()) == len(busy.spans())
    metrics = b"".join(sent.content for sent in busy.collector.requests if sent.url == "/v1/metrics")
    assert b"t100" in metrics
    assert b"t100-key" not in metrics
    assert b"abc-1" not in metrics


def test_no_key_user_or_prompt_is_exported(busy):
    assert not [sent.url for sent in busy.collector.requests if b"SECRET" in sent.content]
    assert not re.search("[0-9a-f]{64}", str([span.get("key") for span in busy.spans()]))
    assert "otel_cache:" not in busy.log


def exchanges(proxy):
    """What the clients and the provider see, but for ids, times and ports."""

    def plain(text):
        return _PASSING.sub("", text)

    with connect(proxy) as client:
        answers = [send(client, number, "a", way, CLAUDE_CODE) for number, way in enumerate(WAYS, 100)]
    posts = [sent for sent in proxy.provider.requests if sent.method == "POST"]
    return [
        *((sorted(answer.headers), plain(answer.text)) for answer in answers),
        *((sent.url, sent.body, plain(str(sent.headers))) for sent in posts),
    ]


def test_beside_litellms_own_tracing_nothing_changes_and_each_call_counts_once(tmp_path_factory):
    options = {"settings": {"callbacks": ["otel"]}, "OTEL_EXPORTER": "otlp_http"}
    with Proxy(tmp_path_factory.mktemp("plain")).running(hook="", **options) as plain:
        expected = exchanges(plain)
    with Proxy(tmp_path_factory.mktemp("hooked")).running(**options) as hooked:
        assert exchanges(hooked) == expected
    assert hooked.status == plain.status
    assert {span["team"] for span in by_number(hooked).values()} == {"a"}
    assert len(hooked.provider.billed) == len(WAYS)
    assert sum(calls_by_instance(hooked.collector).values()) == len(hooked.spans())
    assert hooked.spans("litellm")
    assert "otel_cache:" not in hooked.log
