import genai_prices
import pytest
from opentelemetry.sdk.trace.sampling import TraceIdRatioBased

import otel_cache
from testbed import answers, clients
from testbed.answers import BEDROCK_CLAUDE, CLAUDE, GPT, as_json
from testbed.server import Server
from testbed.telemetry import Telemetry
from testbed.ways import CHAT, CONTENT, CONVERSE, MESSAGE

COST, UNCACHED, SAVINGS, SOURCE = (
    f"otel_cache.{name}" for name in ("cost", "uncached_cost", "savings", "cost.source")
)
COUNTS = {"input_tokens": 2000, "output_tokens": 50}


def list_price(model, provider, context=None, **counts):
    usage = genai_prices.Usage(**COUNTS | {"cache_read_tokens": 1024} | counts)
    return pytest.approx(
        float(genai_prices.calc_price(usage, model, provider_id=provider, price_context=context).total_price)
    )


def chat(host="api.openai.com", asked=GPT, headers=None, **members):
    server = Server(as_json(answers.chat(**members), **headers or {}))
    clients.openai(server, base_url=f"https://{host}/v1").chat.completions.create(**CHAT | {"model": asked})


def message(usage, **options):
    clients.anthropic(Server(as_json(answers.message(usage=usage))), **options).messages.create(**MESSAGE)


def test_a_hit_saves(otel):
    chat()
    assert otel.span[COST] == list_price(GPT, "openai")
    assert otel.span[UNCACHED] == list_price(GPT, "openai", cache_read_tokens=0)
    assert otel.span[SAVINGS] == otel.span[UNCACHED] - otel.span[COST] > 0
    assert otel.span[SOURCE] == "table"


def test_write_fees_by_lifetime_are_negative_savings(otel):
    for hour in (0, 1000):
        split = {"ephemeral_5m_input_tokens": 1000 - hour, "ephemeral_1h_input_tokens": hour}
        message(answers.message_usage(1000, 0, 1000, cache_creation=split))
    assert otel.values(SAVINGS) == pytest.approx([-0.00075, -0.003])
    assert otel.values("otel_cache.write.1h.tokens") == [0, 1000]


def test_service_tiers(otel):
    chat(model="gpt-5", service_tier="flex")
    clients.anthropic(
        Server(as_json(answers.message(model="claude-opus-5", usage=answers.message_usage(speed="fast"))))
    ).messages.create(**MESSAGE)
    flex, fast = otel.values(COST)
    assert flex == list_price("gpt-5", "openai", {"service_tier": "flex"})
    assert flex != list_price("gpt-5", "openai")
    assert fast == list_price("claude-opus-5", "anthropic", {"speed": "fast"})


def test_audio_tokens(otel):
    audio = {
        "promptTokensDetails": [{"modality": "AUDIO", "tokenCount": 1500}],
        "cacheTokensDetails": [{"modality": "AUDIO", "tokenCount": 1000}],
    }
    with clients.gemini(
        Server(as_json(answers.gemini(usageMetadata=answers.gemini()["usageMetadata"] | audio)))
    ) as client:
        client.models.generate_content(**CONTENT)
    assert otel.span[COST] == list_price(
        answers.GEMINI, "google", input_audio_tokens=1500, cache_audio_read_tokens=1000
    )
    by_modality = {
        p.attributes["gen_ai.token.modality"]: p.value
        for p in otel.points("gen_ai.client.inference.usage.input_tokens")
    }
    assert by_modality == {"audio": 1500, "unknown": 500}


@pytest.mark.parametrize("model", [BEDROCK_CLAUDE, BEDROCK_CLAUDE.replace("us.", "global.")])
@pytest.mark.parametrize("prefix", ["", "arn:aws:bedrock:us-east-1:123456789012:inference-profile/"])
def test_bedrock_model_ids(model, prefix, otel):
    clients.bedrock(Server(as_json(answers.converse()))).converse(**CONVERSE | {"modelId": prefix + model})
    assert otel.span[COST] == list_price(model, "aws")


def test_claude_on_vertex(otel):
    message(answers.message_usage(), kind="AnthropicVertex")
    assert otel.span["gen_ai.provider.name"] == "gcp.vertex_ai"
    assert otel.span[COST] / 1.1 == list_price(CLAUDE, "google")  # the client's region is not the global one


def test_an_azure_deployment_is_priced_by_the_model_that_answered(otel):
    chat("demo.openai.azure.com", asked="gpt-4", model=GPT)
    chat("demo.openai.azure.com", asked="gpt-4", model="something-new")
    assert otel.values(COST) == [list_price(GPT, "azure"), None]


def test_an_advisor_is_priced_as_its_own_model(otel):
    turns = [
        answers.message_usage(type="message"),
        answers.message_usage(type="advisor_message", model="claude-opus-4-8"),
    ]
    message(answers.message_usage(iterations=turns))
    assert otel.span[COST] - list_price(CLAUDE, "anthropic").expected == list_price(
        "claude-opus-4-8", "anthropic"
    )


@pytest.mark.parametrize(
    ("host", "model", "usage", "headers"),
    [
        ("openrouter.ai", "openai/gpt-4o-mini", {"cost": 0.5}, {}),
        (
            "openrouter.ai",
            "openai/gpt-4o-mini",
            {"cost": 0.1, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.4}},
            {},
        ),
        ("llm.example.com", GPT, {}, {"x-litellm-response-cost": "5e-1"}),
        ("api.x.ai", "grok-4", {"cost_in_usd_ticks": 5 * 10**9}, {}),
    ],
)
def test_a_reported_charge_is_the_cost_and_savings_still_mean_caching(host, model, usage, headers, otel):
    chat(host, model=model)
    chat(host, model=model, usage=answers.chat_usage(**usage), headers=headers)
    assert (otel.values(COST)[1], otel.values(SOURCE)) == (0.5, ["table", "provider"])
    assert otel.values(SAVINGS)[1] == pytest.approx(otel.values(SAVINGS)[0])


def test_a_charge_for_an_unknown_model_has_no_savings(otel):
    chat("openrouter.ai", asked="new", model="new", usage=answers.chat_usage(cost=0.5))
    assert (otel.span[COST], otel.span.get(SAVINGS), otel.span.get(UNCACHED)) == (0.5, None, None)
    assert otel.total(COST) == otel.total(UNCACHED) == 0.5


@pytest.mark.parametrize(
    ("host", "model", "settings", "source"),
    [
        ("api.openai.com", "gpt-of-the-future", {}, "unpriced"),
        ("proxy.example.com", GPT, {}, "table"),
        ("proxy.example.com", "gpt-oss-120b", {}, "unpriced"),
        ("proxy.example.com", "deepseek-chat", {}, "unpriced"),
        ("proxy.example.com", "deepseek-chat", {"providers": {"proxy.example.com": "deepseek"}}, "table"),
        ("proxy.example.com", GPT, {"providers": {"proxy.example.com": "vllm"}}, "unpriced"),
        ("proxy.example.com", "qwen3", {"prices": {"qwen3": {"input": 1, "output": 2}}}, "override"),
        ("api.cerebras.ai", "gpt-oss-120b", {}, "table"),
    ],
)
def test_which_calls_are_priced(host, model, settings, source, otel):
    otel.instrument(**settings)
    chat(host, asked=model, model=model)
    assert (otel.span[SOURCE], COST in otel.span) == (source, source != "unpriced")
    assert otel.total("otel_cache.calls", {SOURCE: source}) == 1
    assert bool(otel.points(COST)) == (source != "unpriced")


def test_an_override_beats_the_table_also_for_a_dated_answer(otel):
    otel.instrument(prices={GPT: {"input": 10, "output": 20, "cache_read": 1}})
    chat(asked="alias", model=f"{GPT}-2024-07-18")
    assert otel.span[COST] == pytest.approx((976 * 10 + 1024 + 50 * 20) / 1e6)


@pytest.mark.parametrize("ratio", [1, 0.01])
def test_the_counters_equal_the_sum_over_all_calls_at_any_sampling(ratio):
    everything, sampled = Telemetry(), Telemetry(sampler=TraceIdRatioBased(ratio))
    for otel in (everything, sampled):
        otel.instrument()
        for number in range(60):
            with otel_cache.labels(tenant=f"t{number % 2}"):
                chat(usage=answers.chat_usage(read=number * 30))
    assert (len(sampled.spans) == 60) == (ratio == 1)
    for name in (COST, UNCACHED):
        spans = [span.attributes[name] for span in everything.spans if span.attributes["tenant"] == "t1"]
        assert sampled.total(name, {"tenant": "t1"}) == pytest.approx(sum(spans))


def test_a_resellers_zero_is_no_charge(otel):
    chat("demo.services.ai.azure.com", model="grok-4", usage=answers.chat_usage(cost_in_usd_ticks=0))
    assert (otel.span[SOURCE], otel.span[COST]) == ("table", list_price("grok-4", "azure"))


@pytest.mark.parametrize("kind", ["compaction", "message"])
def test_each_iteration_has_its_own_context_tier(kind, otel):
    turns = [answers.message_usage(150_000, 0, type=kind), answers.message_usage(150_000, 0, type="message")]
    top = (
        answers.message_usage(150_000, 0)
        if kind == "compaction"
        else answers.message_usage(300_000, 0, output=100)
    )
    answer = answers.message(model="claude-sonnet-4-5", usage=top | {"iterations": turns})
    clients.anthropic(Server(as_json(answer))).messages.create(**MESSAGE)
    assert otel.span[COST] / 2 == list_price(
        "claude-sonnet-4-5", "anthropic", input_tokens=150_000, cache_read_tokens=0
    )


def test_an_override_does_not_price_another_model_that_answered(otel):
    otel.instrument(prices={"gpt-4o": {"input": 2, "output": 8}, "my-deployment": {"input": 2, "output": 8}})
    chat("demo.openai.azure.com", asked="gpt-4o", model=GPT)
    chat("demo.openai.azure.com", asked="my-deployment", model=GPT)
    assert otel.values(SOURCE) == ["table", "override"]


@pytest.mark.parametrize(("name", "model"), [("litellm", GPT), ("portkey", f"openai/{GPT}"), ("azure", GPT)])
def test_naming_a_gateway_keeps_its_prices(name, model, otel):
    otel.instrument(providers={"llm.example.com": name})
    chat(
        "llm.example.com",
        model=model,
        usage=answers.chat_usage(cost=0) if name == "litellm" else answers.chat_usage(),
    )
    assert (otel.span["gen_ai.provider.name"], otel.span[COST]) == (name, list_price(GPT, "openai"))
