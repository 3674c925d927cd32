"""The written exchanges of every provider and gateway, through the real SDKs."""

import importlib
import json
import time
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

import otel_cache
from testbed import answers, clients
from testbed.server import Answer, Server
from testbed.telemetry import INPUT, OUTCOME, OUTPUT, READ, WRITE
from testbed.ways import CHAT, MESSAGE, is_at_least

CASES = [
    json.loads(line) for line in (Path(__file__).parents[1] / "data/providers.jsonl").read_text().splitlines()
]
NAMES = {
    "provider": "gen_ai.provider.name",
    "input_tokens": INPUT,
    "output_tokens": OUTPUT,
    "cache_read": READ,
    "cache_write": WRITE,
}


def replay(case, otel):
    server = Server(
        Answer([case["body"].encode()], {"content-type": case["content_type"], **case["headers"]}).split(97)
    )
    url, request = urlsplit(case["url"]), case["request"]
    origin = f"{url.scheme}://{url.netloc}"
    if case["sdk"] == "boto3":
        return clients.bedrock(server).converse(
            messages=request["messages"], modelId=unquote(url.path.split("/")[2])
        )
    if case["sdk"] == "google-genai":
        otel.instrument(providers={"127.0.0.1": case["expected"]["provider"]})
        with clients.gemini(server) as client:
            ask = {"model": url.path.rpartition("/")[2].partition(":")[0], "contents": "Hello"}
            return (
                list(client.models.generate_content_stream(**ask))
                if case["stream"]
                else client.models.generate_content(**ask)
            )
    client = getattr(clients, case["sdk"])(server, base_url=origin)
    raw = clients.httpx_of(importlib.import_module(case["sdk"])).Response
    return client.post(url.path, body=request, cast_to=raw, stream=case["stream"]).read()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_span_has_the_expected_counts(case, otel):
    replay(case, otel)
    assert {key: otel.span.get(NAMES[key]) for key in case["expected"]} == case["expected"]


@pytest.mark.parametrize(
    "case", [c for c in CASES if not c["stream"] and not c["headers"]], ids=lambda case: case["id"]
)
def test_read_usage_needs_only_the_body(case):
    usage = otel_cache.read_usage(json.loads(case["body"]))
    expected = {key: value for key, value in case["expected"].items() if key != "provider"}
    assert {key: getattr(usage, key) for key in expected} == expected


@pytest.mark.parametrize(
    "header",
    [
        {"X-OpenRouter-Cache-Status": "HIT"},
        {"x-portkey-cache-status": "SEMANTIC HIT"},
        {"cf-aig-cache-status": "HIT"},
        {"Helicone-Cache": "HIT"},
        {"x-litellm-cache-key": "0f3a"},
    ],
    ids=lambda header: next(iter(header)),
)
def test_a_replayed_answer_is_free_and_no_miss(header, otel):
    clients.openai(Server(answers.as_json(answers.chat(), **header))).chat.completions.create(**CHAT)
    assert otel.span[OUTCOME] == "replay"
    assert [otel.span[key] for key in (INPUT, OUTPUT, "otel_cache.cost", "otel_cache.savings")] == [
        0,
        0,
        0,
        0,
    ]
    assert "otel_cache.miss.reason" not in otel.span
    assert not otel.points("otel_cache.input_tokens")


def test_a_gateway_miss_is_counted(otel):
    answer = answers.as_json(answers.chat(), **{"cf-aig-cache-status": "MISS"})
    clients.openai(Server(answer)).chat.completions.create(**CHAT)
    assert otel.span[OUTCOME] == "hit"


@pytest.mark.parametrize(
    ("base_url", "provider"),
    [
        ("https://eu.api.openai.com/v1", "openai"),
        ("https://demo.azure-api.net/v1", "azure.ai.openai"),
        ("https://bedrock-mantle.us-east-1.api.aws/openai/v1", "aws.bedrock"),
        ("https://aiplatform.eu.rep.googleapis.com/v1", "gcp.vertex_ai"),
        ("https://api.eu.mistral.ai/v1", "mistral"),
        ("https://api.kimi.com/coding", "moonshot_ai"),
        ("https://ark.ap-southeast.bytepluses.com/api/v3", "volcengine"),
        ("https://api.deepseek.com.example.net/v1", "openai"),
        ("http://gateway.internal:4000/v1", "deepseek"),
        ("http://gateway.internal:5000/v1", "openai"),
        ("http://a.gpu.internal/v1", "vllm"),
    ],
)
def test_provider_follows_the_host(base_url, provider, otel):
    otel.instrument(providers={"gateway.internal:4000": "deepseek", "*.gpu.internal": "vllm"})
    clients.openai(Server(answers.as_json(answers.chat())), base_url=base_url).chat.completions.create(**CHAT)
    assert otel.span["gen_ai.provider.name"] == provider


def test_gemini_cache_creation_is_a_write(otel):
    cache = {
        "name": "cachedContents/1",
        "model": "models/gemini-2.5-flash",
        "usageMetadata": {"totalTokenCount": 4000},
    }
    with clients.gemini(Server(answers.as_json(cache))) as client:
        client.caches.create(model=answers.GEMINI, config={"contents": "Hello"})
        client.caches.get(name="cachedContents/1")
    assert otel.spans[0].name == "create_cache gemini-2.5-flash"
    assert (otel.span[INPUT], otel.span[WRITE], otel.span[OUTCOME]) == (4000, 4000, "write")
    assert otel.span["otel_cache.savings"] == -otel.span["otel_cache.cost"] < 0


def test_doubao_context_creation_is_a_write(otel):
    created = {"id": "ctx-1", "model": "ep-1", "usage": answers.chat_usage(total=900, read=0, output=0)}
    client = clients.openai(
        Server(answers.as_json(created)), base_url="https://ark.cn-beijing.volces.com/api/v3"
    )
    client.post("/context/create", body={**CHAT, "model": "ep-1"}, cast_to=object)
    assert (otel.spans[0].name, otel.span[WRITE]) == ("create_cache ep-1", 900)


def test_other_endpoints_are_left_alone(otel):
    server = Server(
        answers.as_json({"data": [{"embedding": [0.0]}], "usage": {"prompt_tokens": 3}, "input_tokens": 3})
    )
    clients.openai(server).embeddings.create(model="e", input="Hello")
    clients.openai(server).beta.threads.messages.create("thread_1", role="user", content="Hello")
    clients.anthropic(server).post("/v1/messages/count_tokens", body=MESSAGE, cast_to=object)
    clients.bedrock(server).invoke_model(modelId="amazon.titan-embed-text-v2:0", body="{}")["body"].read()
    assert len(server.requests) == 4
    assert not otel.spans


needs_responses = pytest.mark.skipif(not is_at_least("openai", "1.80"), reason="needs background responses")


@needs_responses
def test_a_background_response_is_counted_at_its_first_finished_retrieval(otel):
    queued = answers.as_json(answers.response(background=True, status="queued", usage=None))
    client = clients.openai(Server(queued, queued, answers.as_json(answers.response(background=True))))
    with otel_cache.labels(feature="research"):
        client.responses.create(model=answers.GPT, input="Hello", background=True)
    for _ in range(3):
        client.responses.retrieve("resp_1")
    client.responses.cancel("resp_1")
    assert otel.values(INPUT) == [None, 2000]
    assert otel.values("feature") == ["research"] * 2
    assert [span.name for span in otel.spans] == [f"chat {answers.GPT}"] * 2


@needs_responses
def test_a_streamed_background_response_is_not_counted_again(otel):
    stream = answers.as_sse(answers.response_events(background=True))
    client = clients.openai(Server(stream, stream, answers.as_json(answers.response(background=True))))
    list(client.responses.create(model=answers.GPT, input="Hello", background=True, stream=True))
    list(client.responses.retrieve("resp_1", stream=True))
    client.responses.retrieve("resp_1")
    assert otel.values(INPUT) == [2000]


@needs_responses
def test_retrieving_an_ordinary_response_bills_nothing(otel):
    clients.openai(Server(answers.as_json(answers.response(background=False)))).responses.retrieve("resp_1")
    assert not otel.spans


@pytest.mark.skipif(not is_at_least("google-genai", "2.34"), reason="needs Interactions")
def test_a_background_interaction_is_counted_once(otel):
    running = answers.as_json(answers.interaction(status="in_progress"))
    with clients.gemini(Server(running, running, answers.as_json(answers.interaction()))) as client:
        client.interactions.create(model=answers.GEMINI, input="Hello", background=True)
        for _ in range(3):
            client.interactions.get("int_1")
    assert otel.values(INPUT) == [None, 2000]


@needs_responses
def test_a_failed_background_response_is_one_error(otel):
    failed = answers.response(
        background=True, status="failed", created_at=time.time(), usage=None, error={"code": "server_error"}
    )
    client = clients.openai(Server(answers.as_json(failed)))
    for _ in range(2):
        client.responses.retrieve("resp_1")
    assert otel.values("error.type") == ["server_error"]


def test_a_gemini_stream_keeps_what_only_a_middle_chunk_says(otel):
    def chunk(output, finish=None, **more):
        usage = {"promptTokenCount": 2000, "candidatesTokenCount": output, **more}
        return answers.gemini(finish=finish, usageMetadata=usage)

    hits = [chunk(output, cachedContentTokenCount=1000 + output) for output in (3, 4)]
    with clients.gemini(
        Server(answers.as_sse([chunk(1), chunk(2), *hits, chunk(5, "STOP"), chunk(6), chunk(17)]))
    ) as client:
        list(client.models.generate_content_stream(model=answers.GEMINI, contents="Hello"))
    assert (otel.span[READ], otel.span[OUTPUT]) == (1004, 17)
