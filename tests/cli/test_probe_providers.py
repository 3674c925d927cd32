"""Each provider's probe, against an endpoint that caches only when asked in that provider's way."""

import _thread
import json

import pytest

from otel_cache.cli.arguments import parse
from otel_cache.cli.probe import presets, target
from testbed.answers import as_json
from testbed.formats import is_stream
from tests.cli.endpoint import system_blocks

KEY = "k3y-0123456789abcdefghij"


def has_cache_control(sent):
    return system_blocks(sent)[-1].get("cache_control") == {"type": "ephemeral"}


def routing_key(sent):
    return sent.body.get("prompt_cache_key")


def breakpoint_and_key(sent):
    is_marked = system_blocks(sent)[-1].get("prompt_cache_breakpoint") == {"mode": "explicit"}
    return is_marked and routing_key(sent)


def rejects(*members):
    return lambda sent: sent.body.keys() & members and as_json({"error": {"message": "Unknown member."}}, 400)


MARKED = {"shard": has_cache_control, "reports_writes": True}
CACHE_POINT = {"shard": lambda sent: system_blocks(sent)[-1] == {"cachePoint": {"type": "default"}}}
GPT = {"shard": breakpoint_and_key, "refuse": rejects("max_tokens")}
AUTOMATIC = {"shard": lambda sent: not has_cache_control(sent), "refuse": rejects("prompt_cache_key")}
EXPLICIT_ONLY = {"shard": lambda sent: None}
TOP_LEVEL = {"chat_cache": lambda bill: {"cached_tokens": bill.read}}
MISTRAL = {
    "shard": routing_key,
    "streams_usage_unasked": True,
    "refuse": rejects("stream_options"),
    "distort": lambda sent, bill: bill._replace(read=bill.read or None),
}
DEEPSEEK = {"misses": 2, "chat_cache": lambda bill: {"prompt_cache_hit_tokens": bill.read}}
CLAUDE = "--model claude-haiku-4-5"
BIG_CLAUDE = {**MARKED, "minimum": 4096}

CASES = [
    ("openai", "OPENAI_API_KEY", "/v1/chat/completions", GPT),
    ("openai --api responses", "OPENAI_API_KEY", "/v1/responses", GPT),
    ("openai --model gpt-5", "OPENAI_API_KEY", "/v1/chat/", {"shard": routing_key, "minimum": 2048}),
    ("azure --model mine", "AZURE_OPENAI_API_KEY", "/openai/v1/chat/", {"shard": routing_key}),
    (f"azure --api messages {CLAUDE}", "AZURE_OPENAI_API_KEY", "/anthropic/v1/messages", BIG_CLAUDE),
    ("anthropic", "ANTHROPIC_API_KEY", "/v1/messages", MARKED),
    (f"anthropic {CLAUDE}", "ANTHROPIC_API_KEY", "/v1/messages", BIG_CLAUDE),
    ("gemini", "GEMINI_API_KEY", "/v1beta/", EXPLICIT_ONLY),
    ("gemini --cache automatic", "GOOGLE_API_KEY", "/v1beta/models/", {"minimum": 4096}),
    ("gemini --api chat", "GEMINI_API_KEY", "/v1beta/openai/chat/", {"minimum": 4096}),
    ("vertex", "GOOGLE_API_KEY", "/v1beta1/publishers/google/models/", {"minimum": 4096}),
    ("bedrock", "AWS_BEARER_TOKEN_BEDROCK", "/model/global.anthropic.", CACHE_POINT),
    ("xai", "XAI_API_KEY", "/v1/chat/", {"shard": lambda sent: sent.headers.get("x-grok-conv-id")}),
    ("x_ai --api responses", "XAI_API_KEY", "/v1/responses", {"shard": routing_key}),
    ("mistral", "MISTRAL_API_KEY", "/v1/chat/", MISTRAL),
    ("deepseek", "DEEPSEEK_API_KEY", "/chat/completions", AUTOMATIC | DEEPSEEK),
    ("kimi", "MOONSHOT_API_KEY", "/v1/chat/", {"shard": routing_key, **TOP_LEVEL}),
    ("qwen", "DASHSCOPE_API_KEY", "/compatible-mode/v1/chat/", MARKED),
    ("qwen --cache automatic", "DASHSCOPE_API_KEY", "/compatible-mode/v1/chat/", AUTOMATIC),
    ("glm", "ZAI_API_KEY", "/api/paas/v4/chat/", AUTOMATIC),
    ("doubao", "ARK_API_KEY", "/api/v3/responses", EXPLICIT_ONLY),
    ("minimax", "MINIMAX_API_KEY", "/v1/chat/", AUTOMATIC),
    ("minimax --api messages", "MINIMAX_API_KEY", "/anthropic/v1/messages", MARKED),
    ("stepfun", "STEP_API_KEY", "/v1/chat/", AUTOMATIC | TOP_LEVEL),
    ("qianfan", "QIANFAN_API_KEY", "/v2/chat/", AUTOMATIC),
    ("groq", "GROQ_API_KEY", "/openai/v1/chat/", AUTOMATIC),
    ("openrouter", "OPENROUTER_API_KEY", "/api/v1/chat/", MARKED),
    ("openrouter --model qwen/qwen-plus", "OPENROUTER_API_KEY", "/api/v1/chat/", MARKED),
    ("vertex --model gemini-3.8-flash", "GOOGLE_API_KEY", "/v1beta1/publishers/", {"minimum": 6144}),
    (f"opencode --api messages {CLAUDE}", "OPENCODE_API_KEY", "/zen/v1/messages", BIG_CLAUDE),
    (f"portkey {CLAUDE}", "PORTKEY_API_KEY", "/v1/chat/", BIG_CLAUDE),
    ("helicone --model gpt-6-luna", "HELICONE_API_KEY", "/v1/chat/", GPT),
    ("vercel --model mistral/mistral-small", "AI_GATEWAY_API_KEY", "/v1/chat/", {"shard": routing_key}),
    ("cloudflare --model llama", "CLOUDFLARE_API_TOKEN", "/v1/chat/", AUTOMATIC),
]


@pytest.mark.parametrize(("options", "variable", "path", "habits"), CASES, ids=[case[0] for case in CASES])
def test_provider_is_asked_in_its_own_way(options, variable, path, habits, serve, probe, monkeypatch):
    monkeypatch.setenv(variable, KEY)
    endpoint = serve(**habits)
    probed = probe(f"--provider {options} --base-url {endpoint.url}")

    assert (probed.status, probed.result["verdict"]) == (0, "caches"), probed.everything
    assert not probed.result["rounds"][0]["cache_read"]
    asked = [sent for sent in endpoint.requests if sent.method == "POST"]
    assert len(asked) == len(probed.result["rounds"]) == (4 if options == "deepseek" else 3)
    assert len({json.dumps(sent.body | {"stream": 0}) for sent in asked}) == len(asked)
    assert all(sent.path.startswith(path) and KEY in str(sent.headers) for sent in endpoint.requests)
    assert endpoint.stored == {}
    assert KEY not in probed.everything


def test_every_provider_has_a_case():
    assert {presets.named(case[0].split()[0]) for case in CASES} == set(presets.PRESETS)


@pytest.mark.parametrize("preset", [row for row in presets.PRESETS if row.origin], ids=lambda row: row.name)
def test_default_host_is_the_providers_own(preset, monkeypatch):
    monkeypatch.setenv(preset.key_variables[0], KEY)
    (resolved,) = target.resolve(parse(["probe", "--provider", preset.name, "--model", "m"]))
    assert resolved.url.scheme == "https"
    assert presets.at_host(resolved.url.hostname) is preset


def test_bedrock_signs_with_aws_credentials(serve, probe, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy-id")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy-secret")
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    endpoint = serve(**CACHE_POINT)
    assert probe(f"--provider bedrock --base-url {endpoint.url}").status == 0
    assert "/eu-west-1/bedrock/aws4_request" in endpoint.requests[0].headers["authorization"]


def test_unmarked_request_is_not_cached(serve, probe):
    endpoint = serve(**MARKED)
    probed = probe(f"--base-url {endpoint.url} --api messages --model m --cache automatic")
    assert probed.result["verdict"] == "never_reads"


@pytest.mark.parametrize("api", ["gemini", "responses"])
def test_explicit_cache_is_removed_after_a_failure(api, serve, probe):
    endpoint = serve(refuse=lambda sent: is_stream(sent) and as_json({"error": {"message": "Broken."}}, 500))
    probed = probe(f"--base-url {endpoint.url} --api {api} --model m --cache explicit")
    assert "HTTP 500" in probed.complaint
    assert endpoint.requests[-1].method == "DELETE" and endpoint.stored == {}


def test_explicit_cache_is_removed_after_ctrl_c(serve, probe):
    endpoint = serve(refuse=lambda sent: ":generateContent" in sent.path and _thread.interrupt_main())
    probed = probe(f"--base-url {endpoint.url} --api gemini --model m --cache explicit")
    assert probed.status == 130
    assert endpoint.requests[-1].method == "DELETE" and endpoint.stored == {}


def test_explicit_cache_that_cannot_be_removed_expires(serve, probe):
    endpoint = serve(refuse=lambda sent: sent.method == "DELETE" and as_json({}, 403))
    probed = probe(f"--base-url {endpoint.url} --api gemini --model m --cache explicit")
    assert probed.status == 0 and "expires in 10 minutes" in probed.out
    assert endpoint.requests[0].body["ttl"] == "600s"


def test_server_that_rejects_stream_options_is_asked_without(serve, probe):
    endpoint = serve(refuse=rejects("stream_options"), streams_usage_unasked=True)
    assert probe(f"--base-url {endpoint.url} --model m").status == 0


@pytest.mark.parametrize(
    ("api", "path"),
    [("chat", "/x/v1/chat/completions"), ("messages", "/x/v1"), ("gemini", "/x/v1beta/"), ("chat", "/x")],
)
def test_url_may_include_what_the_sdk_adds(api, path, serve, probe):
    endpoint = serve()
    assert probe(f"--base-url {endpoint.url}{path} --api {api} --model m").status == 0
    sent = endpoint.requests[0].path
    assert sent.startswith("/x/") and sent.count("/v1") <= 1 and sent.count("/chat") <= 1
