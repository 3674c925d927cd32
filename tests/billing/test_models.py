"""Which model a call is priced as, and what a server's silence means."""

import json

import pytest

import otel_cache
from otel_cache import faults
from testbed import answers, clients
from testbed.answers import CLAUDE, GPT, as_json
from testbed.server import Server
from tests.billing.calls import ARN, GEMINI_HOST, bill, chat, converse, listed, message, only_record, response

GATEWAY, AZURE, MANTLE = "llm.example.com", "demo.openai.azure.com", "bedrock-mantle.us-east-1.api.aws"
PROFILE = f"{ARN}application-inference-profile/abc"


@pytest.mark.parametrize(
    ("host", "name", "model", "provider"),
    [
        (GATEWAY, CLAUDE, CLAUDE, "anthropic"),
        (GATEWAY, "anthropic/claude-sonnet-4.6", CLAUDE, "anthropic"),
        (GATEWAY, "@prod/gemini-3.8-flash", "gemini-3.8-flash", "google"),
        (GATEWAY, f"bedrock/us.anthropic.{CLAUDE}", f"us.anthropic.{CLAUDE}", "aws"),
        (MANTLE, "anthropic.claude-haiku-4-5", "anthropic.claude-haiku-4-5-20251001-v1:0", "aws"),
        (MANTLE, "openai.gpt-oss-120b", "openai.gpt-oss-120b-1:0", "aws"),
        (GEMINI_HOST, "gemini-3.8-flash-preview-01-2027", "gemini-3.8-flash", "google"),
    ],
)
def test_names_that_are_priced(host, name, model, provider):
    assert bill(chat(name, host)) == (listed(model, provider), ())


@pytest.mark.parametrize(
    ("host", "name"),
    [
        (GATEWAY, "meta/llama-3.3-70b-instruct"),
        (GATEWAY, "openai/gpt-oss-120b"),
        (MANTLE, "anthropic.claude-haiku-4"),
        (AZURE, "o4-mini-2025-04-16.ft-0e2"),
        ("api.openai.com", "ft:gpt-of-the-future:acme::x1"),
        (GEMINI_HOST, "gemini-3.8-flash-ultra"),
        (GEMINI_HOST, "gemini-3.7-flash-image"),
        (GATEWAY, "claude-opus-4-6-fast"),
        (MANTLE, f"{ARN}custom-model/amazon.nova-pro-v1:0:300k/abc"),
    ],
)
def test_names_that_take_no_other_models_price(host, name):
    assert bill(chat(name, host)) == (None, ("model",))


@pytest.mark.parametrize(
    ("host", "name"),
    [("api.openai.com", "ft:gpt-4o-2024-08-06:acme::x1"), (AZURE, "gpt-4o-2024-08-06.ft-0e2")],
)
def test_a_fine_tune_has_its_own_price_and_reads_at_half_of_it(host, name):
    as_uncached = listed("ft:gpt-4o-2024-08-06", "openai", input_tokens=2000 - 512, cache_read_tokens=0)
    assert bill(chat(name, host)) == (as_uncached, ())


def test_a_gateways_route_to_a_cloud_names_the_seller(otel):
    otel.instrument(discount={"openai": 0.5, "azure": 0.1})
    assert chat("azure/gpt-5", GATEWAY).cost == listed("gpt-5", "openai", times=0.9)
    assert chat("vertex_ai/gemini-2.5-pro", GATEWAY).cost == listed(
        "gemini-2.5-pro", "google", on="2026-11-01"
    )


@pytest.mark.parametrize("entry", ["claude-sonnet-4-5", "Claude Sonnet 4.5"])
def test_an_own_price_covers_a_models_name_on_every_host(entry, otel):
    otel.instrument(prices={entry: {"input": 1, "output": 0}, "local": {"input": 1, "output": 0}})
    assert converse("us.anthropic.claude-sonnet-4-5-20250929-v1:0").cost == pytest.approx(0.002)
    assert chat("anthropic/claude-sonnet-4.5", GATEWAY).cost == pytest.approx(0.002)
    assert message("claude-sonnet-4-5@20250929").cost == pytest.approx(0.002)
    assert chat(CLAUDE, GATEWAY).cost_source == "table"
    assert chat("local-v2", GATEWAY).cost is None


@pytest.mark.parametrize(
    ("prices", "words"),
    [
        ({"m": {"input": 3e-6, "output": 15e-6}}, "prices for one token"),
        ({"claude-*": {"input": 3, "output": 15}}, "no wildcards"),
        ({name: {"input": 3, "output": 15} for name in ("m-4.5", "m-4-5")}, "priced twice"),
        ({"m": {"input": 3, "output": 15, "cached_input": 0.3}}, r"cache_storage\.$"),
    ],
)
def test_prices_that_would_mislead_are_refused(prices, words, otel):
    with pytest.raises(ValueError, match=words):
        otel.instrument(prices=prices)


def test_own_prices_say_when_they_leave_out_the_cache(otel, caplog):
    faults.forget_warnings()
    plain = {"input": 1, "output": 0}
    otel.instrument(prices={"a": plain, "b": plain | {"cache_read": 1, "cache_write": 1}})
    assert (message("b", write=100).cost_missing, caplog.messages) == ((), [])
    assert message("a", write=100).cost_missing == ("cache_write",)
    assert "has no cache_read" in caplog.text


def test_what_is_billed_beside_the_model_is_named(otel):
    provisioned = f"{ARN}provisioned-model/abc"
    otel.instrument(models={provisioned: "amazon.nova-pro-v1:0", "auto": "model-router"})
    assert converse(provisioned).cost_missing == ("service_tier",)
    for deployment in ("model-router", "auto"):
        assert bill(chat("gpt-5", AZURE, asked=deployment)) == (listed("gpt-5", "azure"), ("prompt_router",))
    assert chat("DeepSeek-V4-Pro", AZURE).cost_missing == ("reseller",)


def test_models_takes_a_makers_or_a_frameworks_name(otel):
    otel.instrument(models={PROFILE: "claude-sonnet-4-5", "a": "azure/gpt-5", "b": "openai:gpt-5"})
    lowest = listed("global.anthropic.claude-sonnet-4-5-20250929-v1:0", "aws")
    assert bill(converse(PROFILE)) == (lowest, ("region",))
    assert bill(response("a", AZURE)) == bill(response("b", AZURE)) == bill(response("gpt-5", AZURE))


def test_the_warning_names_a_misspelt_entry_of_models(otel, caplog):
    faults.forget_warnings()
    otel.instrument(models={"prod": "gpt5"})
    response("prod", AZURE)
    assert "'gpt5'" in caplog.text


def test_one_price_covers_the_fine_tunes_of_a_model(otel):
    otel.instrument(prices={"ft:gpt-4.1": {"input": 3, "output": 0}})
    assert chat("ft:gpt-4.1-2025-04-14:acme::x1").cost == pytest.approx(0.006)
    assert chat("gpt-4.1-2025-04-14.ft-0e2", AZURE, asked="tuned").cost == pytest.approx(0.006)


def test_a_prompt_router_is_priced_as_the_model_that_ran():
    nova = "us.amazon.nova-pro-v1:0"
    trace = {"promptRouter": {"invokedModelId": f"{ARN}inference-profile/{nova}"}}
    record = converse(f"{ARN}default-prompt-router/amazon.nova:1", trace=trace)
    assert (record.response_model, *bill(record)) == (nova, listed(nova, "aws"), ("prompt_router",))


def test_a_profile_that_hides_its_region_gets_the_lower_price():
    client = clients.bedrock(Server(as_json(answers.message())))
    body = json.dumps({"messages": clients.HI})
    record = only_record(lambda: client.invoke_model(modelId=PROFILE, body=body)["body"].read())
    assert bill(record) == (listed(f"global.anthropic.{CLAUDE}", "aws"), ("region",))


def test_models_names_what_an_alias_stands_for(otel):
    otel.instrument(models={PROFILE: f"us.anthropic.{CLAUDE}", "gpt-4": CLAUDE, "Prod": "gpt-5"})
    assert bill(converse(PROFILE)) == (listed(f"us.anthropic.{CLAUDE}", "aws"), ())
    assert chat("gpt-4", GATEWAY).cost == listed(CLAUDE, "anthropic")
    assert chat("", AZURE, asked="prod").cost == listed("gpt-5", "azure")
    assert chat(GPT, AZURE, asked="prod").cost == listed(GPT, "azure")  # the deployment has moved on


def test_an_unpriced_model_gets_one_warning_without_the_account(otel, caplog):
    faults.forget_warnings()
    converse(PROFILE), converse(PROFILE), chat(GPT)
    (warning,) = caplog.messages
    assert all(word in warning for word in ("application-inference-profile/abc", "models=", "prices="))
    assert "123456789012" not in warning


def test_made_up_names_do_not_fill_the_log(otel, caplog):
    faults.forget_warnings()
    for number in range(22):
        chat(f"model-{number}")
    assert len(caplog.messages) == 20


def test_silence_is_a_miss_once_the_same_host_and_model_have_reported_a_read(otel):
    def silent(model="local", host=GATEWAY):
        return message(model, host, read=None, write=None)

    assert silent().outcome == "unreported"
    assert message("local", GATEWAY).outcome == "hit"
    assert (silent().outcome, silent().usage.cache_read) == ("miss", None)
    assert silent(model="other").outcome == silent(host="gpu.example.com").outcome == "unreported"


def test_a_gateways_own_names_for_the_counts():
    details = {"cached_read_tokens": 1024, "cached_write_tokens": 100}
    in_chat = chat(CLAUDE, GATEWAY, usage=answers.chat_usage(prompt_tokens_details=details))
    usage = {"input_tokens": 2000, "output_tokens": 50, "input_tokens_details": details}
    assert in_chat.usage[:4] == response(CLAUDE, GATEWAY, usage=usage).usage[:4] == (2000, 50, 1024, 100)


@pytest.mark.parametrize(("everything", "prompt"), [(2050, 2000), (3074, 3024)])
def test_converses_total_shows_whether_its_input_holds_the_cache(everything, prompt):
    usage = {"inputTokens": 2000, "outputTokens": 50, "cacheReadInputTokens": 1024, "totalTokens": everything}
    assert otel_cache.read_usage({"usage": usage}).input_tokens == prompt
