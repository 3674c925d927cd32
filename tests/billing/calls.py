"""One call through a real SDK, and the library's price to hold it against."""

import time
from datetime import UTC, datetime

import genai_prices
import pytest

import otel_cache
from testbed import answers, clients
from testbed.answers import as_json
from testbed.server import Server

COUNTS = {"input_tokens": 2000, "output_tokens": 50, "cache_read_tokens": 1024}
GEMINI_HOST, VERTEX_HOST = "generativelanguage.googleapis.com", "aiplatform.googleapis.com"
ARN = "arn:aws:bedrock:us-east-1:123456789012:"


def listed(model, provider, context=None, *, times=1, plus=0, on=None, **counts):
    when = datetime.fromisoformat(on) if on else datetime.fromtimestamp(time.time(), UTC)
    options = {"provider_id": provider, "price_context": context, "genai_request_timestamp": when}
    try:
        price = genai_prices.calc_price(genai_prices.Usage(**COUNTS | counts), model, **options)
    except LookupError:
        pytest.skip(f"this release of genai-prices has no {model}")
    return pytest.approx(float(price.total_price) * times + plus)


def only_record(call):
    with otel_cache.capture() as records:
        call()
    (record,) = records
    return record


def openai_at(host, *replies):
    return clients.openai(Server(*replies), base_url=f"https://{host}/v1")


def chat(model, host="api.openai.com", asked=None, request=None, **members):
    client = openai_at(host, as_json(answers.chat(model=model, **members)))
    request = {"model": asked or model, "messages": clients.HI} | (request or {})
    return only_record(lambda: client.chat.completions.create(**request))


def response(model, host="api.openai.com", request=None, **members):
    client = openai_at(host, as_json(answers.response(model=model, **members)))
    return only_record(lambda: client.responses.create(model=model, input="Hello", extra_body=request))


def message(model, host="api.anthropic.com", members=None, **usage):
    answer = answers.message(model=model, usage=answers.message_usage(**usage), **members or {})
    client = clients.anthropic(Server(as_json(answer)), base_url=f"https://{host}")
    return only_record(lambda: client.messages.create(model=model, max_tokens=9, messages=clients.HI))


def google_at(host, *replies):
    import httpx2
    from google import genai

    options = {"base_url": f"https://{host}/", "httpx_client": Server(*replies).http_client(httpx2)}
    return genai.Client(api_key=clients.KEY, vertexai="aiplatform" in host, http_options=options)


def gemini_answer(model, read=1024, candidate=None, **usage):
    counts = {"promptTokenCount": 2000, "candidatesTokenCount": 50, "cachedContentTokenCount": read}
    candidates = [{"finishReason": "STOP", **(candidate or {})}]
    return {"modelVersion": model, "candidates": candidates, "usageMetadata": counts | usage}


def gemini(model, host=GEMINI_HOST, **members):
    client = google_at(host, as_json(gemini_answer(model, **members)))
    return only_record(lambda: client.models.generate_content(model=model, contents="Hello"))


def converse(model, read=1024, **members):
    usage = {
        "inputTokens": 2000 - read,
        "outputTokens": 50,
        "totalTokens": 2050,
        "cacheReadInputTokens": read,
    }
    client = clients.bedrock(Server(as_json(answers.converse(**{"usage": usage} | members))))
    return only_record(lambda: client.converse(modelId=model, messages=[]))


def bill(record):
    return record.cost, record.cost_missing
