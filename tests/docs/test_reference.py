"""Holds the reference pages equal to what the code does."""

import contextlib
import inspect
import itertools
import re
import time
import typing

import pytest

import otel_cache
from otel_cache.catalog import providers
from otel_cache.records.miss import Reason
from otel_cache.records.usage import Outcome
from testbed import answers, clients
from testbed.answers import as_json
from testbed.programs import ROOT
from testbed.server import Server
from testbed.ways import CHAT, CONTENT, MESSAGE, RESPONSE

COMMON = {
    "gen_ai.operation.name",
    "gen_ai.provider.name",
    "gen_ai.request.model",
    "gen_ai.response.model",
    "server.address",
    "server.port",
}


def table(page, heading):
    section = (ROOT / "docs" / page).read_text().partition(f"## {heading}\n")[2].partition("\n##")[0]
    return [line.strip("|").split("|") for line in section.splitlines() if line.startswith("|")][2:]


def names(cell):
    """The names in backticks, with {a,b} expanded."""
    choices = (
        [piece.split(",") for piece in re.split("[{}]", name)] for name in re.findall("`([^`]+)`", cell)
    )
    return {"".join(pieces) for name in choices for pieces in itertools.product(*name)}


@pytest.fixture
def everything(otel, monkeypatch):
    """Calls that between them have every attribute and metric."""
    otel.instrument(hash_key="a key that is long enough to be a secret")
    with otel_cache.labels(feature="a"):
        clients.openai(Server(as_json(answers.chat(model="unpriced")))).chat.completions.create(
            **CHAT | {"model": "unpriced"}
        )
    list(clients.openai(Server(answers.chat_stream)).chat.completions.create(**CHAT, stream=True))
    with contextlib.suppress(Exception):
        clients.openai(Server(as_json({}, 500))).chat.completions.create(**CHAT)

    split = [{"modality": modality, "tokenCount": 10} for modality in ("TEXT", "IMAGE", "AUDIO", "VIDEO")]
    details = dict.fromkeys(("promptTokensDetails", "cacheTokensDetails", "candidatesTokensDetails"), split)
    usage = answers.gemini()["usageMetadata"] | details | {"thoughtsTokenCount": 5}
    usage["toolUsePromptTokenCount"] = 5
    with clients.gemini(Server(as_json(answers.gemini(usageMetadata=usage)))) as client:
        client.models.generate_content(**CONTENT)

    response = answers.response(prompt_cache_diagnostics={"type": "cache_miss", "reason": "input_changed"})
    lifetimes = {"ttl_30m_tokens": 5, "ttl_12h_tokens": 5}
    response["usage"]["input_tokens_details"] |= {
        "cache_write_tokens": 10,
        "cache_write_tokens_details": lifetimes,
    }
    response["service_tier"] = "flex"
    clients.openai(Server(as_json(response))).responses.create(
        **RESPONSE, service_tier="flex", conversation="c"
    )

    usage = answers.message_usage(
        5, 0, 2000, cache_creation={"ephemeral_5m_input_tokens": 2000, "ephemeral_1h_input_tokens": 0}
    )
    # A timestamp, then a timestamp and a parameter, then a long pause.
    for second, pause, more in (
        (0, 0, {}),
        (1, 0, {}),
        (2, 0, {"speed": "fast"}),
        (2, 3600, {"speed": "fast"}),
    ):
        monkeypatch.setattr(time, "monotonic", lambda pause=pause, now=time.monotonic: now() + pause)
        client = clients.anthropic(Server(as_json(answers.message(usage=usage))))
        system = f"09:00:0{second} " + "Be kind. " * 900
        client.messages.create(**MESSAGE, system=system, cache_control={"type": "ephemeral"}, extra_body=more)
    return otel


def test_span_attributes(everything):
    documented = set().union(*(names(row[0]) for row in table("telemetry.md", "Attributes")))
    exported = {name for span in everything.spans for name in span.attributes} - {"feature"}
    # tests/routes has the frameworks, and tests/backends the sampler.
    assert exported == documented - {"otel_cache.framework", "otel_cache.unsampled"}


def test_metrics(everything):
    documented = {
        name: (kind.strip(), unit.strip(" `"), COMMON | names(more))
        for cell, kind, unit, more, _ in table("metrics.md", "Reference")
        for name in names(cell)
    }
    emitted = {
        name: (
            "counter" if getattr(metric.data, "is_monotonic", False) else type(metric.data).__name__.lower(),
            metric.unit,
            {key for point in metric.data.data_points for key in point.attributes} - {"feature"},
        )
        for name, metric in everything.metrics().items()
    }
    assert emitted == documented


@pytest.mark.parametrize(
    ("page", "heading", "column", "expected"),
    [
        ("telemetry.md", "Outcomes", 0, typing.get_args(Outcome)),
        ("miss-reasons.md", "From reason to fix", 0, typing.get_args(Reason)),
        ("settings.md", "Reference", 0, inspect.signature(otel_cache.instrument).parameters),
        (
            "providers.md",
            "Providers",
            1,
            [provider.name for provider in providers.PROVIDERS if provider.kind != "gateway"],
        ),
    ],
)
def test_lists(page, heading, column, expected):
    assert set().union(*(names(row[column]) for row in table(page, heading))) == set(expected)
