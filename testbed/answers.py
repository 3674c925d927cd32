"""Responses in each wire format. By default: 2,000 input tokens, 1,024 of them read, and 50 output."""

import base64
import json
import struct
import zlib

from testbed.server import Answer

GPT, CLAUDE, GEMINI = "gpt-4o-mini", "claude-sonnet-4-6", "gemini-2.5-flash"
BEDROCK_CLAUDE = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
TEXT = '{"answer": "yes"}'


def as_json(body, status=200, **headers):
    return Answer([json.dumps(body).encode()], {"content-type": "application/json", **headers}, status)


def sse(event):
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event, separators=(',', ':'))}\n\n".encode()


def as_sse(events, done=False):
    return Answer([*map(sse, events), *[b"data: [DONE]\n\n"] * done], {"content-type": "text/event-stream"})


def aws_frame(kind, payload, message_type="event"):
    names = {
        f":{message_type}-type": kind,
        ":message-type": message_type,
        ":content-type": "application/json",
    }
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack("!BH", 7, len(value)) + value.encode()
        for name, value in names.items()
    )
    body = json.dumps(payload).encode()
    prelude = struct.pack("!II", 16 + len(headers) + len(body), len(headers))
    message = prelude + struct.pack("!I", zlib.crc32(prelude)) + headers + body
    return message + struct.pack("!I", zlib.crc32(message))


def as_frames(frames):
    return Answer(list(frames), {"content-type": "application/vnd.amazon.eventstream"})


def as_invoke_stream(events):
    return as_frames(
        aws_frame("chunk", {"bytes": base64.b64encode(json.dumps(e).encode()).decode()}) for e in events
    )


def chat_usage(total=2000, read=1024, output=50, **more):
    counts = {"prompt_tokens": total, "completion_tokens": output, "total_tokens": total + output}
    return {**counts, "prompt_tokens_details": {"cached_tokens": read}, **more}


def chat(text=TEXT, finish="stop", **members):
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": finish}
    head = {"id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": GPT}
    return {**head, "choices": [choice], "usage": chat_usage(), **members}


def chat_events(with_usage=True, text=TEXT):
    def chunk(*choices, **members):
        head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": GPT}
        return {**head, "choices": list(choices), **({"usage": None} if with_usage else {}), **members}

    return [
        chunk({"index": 0, "delta": {"role": "assistant", "content": ""}, "finish_reason": None}),
        chunk({"index": 0, "delta": {"content": text}, "finish_reason": None}),
        chunk({"index": 0, "delta": {}, "finish_reason": "stop"}),
        *[chunk(usage=chat_usage())] * with_usage,
    ]


def chat_stream(sent):
    """Like OpenAI, it sends usage only when asked."""
    return as_sse(chat_events(bool((sent.body.get("stream_options") or {}).get("include_usage"))), done=True)


def response(text=TEXT, **members):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    item = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content}
    usage = {
        "input_tokens": 2000,
        "output_tokens": 50,
        "total_tokens": 2050,
        "input_tokens_details": {"cached_tokens": 1024, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    head = {
        "id": "resp_1",
        "object": "response",
        "created_at": 1,
        "model": GPT,
        "status": "completed",
        "tools": [],
    }
    return {**head, "error": None, "output": [item], "usage": usage, **members}


def response_events(**members):
    events = [
        {
            "type": "response.created",
            "response": response(**members | {"status": "in_progress", "output": [], "usage": None}),
        },
        {"type": "response.completed", "response": response(**members)},
    ]
    return [{**event, "sequence_number": number} for number, event in enumerate(events)]


def message_usage(uncached=976, read=1024, write=0, output=50, **more):
    cache = {"cache_read_input_tokens": read, "cache_creation_input_tokens": write}
    return {"input_tokens": uncached, "output_tokens": output, **cache, **more}


def message(text=TEXT, **members):
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": CLAUDE, "stop_reason": "end_turn"}
    return {**head, "content": [{"type": "text", "text": text}], "usage": message_usage(), **members}


def message_events(text=TEXT, **delta):
    return [
        {
            "type": "message_start",
            "message": message(content=[], stop_reason=None, usage=message_usage(output=1)),
        },
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}},
        {"type": "content_block_stop", "index": 0},
        {
            "type": "message_delta",
            "delta": {"stop_reason": "end_turn", **delta},
            "usage": {"output_tokens": 50},
        },
        {"type": "message_stop"},
    ]


def gemini(part=None, finish="STOP", **members):
    candidate = {
        "content": {"role": "model", "parts": [part or {"text": TEXT}]},
        **({"finishReason": finish} if finish else {}),
    }
    usage = {
        "promptTokenCount": 2000,
        "cachedContentTokenCount": 1024,
        "candidatesTokenCount": 50,
        "totalTokenCount": 2050,
    }
    return {
        "candidates": [candidate],
        "usageMetadata": usage,
        "modelVersion": GEMINI,
        "responseId": "r1",
        **members,
    }


def gemini_events():
    return [gemini(finish=None, usageMetadata={"promptTokenCount": 2000, "totalTokenCount": 2000}), gemini()]


def interaction(**members):
    usage = {
        "total_input_tokens": 2000,
        "total_cached_tokens": 1024,
        "total_output_tokens": 30,
        "total_thought_tokens": 20,
    }
    return {"id": "int_1", "model": GEMINI, "status": "completed", "steps": [], "usage": usage, **members}


def converse(text=TEXT, **members):
    usage = {
        "inputTokens": 976,
        "outputTokens": 50,
        "totalTokens": 2050,
        "cacheReadInputTokens": 1024,
        "cacheWriteInputTokens": 0,
    }
    output = {"message": {"role": "assistant", "content": [{"text": text}]}}
    return {
        "output": output,
        "stopReason": "end_turn",
        "usage": usage,
        "metrics": {"latencyMs": 1},
        **members,
    }


def converse_frames():
    return [
        aws_frame("messageStart", {"role": "assistant"}),
        aws_frame("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": TEXT}}),
        aws_frame("contentBlockStop", {"contentBlockIndex": 0}),
        aws_frame("messageStop", {"stopReason": "end_turn"}),
        aws_frame("metadata", {"usage": converse()["usage"], "metrics": {"latencyMs": 1}}),
    ]
