"""Tiers, regions, long writes, tools and discounts."""

import copy
from decimal import Decimal

import pytest
from genai_prices import data_snapshot, types

from otel_cache.billing.pricer import Pricer
from testbed import answers, clients
from testbed.answers import CLAUDE, GPT, as_json, as_sse
from testbed.server import Server
from tests.billing.calls import (
    GEMINI_HOST,
    VERTEX_HOST,
    bill,
    chat,
    converse,
    gemini,
    google_at,
    listed,
    message,
    only_record,
    response,
)

PRO, NOVA, AZURE = "gemini-3.1-pro-preview", "us.amazon.nova-pro-v1:0", "demo.openai.azure.com"
UNREAD = {"cache_read_tokens": 0}


@pytest.fixture
def reprice():
    """Installs a snapshot in which one model is changed."""

    def install(provider_id, name, **members):
        providers = [copy.copy(provider) for provider in data_snapshot.get_snapshot().providers]
        provider = next(provider for provider in providers if provider.id == provider_id)
        model = copy.copy(provider.find_model(name))
        vars(model).update(members)
        provider.models = [model, *provider.models]
        data_snapshot.set_custom_snapshot(data_snapshot.DataSnapshot(providers, from_auto_update=True))

    yield install
    data_snapshot.set_custom_snapshot(None)


def test_the_applications_snapshot_applies_from_its_next_call(otel, reprice):
    before = chat(GPT).cost
    reprice("openai", GPT, prices=types.ModelPrice(input_mtok=Decimal(100), output_mtok=Decimal(100)))
    assert chat(GPT).cost == pytest.approx(0.205)
    data_snapshot.set_custom_snapshot(None)
    assert chat(GPT).cost == before


def test_the_library_wins_once_it_has_a_figure(reprice):
    prices = types.ModelPrice(input_mtok=Decimal(1), output_mtok=Decimal(0), cache_write_12h_mtok=Decimal(7))
    flex = types.PriceVariant({"service_tier": "flex"}, types.ModelPrice(input_mtok=Decimal("0.9")))
    reprice("openai", GPT, prices=prices, price_variants=[flex])
    assert bill(chat(GPT, service_tier="flex")) == (pytest.approx(0.0018), ())
    assert bill(response(GPT, usage=written(ttl_12h_tokens=2000))) == (pytest.approx(0.014), ())


@pytest.mark.parametrize(("tier", "times"), [("flex", 0.5), ("priority", 1.8), ("standard", 1)])
def test_geminis_tiers(tier, times):
    whole = (listed(PRO, "google", times=times, **UNREAD), ())
    assert bill(gemini(PRO, read=0, serviceTier=tier)) == whole
    traffic = f"ON_DEMAND_{tier.upper()}".removesuffix("_STANDARD")
    assert bill(gemini(PRO, VERTEX_HOST, read=0, trafficType=traffic)) == whole


def test_reads_that_a_tier_may_not_discount_make_a_lower_bound():
    assert bill(gemini(PRO, serviceTier="flex")) == (listed(PRO, "google", times=0.5), ("cache_read",))


@pytest.mark.parametrize(
    ("members", "times", "missing"),
    [
        ({"serviceTier": {"type": "flex"}}, 0.5, ()),
        ({"serviceTier": {"type": "priority"}}, 1.75, ()),
        ({"serviceTier": {"type": "default"}, "performanceConfig": {"latency": "standard"}}, 1, ()),
        ({"serviceTier": {"type": "reserved"}}, 1, ("service_tier",)),
        ({"performanceConfig": {"latency": "optimized"}}, 1, ("service_tier",)),
    ],
)
def test_bedrocks_tiers(members, times, missing):
    assert bill(converse(NOVA, read=0, **members)) == (listed(NOVA, "aws", times=times, **UNREAD), missing)


def test_a_tier_without_a_documented_price_is_named():
    lacking = ("service_tier",)
    priority = listed("gpt-5", "openai", {"service_tier": "priority"})
    assert bill(chat("gpt-5", AZURE, service_tier="priority")) == (priority, lacking)
    assert bill(chat("gpt-5", service_tier="scale")) == (listed("gpt-5", "openai"), lacking)
    assert bill(chat(GPT, service_tier="flex")) == (listed(GPT, "openai", times=0.5), lacking)
    assert bill(message(CLAUDE, service_tier="priority")) == (listed(CLAUDE, "anthropic"), lacking)
    assert gemini(PRO, VERTEX_HOST, trafficType="PROVISIONED_THROUGHPUT").cost_missing == lacking


def test_the_response_decides_the_tier_and_its_silence_is_named():
    asked = {"service_tier": "priority"}
    served, silent = chat("gpt-5", request=asked, service_tier="default"), chat("gpt-5", request=asked)
    assert bill(served) == (listed("gpt-5", "openai"), ())
    assert bill(silent) == (listed("gpt-5", "openai"), ("service_tier",))
    assert (served.request_service_tier, served.response_service_tier) == ("priority", "default")


def test_only_openais_tiers_are_recorded_and_never_a_requests_auto():
    assert chat(GPT, request={"service_tier": "auto"}).request_service_tier is None
    assert message(CLAUDE, service_tier="standard").response_service_tier is None


def test_the_conversation_comes_from_the_request_or_the_response():
    assert response(GPT, request={"conversation": "conv_1"}).conversation_id == "conv_1"
    assert response(GPT, request={"conversation": {"id": "conv_2"}}).conversation_id == "conv_2"
    assert response(GPT, conversation={"id": "conv_3"}).conversation_id == "conv_3"


def test_us_only_inference_raises_the_tokens_and_not_the_searches():
    record = message(CLAUDE, inference_geo="us", server_tool_use={"web_search_requests": 2})
    assert bill(record) == (listed(CLAUDE, "anthropic", times=1.1, plus=0.02), ())


@pytest.mark.parametrize(
    ("host", "model", "provider", "times", "missing"),
    [
        ("eu.api.openai.com", "gpt-5.4", "openai", 1.1, ()),
        ("eu.api.openai.com", "gpt-5", "openai", 1, ()),
        ("jp.api.openai.com", "gpt-5.4", "openai", 1, ("region",)),
        ("api.eu.mistral.ai", "mistral-large-2512", "mistral", 1.1, ()),
        ("aiplatform.eu.rep.googleapis.com", "gemini-4-neon", "google", 1.1, ()),
        ("aiplatform.eu.rep.googleapis.com", PRO, "google", 1, ()),
        ("us-east5-aiplatform.googleapis.com", CLAUDE, "google", 1.1, ()),
        ("us-east5-aiplatform.googleapis.com", "claude-opus-4-1", "google", 1, ()),
        (VERTEX_HOST, CLAUDE, "google", 1, ()),
        ("bedrock-runtime.eu-west-1.amazonaws.com", "eu.amazon.nova-pro-v1:0", "aws", 1, ("region",)),
        ("bedrock-runtime.eu-west-1.amazonaws.com", f"eu.anthropic.{CLAUDE}", "aws", 1, ()),
        ("bedrock-runtime.us-gov-west-1.amazonaws.com", f"us.anthropic.{CLAUDE}", "aws", 1, ("region",)),
        ("demo.openai.azure.us", "gpt-5", "azure", 1, ("region",)),
    ],
)
def test_regional_hosts(host, model, provider, times, missing):
    assert bill(chat(model, host)) == (listed(model, provider, times=times), missing)


@pytest.mark.parametrize(
    ("host", "model", "tier", "longest"),
    [
        ("api.openai.com", "gpt-5.5", "priority", 272_000),
        ("api.openai.com", "gpt-5.5-pro", "flex", 272_000),
        ("bedrock-mantle.us-east-1.api.aws", "openai.gpt-5.4", None, 272_000),
        ("bedrock-mantle.us-east-1.api.aws", "anthropic.claude-sonnet-4-5", None, 200_000),
        ("open.bigmodel.cn", "glm-4.7", None, 31_999),
    ],
)
def test_a_long_prompt_whose_price_is_not_listed_is_named(host, model, tier, longest):
    for tokens, missing in ((longest, ()), (longest + 1, ("long_context",))):
        assert (
            chat(model, host, usage=answers.chat_usage(tokens, 0), service_tier=tier).cost_missing == missing
        )


@pytest.mark.parametrize("model", ["gpt-5.5", CLAUDE])
def test_a_long_prompt_whose_price_is_listed_is_whole(model):
    assert chat(model, "llm.example.com", usage=answers.chat_usage(300_000)).cost_missing == ()


@pytest.mark.parametrize(
    ("model", "marker", "writes", "missing"),
    [
        (CLAUDE, {"cache_control": {"type": "ephemeral"}}, {}, ("cache_write",)),
        (CLAUDE, {"cache_control": {"type": "ephemeral"}}, {"cache_creation_input_tokens": 0}, ()),
        (CLAUDE, {}, {}, ()),
        ("gpt-5.6-sol", {}, {}, ("cache_write",)),
        ("gpt-5", {}, {}, ()),
    ],
)
def test_a_gateway_that_drops_the_count_of_paid_writes(model, marker, writes, missing):
    request = {"messages": [{"content": [{"type": "text", "text": "Hi", **marker}]}]}
    record = chat(model, "llm.example.com", request=request, usage=answers.chat_usage(**writes))
    assert record.cost_missing == missing


def test_deepseek_has_no_peak_hours_at_weekends(wait):
    model, costs = "deepseek-v4-pro", []
    for _ in range(7):  # from Monday, at a peak hour
        costs.append(chat(model, "api.deepseek.com").cost)
        wait(86400)
    peak, off_peak = (listed(model, "deepseek", on=f"2027-01-04T{hour}:00Z") for hour in ("09", "12"))
    assert costs == [peak] * 5 + [off_peak] * 2


def test_mistrals_reads_cost_a_tenth_where_the_table_has_no_price():
    cost = listed("mistral-large", "mistral", plus=1024 * 0.2e-6, input_tokens=976, **UNREAD)
    assert bill(chat("mistral-large", "api.mistral.ai")) == (cost, ("cache_read",))


def test_vertex_keeps_the_price_of_a_model_that_the_gemini_api_reroutes():
    model = "gemini-2.5-pro"
    assert gemini(model, VERTEX_HOST).cost == listed(model, "google", on="2026-11-01")
    assert gemini(model).cost == listed(model, "google")


def written(**split):
    details = {"cached_tokens": 0, "cache_write_tokens": 2000, "cache_write_tokens_details": split}
    return {"input_tokens": 2000, "output_tokens": 0, "input_tokens_details": details}


def input_price(model, provider, times):
    return listed(model, provider, times=times, output_tokens=0, **UNREAD)


@pytest.mark.parametrize(
    ("model", "split", "asked", "times", "missing"),
    [
        ("gpt-5.6-sol", {"ttl_30m_tokens": 1000, "ttl_12h_tokens": 1000}, None, 1.875, ()),
        ("gpt-5.6-sol", {}, "12h", 2.5, ()),
        ("gpt-6.2-sol", {"ttl_12h_tokens": 2000}, None, 2, ("cache_write_12h",)),
        ("gpt-6.2-sol", {"ttl_30m_tokens": 2000, "ttl_12h_tokens": 0}, "12h", 1.25, ()),
    ],
)
def test_twelve_hour_writes(model, split, asked, times, missing):
    record = response(model, request={"prompt_cache_options": {"ttl": asked}}, usage=written(**split))
    assert bill(record) == (input_price(model, "openai", times), missing)


@pytest.mark.parametrize(
    ("lifetimes", "times", "missing"),
    [(["1h"], 2, ()), (["5m"], 1.25, ()), (["1h", "5m"], 1.25, ("cache_write_1h",))],
)
def test_markers_give_the_lifetime_that_a_gateway_leaves_out(lifetimes, times, missing):
    parts = [{"type": "text", "text": "Hi", "cache_control": {"ttl": ttl}} for ttl in lifetimes]
    usage = answers.chat_usage(read=0, output=0, cache_creation_input_tokens=2000)
    record = chat(CLAUDE, "llm.example.com", request={"messages": [{"content": parts}]}, usage=usage)
    assert bill(record) == (input_price(CLAUDE, "anthropic", times), missing)


def searched(action, status="completed"):
    return {"type": "web_search_call", "status": status, "action": {"type": action}}


@pytest.mark.parametrize(
    ("members", "fee", "missing"),
    [
        ({"output": [searched("search"), searched("open_page"), searched("search", "failed")]}, 0.01, ()),
        ({"output": [searched("search")], "tool_usage": {"web_search": {"num_requests": 3}}}, 0.03, ()),
        ({"output": [{"type": "file_search_call"}] * 2}, 0.005, ()),
        ({"output": [{"type": "code_interpreter_call"}] * 2}, 0, ("code_interpreter",)),
        ({"output": [{"type": "image_generation_call"}]}, 0, ("image_generation",)),
        (
            {"output": [{"type": "shell_call", "environment": {"container_id": "c"}}]},
            0,
            ("code_interpreter",),
        ),
        ({"output": [{"type": "shell_call"}, {"type": "mcp_call"}]}, 0, ()),
    ],
)
def test_openais_tools(members, fee, missing):
    assert bill(response("gpt-5", **members)) == (listed("gpt-5", "openai", plus=fee), missing)


def test_us_only_inference_that_a_gateway_does_not_confirm():
    record = chat(CLAUDE, "gateway.example", request={"extra_body": {"inference_geo": "us"}})
    assert bill(record) == (listed(CLAUDE, "anthropic"), ("region",))


def test_tools_that_a_chat_server_ran_are_named():
    ran = {"index": 0, "finish_reason": "stop", "message": {"executed_tools": [{"type": "browser_search"}]}}
    assert chat("openai/gpt-oss-120b", "api.groq.com", choices=[ran]).cost_missing == ("connectors",)
    assert chat("glm-4.6", "api.z.ai", web_search=[{"title": "A page"}]).cost_missing == ("web_search",)


def test_tools_without_a_rate_are_named():
    assert chat("gpt-4o-search-preview").cost_missing == ("web_search",)
    assert response("gpt-4.1", output=[searched("search")]).cost_missing == ("web_search",)
    assert response("gpt-5", AZURE, output=[searched("search")]).cost_missing == ("web_search",)
    assert message(CLAUDE, members={"container": {"id": "c"}}).cost_missing == ("code_interpreter",)
    maps = {"groundingMetadata": {"groundingChunks": [{"maps": {}}]}}
    assert gemini(PRO, candidate=maps).cost_missing == ("maps_grounding",)


@pytest.mark.parametrize(("model", "fee"), [(PRO, 0.028), ("gemini-2.5-flash-lite", 0.035)])
def test_grounding_is_billed_by_the_query_or_by_the_prompt(model, fee):
    grounded = {"groundingMetadata": {"webSearchQueries": ["tides", "moon", "moon", ""]}}
    assert bill(gemini(model, candidate=grounded)) == (listed(model, "google", plus=fee), ())


def test_grounding_in_the_middle_of_a_stream_counts_once():
    text = gemini_answer_without_end()
    grounded = gemini_answer_without_end(groundingMetadata={"webSearchQueries": ["tides"]})
    client = google_at(GEMINI_HOST, as_sse([*[text] * 9, grounded, grounded, text]))
    record = only_record(lambda: list(client.models.generate_content_stream(model=PRO, contents="Hi")))
    assert record.usage.web_searches == 1


def test_a_hit_that_one_chunk_reports_is_found():
    text, hit = gemini_answer_without_end(), gemini_answer_without_end()
    hit["usageMetadata"]["cachedContentTokenCount"] = 1024
    client = google_at(GEMINI_HOST, as_sse([*[text] * 9, hit, text, text]))
    record = only_record(lambda: list(client.models.generate_content_stream(model=PRO, contents="Hi")))
    assert bill(record) == (listed(PRO, "google"), ())


def test_an_interactions_tier_and_grounding():
    tools = [{"type": "google_search", "count": 2}, {"type": "google_maps", "count": 1}]
    usage = {"total_input_tokens": 2000, "total_output_tokens": 50, "grounding_tool_count": tools}
    answer = answers.interaction(model=PRO, usage=usage, service_tier="priority")
    client = google_at(GEMINI_HOST, as_json(answer))
    record = only_record(lambda: client.interactions.create(model=PRO, input="Hi"))
    assert bill(record) == (listed(PRO, "google", times=1.8, plus=0.028, **UNREAD), ("maps_grounding",))


def test_invoke_model_names_its_tier_in_a_header():
    answer = as_json(
        {"usage": {"inputTokens": 2000, "outputTokens": 50}}, **{"x-amzn-bedrock-service-tier": "flex"}
    )
    client = clients.bedrock(Server(answer))
    record = only_record(lambda: client.invoke_model(modelId=NOVA, body="{}")["body"].read())
    assert bill(record) == (listed(NOVA, "aws", times=0.5, **UNREAD), ())


def test_an_hours_write_on_kimi():
    usage = answers.chat_usage(output=0, prompt_tokens_details={"cache_write_tokens": 2000})
    asked = {"extra_body": {"prompt_cache_options": {"ttl": "1h"}}}
    record = chat("kimi-k3", "api.moonshot.ai", request=asked, usage=usage)
    assert bill(record) == (input_price("kimi-k3", "moonshotai", 2), ())


def gemini_answer_without_end(**candidate):
    usage = {"promptTokenCount": 2000, "candidatesTokenCount": 50}
    return {"responseId": "r", "candidates": [candidate], "usageMetadata": usage}


def test_a_stream_that_is_left_early_lacks_its_output():
    client = clients.anthropic(Server(as_sse(answers.message_events())))

    def leave():
        with client.messages.create(model=CLAUDE, max_tokens=9, messages=clients.HI, stream=True) as stream:
            next(stream)

    assert only_record(leave).cost_missing == ("output_tokens",)


def test_a_discount_keeps_the_tiers_and_is_for_one_provider(otel):
    otel.instrument(discount={"openai": 0.1})
    flex = listed("gpt-5.4", "openai", {"service_tier": "flex"}, times=0.9, input_tokens=300_000)
    assert chat("gpt-5.4", usage=answers.chat_usage(300_000), service_tier="flex").cost == flex
    assert chat(CLAUDE, "llm.example.com").cost == listed(CLAUDE, "anthropic")
    assert chat(GPT, usage=answers.chat_usage(cost=0.5)).cost == 0.5


@pytest.mark.parametrize("name", ["litellm", "anthropic"])
def test_behind_a_gateway_its_discount_or_the_makers_applies(name, otel):
    otel.instrument(discount={name: 0.2}, providers={"llm.example.com": "litellm"})
    assert chat(CLAUDE, "llm.example.com").cost == listed(CLAUDE, "anthropic", times=0.8)


def test_own_prices_are_final_and_say_what_they_lack(otel):
    own = {"input": 1, "output": 0}
    otel.instrument(prices={"a": own | {"cache_write_12h": 3}, "b": own}, discount={"openai": 0.5})
    usage = written(ttl_12h_tokens=2000)
    assert bill(response("a", usage=usage)) == (pytest.approx(0.006), ())
    lacking = response("b", usage=usage, output=[searched("search")], service_tier="flex")
    assert bill(lacking) == (pytest.approx(0.002), ("service_tier", "web_search", "cache_write_12h"))


@pytest.mark.parametrize(
    "call",
    [
        lambda: chat("gpt-5.4", "eu.api.openai.com", service_tier="flex"),
        lambda: chat(CLAUDE, "llm.example.com"),
        lambda: gemini("gemini-2.5-pro", VERTEX_HOST),
        lambda: converse(NOVA),
    ],
)
def test_what_a_span_holds_gives_the_rates_back(call):
    r = call()
    rates = Pricer().rates_of(
        r.provider, r.request_model, r.response_model, r.server_address, r.start_time, r.response_service_tier
    )
    assert rates.price(r.usage) == (r.cost, r.uncached_cost)
