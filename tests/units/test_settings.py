import pytest

import otel_cache
from otel_cache.catalog.providers import STREAM_USAGE_HOSTS
from otel_cache.records.usage import Usage
from otel_cache.settings import load_settings

ARN = "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/a1b2"
CLEAN = '["gpt-4.1"]\ninput = 2\noutput = 8.0\ncache_read = 0.5\n'


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("export", "jaeger"),
        ("tracer_provider", object()),
        ("meter_provider", "global"),
        ("providers", ["a.example.com"]),
        ("providers", {"a.example.com": 5}),
        ("providers", {"not a host": "openai"}),
        ("providers", "a.example.com"),
        ("stream_usage", 5),
        ("stream_usage", [None]),
        ("baggage_labels", 5),
        ("baggage_labels", ["gen_ai.provider.name"]),
        ("diagnose", "maybe"),
        ("prices", 5),
        ("prices", {"m": 5}),
        ("http", 2),
        ("every_call", True),
        ("hash_key", ""),
        ("hash_key", 10**20),
        ("hash_key", b"k" * 15),
        ("discount", {"anthropic": True}),
        ("discount", {"anthropic": float("nan")}),
        ("discount", 0.15),
        ("models", {"prod": None}),
        ("models", {5: "gpt-4o"}),
        ("baggage_labels", ["tenant,team"]),
    ],
)
def test_a_wrong_setting_raises_naming_it(name, value):
    with pytest.raises(ValueError, match=name):
        otel_cache.instrument(**{name: value})
    assert not otel_cache.OtelCacheInstrumentor().is_instrumented_by_opentelemetry


def test_an_unknown_keyword_raises():
    with pytest.raises(ValueError, match="price_file"):
        otel_cache.OtelCacheInstrumentor().instrument(price_file="p.toml")


def read(name, text, monkeypatch):
    monkeypatch.setenv(f"OTEL_CACHE_{name.upper()}", text)
    return getattr(load_settings({}), name)


@pytest.mark.parametrize(
    "dress", ["{}", " {}\r\n", '"{}"', "'{}'", "{} # why", '"{}"  #why', "\u201c{}\u201d"]
)
@pytest.mark.parametrize(
    ("name", "texts", "meant"),
    [
        ("export", ["otlp", "OTLP"], "otlp"),
        ("export", ["", "none", "off", "false"], None),
        ("diagnose", ["0", "False", "no", "disabled"], False),
        ("http", ["OFF", "n"], False),
        ("http", ["", "1", "enabled"], True),
        ("stream_usage", ["false", "disabled", "None"], ()),
        ("stream_usage", ["true", "[]"], STREAM_USAGE_HOSTS),
        (
            "stream_usage",
            ["a.test,gpu", "a.test gpu", "https://A.test./v1; http://gpu", '["a.test", "gpu"]'],
            (*STREAM_USAGE_HOSTS, "a.test", "gpu"),
        ),
        ("stream_usage", ["[::1]:8000", "http://[::1]:8000/v1/"], (*STREAM_USAGE_HOSTS, "::1:8000")),
        (
            "baggage_labels",
            ["tenant,team", "tenant team", 'tenant","team', '["tenant","team"]', "tenant, # first\nteam,"],
            ("tenant", "team"),
        ),
        ("baggage_labels", ["none", "false"], ()),
        (
            "providers",
            [
                "llm.test=deepseek,gpu=llama.cpp",
                "https://u:p@LLM.test/v1 = DeepSeek gpu=llama.cpp,",
                '{"llm.test": "deepseek", "gpu": "llama.cpp"}',
            ],
            (("llm.test", "deepseek"), ("gpu", "llama.cpp")),
        ),
        ("providers", ["litellm=aws.bedrock"], (("litellm", "aws.bedrock"),)),
        ("providers", ["http://deepseek=mine"], (("deepseek", "mine"),)),
        (
            "discount",
            [
                "anthropic=0.15,aws.bedrock=0.5",
                "Anthropic = 15%; bedrock=.5",
                '{"anthropic": 0.15, "bedrock": "50%"}',
            ],
            {"anthropic": 0.15, "aws.bedrock": 0.5},
        ),
        (
            "models",
            [f"Prod=gpt-4o, {ARN}=claude-v1:0", f'{{"prod": "gpt-4o", "{ARN}": "claude-v1:0"}}'],
            {"prod": "gpt-4o", ARN: "claude-v1:0"},
        ),
        ("models", ["none"], {}),
        ("max_series", ["5000", "5_000"], 5000),
        ("histograms", ["false"], False),
        ("prices", ["none"], {}),
    ],
)
def test_variables_as_people_type_them(name, texts, meant, dress, monkeypatch):
    for text in texts:
        assert read(name, dress.format(text), monkeypatch) == meant, text


@pytest.mark.parametrize(
    ("name", "texts"),
    [
        ("export", ["true", "otlp,console", "https://SECRET@collector.test"]),
        ("diagnose", ["flase", "true false", "SECRET"]),
        ("http", ["https://SECRET.test"]),
        ("stream_usage", ["flase", "what is this", "off.", "false for a.test", "a.test/SECRET", "[a.test]"]),
        ("baggage_labels", ["*", "all", "true", "tenant=SECRET", "$LABELS", "['tenant']", "tenant:team"]),
        ("providers", ["deepseek=llm.test", "mine=llm.test", "aws.bedrock=llm.test", "deepseek=gpu"]),
        ("providers", ["gw.test/SECRET=openai", "a.test=openai,a.test=groq", "a.test:deepseek", "a.test="]),
        ("providers", ["https://a.test/v1?key=SECRET", "openai=https://SECRET.test", "SECRET!=openai"]),
        ("providers", ['{"a.test": "openai", "a.test": "groq"}', '{"SECRET": openai}', "a.test=b.test=c"]),
        ("max_series", ["0", "-1", "5,000", "5.000", "5k", "true", "none"]),
        ("prices", ["what is this", "https://SECRET@example.test/prices.toml"]),
        ("hash_key", ["SECRET", "SECRET" * 4 + " # rotate", "${SECRET_FROM_THE_VAULT}", "none"]),
        ("discount", ["anthropic=15", "anthropic=1", "anthropic=0,15", "anthropic=-0.1", "anthropic=100%"]),
        ("discount", ["0.15", "antropic=0.15", "SECRET=0.1", "bedrock=0.1,aws.bedrock=0.2", "0.1=openai"]),
        ("models", ["gpt-4o", "prod:gpt-4o", "prod=", "a=b,A=c", f"claude={ARN}", "my prod=gpt-4o"]),
    ],
)
def test_a_doubtful_variable_is_refused_by_name_and_not_repeated(name, texts, monkeypatch):
    for text in texts:
        with pytest.raises(ValueError, match=f"OTEL_CACHE_{name.upper()}") as raised:
            print(text, read(name, text, monkeypatch))
        assert "secret" not in str(raised.value).replace("a secret of", "").lower()


def test_a_keyword_wins_over_its_variable(monkeypatch):
    monkeypatch.setenv("OTEL_CACHE_DIAGNOSE", "nonsense")
    assert load_settings({"diagnose": False}).diagnose is False


def test_one_key_is_the_same_however_it_is_given(monkeypatch):
    key = "k#" * 8
    given = [load_settings({"hash_key": value}) for value in (key, key + "\n", key.encode())]
    assert {settings.hash_key for settings in given} == {key.encode()}
    assert read("hash_key", f'"{key}"\r', monkeypatch) == key.encode()
    assert key not in repr(given)


def test_a_discount_may_name_a_provider_of_ones_own():
    assert load_settings({"providers": "a.test=acme", "discount": {"Acme": 0.2}}).discount == {"acme": 0.2}


def test_prices_from_a_variable(tmp_path, monkeypatch):
    path = tmp_path / "plan #2.toml"
    path.write_text(CLEAN)
    (tmp_path / "prices.toml").write_text(CLEAN)
    as_json = '{"gpt-4.1": {"input": 2, "output": 8}}'
    for text in (str(path), f"{tmp_path}/prices.toml # ours", as_json):
        assert list(read("prices", text, monkeypatch)) == ["gpt-4.1"]


def test_a_misspelt_variable_is_pointed_out(monkeypatch, caplog):
    for name in ("DISCOUNTS", "DIAGNOSIS", "PORT", "SERVICE_HOST"):
        monkeypatch.setenv(f"OTEL_CACHE_{name}", "1")
    load_settings({})
    assert [message.split()[-1] for message in caplog.messages] == [
        "OTEL_CACHE_DISCOUNT?",
        "OTEL_CACHE_DIAGNOSE?",
    ]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace('"', "").encode(),
        CLEAN.replace("gpt", "GPT").encode(),
        b'"gpt-4.1" = { input = 2, output = 8, cache_read = 0.5 }  # \xe2\x82\xac',
    ],
    ids=["clean", "bom", "crlf", "unquoted dot", "capitals", "inline"],
)
def test_price_files_as_people_save_them(content, tmp_path):
    (tmp_path / "prices.toml").write_bytes(content)
    rates = load_settings({"prices": tmp_path / "prices.toml"}).prices["gpt-4.1"]
    assert rates.price(Usage(2_000_000, 1_000_000, 1_000_000)) == pytest.approx((10.5, 12))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace("cache_read", "cache_reed").encode(), "'cache_reed'.*Did you mean 'cache_read'"),
        (CLEAN.replace("= 2", "= -2").encode(), "'input' must be a number"),
        (CLEAN.replace("= 2", '= "$2"').encode(), "'input' must be a number"),
        (CLEAN.replace("= 2", "= nan").encode(), "'input' must be a number"),
        (CLEAN.replace("output = 8.0\n", "").encode(), "'output' is missing"),
        (CLEAN.replace("0.5", "0,5").encode(), "line 4"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (b"input = 2\noutput = 8", "expected a table"),
        (b"\n", "no prices"),
        (None, "cannot be read"),
    ],
)
def test_a_wrong_price_file_names_the_file_and_the_cause(content, cause, tmp_path):
    if content:
        (tmp_path / "prices.toml").write_bytes(content)
    with pytest.raises(ValueError, match=rf"prices\.toml.*{cause}"):
        otel_cache.instrument(prices=str(tmp_path / "prices.toml"))
