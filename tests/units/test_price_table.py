"""Holds the fast path equal to the library's own `calc_price`."""

import random
from datetime import UTC, datetime

import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot

from otel_cache.billing.table import PriceTable
from otel_cache.records.usage import Usage

MODALITIES = ("text", "image", "audio", "video")
TABLE = PriceTable(get_snapshot())
providers = TABLE.snapshot.providers


def list_rates(provider_id, name, tier, when):
    listing = TABLE.find(provider_id, name)
    return listing.rates(when, None if listing.is_borrowed else listing.tier_context(tier, when))


def random_usage(rng):
    scale = rng.choice([100, 10_000, 150_000])

    def split():
        return {kind: rng.randrange(scale) for kind in rng.sample(MODALITIES, rng.choice([0, 1, 4]))}

    reads, fresh, outputs = split(), split(), split()
    lifetimes = {lifetime: rng.randrange(scale) for lifetime in rng.sample(["5m", "1h"], rng.randint(0, 2))}
    read, write, reasoning = (
        sum(reads.values()) + rng.randrange(scale),
        sum(lifetimes.values()),
        rng.randrange(scale),
    )
    inputs = {kind: reads.get(kind, 0) + fresh.get(kind, 0) for kind in MODALITIES}
    total = read + write + sum(fresh.values()) + rng.randrange(scale)
    return Usage(
        *(total, sum(outputs.values()) + reasoning, read, write, reasoning),
        write_by_lifetime=lifetimes,
        input_by_modality=inputs,
        output_by_modality=outputs,
        read_by_modality=reads,
        web_searches=rng.randrange(3),
        file_searches=rng.randrange(3),
    )


def names_in(clause):
    (value,) = vars(clause).values()
    return [value] if isinstance(value, str) else [name for inner in value for name in names_in(inner)]


def as_library_usage(usage, cached=True):
    counts = {
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "web_searches": usage.web_searches,
        "storage_searches": usage.file_searches,
    }
    counts |= {"output_reasoning_tokens": usage.reasoning_tokens}
    for kind in MODALITIES:
        counts[f"input_{kind}_tokens"] = usage.input_by_modality.get(kind, 0)
        counts[f"output_{kind}_tokens"] = usage.output_by_modality.get(kind, 0)
        counts[f"cache_{kind}_read_tokens"] = usage.read_by_modality.get(kind, 0) * cached
    counts |= {
        "cache_read_tokens": usage.cache_read * cached,
        "cache_write_tokens": usage.cache_write * cached,
    }
    counts |= {
        f"cache_write_{ttl}_tokens": usage.write_by_lifetime.get(ttl, 0) * cached for ttl in ("5m", "1h")
    }
    return genai_prices.Usage(**counts)


@pytest.mark.parametrize("provider", providers, ids=lambda provider: provider.id)
def test_every_model_costs_what_calc_price_says(provider):
    rng = random.Random(provider.id)
    for model in provider.models:
        name = next((name for name in (model.id, *names_in(model.match)) if provider.find_model(name)), None)
        assert name, model.id
        for _ in range(8 if model.price_variants or isinstance(model.prices, list) else 1):
            usage, when = random_usage(rng), datetime.fromtimestamp(rng.uniform(1.75e9, 1.83e9), UTC)
            tier = rng.choice([None, "default", "flex", "priority", "fast", "batch"])
            options = {"provider_id": provider.id, "genai_request_timestamp": when}
            options["price_context"] = tier and dict.fromkeys(("service_tier", "speed", "processing"), tier)
            expected = [
                genai_prices.calc_price(as_library_usage(usage, cached), name, **options)
                for cached in (True, False)
            ]
            rates = list_rates(provider.id, name, tier, when)
            if rates is None:
                assert expected[0].model_price.input_mtok is None, model.id
            else:
                assert rates.price(usage) == pytest.approx(
                    [float(p.total_price) for p in expected], rel=1e-9, abs=1e-12
                ), model.id


@pytest.mark.parametrize("tokens", [272_000, 272_001])
def test_the_edge_of_a_long_context_tier(tokens):
    usage = genai_prices.Usage(input_tokens=tokens, cache_read_tokens=tokens - 5, output_tokens=9)
    expected = genai_prices.calc_price(
        usage, "gpt-5.6-sol", provider_id="openai", genai_request_timestamp=datetime.fromtimestamp(1.8e9, UTC)
    )
    assert list_rates("openai", "gpt-5.6-sol", None, datetime.fromtimestamp(1.8e9, UTC)).price(
        Usage(tokens, 9, tokens - 5)
    )[0] == pytest.approx(float(expected.total_price))
