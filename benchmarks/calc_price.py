"""Holds our cost of each recorded exchange against the library's own `extract_usage` and `calc_price`.

    uv run python -m benchmarks.calc_price FOLDER

FOLDER holds recordings as `*.jsonl.gz`. The exit status is 1 if a difference has no explanation.
"""

import base64
import gzip
import json
import math
import re
import sys
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import unquote, urlsplit

import genai_prices
from botocore.eventstream import EventStreamBuffer

from otel_cache.billing.ledger import Ledger
from otel_cache.billing.pricer import Pricer
from otel_cache.catalog import providers
from otel_cache.faults import logger
from otel_cache.records.exchange import Exchange, Request
from otel_cache.wire.reply import Reply
from otel_cache.wire.routes import find_route

WHEN = datetime(2027, 1, 4, 9, tzinfo=UTC)  # prices go by the date, the day of the week and the hour
UNEXPLAINED = "UNEXPLAINED"
FLAVORS = {"chat": "chat", "responses": "responses", "messages": "anthropic", "invoke_model": "anthropic"}
# Where the recordings' own labels say that the library reads other counts than were billed.
OTHER_COUNTS = {
    "iterations_compaction",
    "iterations_advisor_message",
    "thoughts_only_in_total",
    "top_level_num_cached_tokens",
    "audio_outside_prompt",
    "body_and_bedrock_differ",
}


def events_of(recording):
    if "body_base64" in recording:
        frames = EventStreamBuffer()
        frames.add_data(base64.b64decode(recording["body_base64"]))
        for frame in frames:
            event = json.loads(frame.payload)
            yield json.loads(base64.b64decode(event["bytes"])) if "bytes" in event else event
    elif recording["stream"] and "data:" in recording["body"]:
        yield from map(json.loads, re.findall(r"^data: ?(\{.*)$", recording["body"], re.MULTILINE))
    else:
        body = json.loads(recording["body"])
        yield from body if isinstance(body, list) else [body]


def our_record(ledger, recording, events):
    url = urlsplit(recording["url"])
    path = unquote(url.path)
    route, model, _ = find_route(recording["method"], path)
    model = model or (recording["request"] or {}).get("model")
    request = Request(recording["sdk"], route.vendor, route, url.hostname, 443, path, model, False, {})
    endpoint = providers.identify(url.hostname, 443, route.vendor, ())
    exchange = Exchange(request, endpoint, None, {}, {}, None, WHEN.timestamp(), Reply())
    ledger.open(exchange, recording["request"] or {})
    for event in events:
        route.format.absorb(exchange.reply, event)
    return ledger.settle(exchange).record


def whole_body(events):
    """The library reads no streams, so their events are laid over one another."""
    body = {}
    for event in events:
        for part in (event.get("message"), event.get("response"), event.get("x_groq"), event):
            for key, value in part.items() if isinstance(part, dict) else ():
                if isinstance(value, dict) and isinstance(body.get(key), dict):
                    body[key] = body[key] | {name: item for name, item in value.items() if item is not None}
                elif value:
                    body[key] = value
    return body


def library_cost(recording, record, body, **more_counts):
    url, model = recording["url"], record.response_model or record.request_model
    if "bedrock-runtime" in url:
        model, body = record.request_model, body | {"model": record.request_model}
    is_flex = body.get("usageMetadata", {}).get("trafficType") == "ON_DEMAND_FLEX"
    tier = "flex" if is_flex else body.get("service_tier")
    for flavor in (FLAVORS.get(recording["shape"], "default"), "default"):
        try:
            usage = genai_prices.extract_usage(body, provider_api_url=url, api_flavor=flavor).usage
            for key, value in more_counts.items():
                setattr(usage, key, value)
            context = {"service_tier": tier} if tier else None
            price = genai_prices.calc_price(
                usage, model, provider_api_url=url, price_context=context, genai_request_timestamp=WHEN
            )
            return float(price.total_price)
        except (LookupError, ValueError):
            continue
    return None


def verdict(ledger, recording):
    events = list(events_of(recording)) if recording["status"] < 400 else []
    record, body = our_record(ledger, recording, events), whole_body(events)
    if record is None or record.outcome == "no_usage":
        return "The body has no usage"
    ours, theirs = record.cost, library_cost(recording, record, body)
    if ours is None:
        is_explained = theirs is None or record.usage.output_tokens is None
        return "We have no cost: the model or the output count is unknown" if is_explained else UNEXPLAINED
    if theirs is None:
        return "Only we have a cost, as behind a gateway or where the library rejects the counts"
    if math.isclose(ours, theirs):
        return "The same cost"
    if record.cost_source == "provider":
        return "The provider's charge differs from the list price, and we report the charge"
    searches = record.usage.web_searches
    if searches and math.isclose(ours, library_cost(recording, record, body, web_searches=searches)):
        return "The same cost once the library is told of the web searches"
    if "ON_DEMAND_FLEX" in json.dumps(body) and math.isclose(ours, theirs * 0.5):
        return "Half the library's price, on a flex tier that it lacks"
    if "-aiplatform." in recording["url"] and math.isclose(ours, theirs * 1.1):
        return "A tenth more, for Claude at a regional Vertex host"
    if "aiplatform." in recording["url"] and record.response_model.startswith("gemini-2.5"):
        return "Vertex keeps the price of a model that the Gemini API bills as another"
    if OTHER_COUNTS.intersection(recording["tags"]):
        return "The library reads other counts than were billed"
    if record.provider == "mistral" and "cache_read" in record.cost_missing:
        return "Mistral's reads cost a tenth, on a model for which the library has no read price"
    print(f"{recording['id']}: ours {ours}, calc_price {theirs}", recording["tags"], record.usage)
    return UNEXPLAINED


def main(folder):
    logger.disabled = True  # unpriced models are expected
    ledger, verdicts = Ledger(Pricer()), Counter()
    for path in sorted(Path(folder).glob("*.jsonl.gz")):
        with gzip.open(path, "rt", encoding="utf-8") as lines:
            for recording in map(json.loads, lines):
                verdicts[result := verdict(ledger, recording)] += 1
                if result == UNEXPLAINED:
                    print(UNEXPLAINED, recording["id"])
    for result, number in verdicts.most_common():
        print(f"{number:5} {result}")
    return 0 if verdicts["The same cost"] and not verdicts[UNEXPLAINED] else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
