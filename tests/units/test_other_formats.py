"""Cohere's, DashScope's and Ollama's own formats. tests/routes drives them through their SDKs."""

import json

import pytest

from otel_cache import read_usage
from otel_cache.wire.body import BodyReader
from otel_cache.wire.reply import Reply
from otel_cache.wire.routes import find_route
from testbed.answers import sse

DASHSCOPE = "/api/v1/services/aigc/text-generation/generation"


def read(path, body):
    wire, reply = find_route("POST", path).route.format, Reply()
    reader = BodyReader(wire, reply)
    for byte in body if isinstance(body, bytes) else json.dumps(body).encode():
        reader.feed(bytes([byte]))
    reader.finish()
    return reply, wire.usage(reply, True)


def cohere(billed, whole, **more):
    usage = {"billed_units": {"input_tokens": billed, "output_tokens": 5}, "tokens": {"input_tokens": whole}}
    return usage | more


def qwen(finish, **usage):
    return {"request_id": "r1", "output": {"finish_reason": finish}, "usage": {"input_tokens": 900, **usage}}


@pytest.mark.parametrize(
    ("path", "body", "counts"),
    [
        ("/v2/chat", {"usage": cohere(900.0, 1400.0, cached_tokens=800.0)}, (900, 5, 800, None)),
        ("/v2/chat", {"usage": cohere(10, 510, cached_tokens=448)}, (10, 5, 0, None)),
        ("/v2/chat", {"usage": cohere(900, 1400, cached_tokens=1344)}, (900, 5, 844, None)),
        ("/v2/chat", {"usage": cohere(1.5, "many")}, (None, 5, None, None)),
        ("/v2/chat", {"usage": {"tokens": {"input_tokens": 7}}}, (7, None, None, None)),
        ("/v1/generate", {"meta": cohere(900, 900)}, (900, 5, None, None)),
        (
            DASHSCOPE,
            qwen(
                "stop",
                output_tokens=5,
                prompt_tokens_details={"cached_tokens": 0, "cache_creation_input_tokens": 800},
            ),
            (900, 5, 0, 800),
        ),
        (DASHSCOPE, qwen("stop", output_tokens=5, cached_tokens=512), (900, 5, 512, None)),
        (DASHSCOPE, b"".join(sse(qwen("null", output_tokens=n)) for n in range(9)), (900, 8, None, None)),
        ("/api/chat", {"done": True, "prompt_eval_count": 900, "eval_count": 5}, (900, 5, None, None)),
        ("/api/chat", {"done": True, "prompt_eval_count": -1, "eval_count": "5"}, (None,) * 4),
        ("/v1/systemone", {"usage": {"input_tokens": 900, "output_tokens": 5}}, (900, 5, None, None)),
    ],
)
def test_counts(path, body, counts):
    assert read(path, body)[1][:4] == counts


@pytest.mark.parametrize(
    "body",
    [
        {"usage": cohere(900, 900, cached_tokens=512)},
        {"meta": cohere(900, 900, cached_tokens=512)},
        qwen("stop", output_tokens=5, prompt_tokens_details={"cached_tokens": 512}),
        {"done": True, "prompt_eval_count": 900, "prompt_eval_cached_count": 512, "eval_count": 5},
    ],
)
def test_read_usage_knows_them(body):
    assert read_usage(body)[:3] == (900, 5, 512)


@pytest.mark.parametrize(
    ("path", "body", "error_type"),
    [
        (
            "/v2/chat",
            sse({"type": "message-end", "delta": {"finish_reason": "ERROR", "error": "Secret"}}),
            "error",
        ),
        (DASHSCOPE, sse(qwen("null")) + sse({"code": "DataInspectionFailed", "message": "Secret"}), "_OTHER"),
        (DASHSCOPE, qwen("stop") | {"code": ""}, None),
        ("/api/chat", b'{"done": false}\n{"error": "Secret"}\n', "_OTHER"),
    ],
)
def test_an_error_inside_a_response(path, body, error_type):
    assert read(path, body)[0].error_type == error_type


def test_dashscopes_unfinished_choice_has_no_finish_reason():
    assert read(DASHSCOPE, qwen("null"))[0].finish_reasons == {}
