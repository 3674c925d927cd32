"""The answer to a request in any format, for a stand-in provider that has decided what to bill."""

import json
import re
from typing import NamedTuple

from testbed import answers
from testbed.answers import TEXT, as_json, as_sse
from testbed.server import Answer


class Bill(NamedTuple):
    """A count that is None is left out of the answer."""

    input: int
    read: int | None
    write: int | None
    output: int = 1

    @property
    def uncached(self):
        return self.input - (self.read or 0) - (self.write or 0)

    @property
    def total(self):
        return self.input + self.output


def cached_tokens(bill):
    return {"prompt_tokens_details": {"cached_tokens": bill.read}}


class Turn(NamedTuple):
    bill: Bill
    id: str
    model: str | None
    is_stream: bool
    streams_usage: bool
    chat_cache: object  # a function of the bill that gives the cache's members of a chat usage


def is_model_call(sent):
    return _writer(sent) is not None


def answer(sent, bill, id, *, streams_usage_unasked=False, chat_cache=cached_tokens):
    named = re.search(r"/models?/([^/]+?)(:[a-z]\w+$|/)", sent.path)
    model = sent.body.get("model") or (named and named[1])
    is_asked = (sent.body.get("stream_options") or {}).get("include_usage", False)
    return _writer(sent)(
        Turn(bill, id, model, is_stream(sent), is_asked or streams_usage_unasked, chat_cache)
    )


def is_stream(sent):
    return (
        bool(sent.body.get("stream"))
        or "stream" in sent.path.rpartition("/")[2].lower()
        or "event-stream" in sent.headers.get("accept", "")
    )


def _writer(sent):
    return next((write for pattern, write in _FORMATS if re.search(f"({pattern})$", sent.path)), None)


def _present(**members):
    return {name: value for name, value in members.items() if value is not None}


def _as_lines(lines):
    return Answer(
        [json.dumps(line).encode() + b"\n" for line in lines], {"content-type": "application/x-ndjson"}
    )


def _chat_usage(turn):
    bill = turn.bill
    counts = {"prompt_tokens": bill.input, "completion_tokens": bill.output, "total_tokens": bill.total}
    return counts | ({} if bill.read is None else turn.chat_cache(bill))


def _chat(turn):
    members = {"id": turn.id, "model": turn.model, "system_fingerprint": "fp", "service_tier": "default"}
    if not turn.is_stream:
        return as_json(answers.chat(usage=_chat_usage(turn), **members))
    events = [event | members for event in answers.chat_events(turn.streams_usage)]
    if turn.streams_usage:
        events[-1]["usage"] = _chat_usage(turn)
    return as_sse(events, done=True)


def _responses_usage(bill):
    return answers.response()["usage"] | {
        "input_tokens": bill.input,
        "output_tokens": bill.output,
        "total_tokens": bill.total,
        "input_tokens_details": _present(cached_tokens=bill.read, cache_write_tokens=bill.write),
    }


def _responses(turn):
    members = {"id": turn.id, "model": turn.model, "usage": _responses_usage(turn.bill)}
    if not turn.is_stream:
        return as_json(answers.response(**members))
    created, *_, completed = answers.response_events(**members)
    place = {"item_id": "msg_1", "output_index": 0, "content_index": 0}
    return as_sse([created, {"type": "response.output_text.delta", "delta": TEXT, **place}, completed])


def _decisions(turn):
    return as_json({"model": turn.model, "answers": [], "usage": _responses_usage(turn.bill)})


def _messages(turn, as_stream=as_sse):
    bill = turn.bill
    usage = _present(**answers.message_usage(bill.uncached, bill.read, bill.write, bill.output))
    members = {"id": turn.id, "model": (turn.model or "").partition("@")[0]}
    if not turn.is_stream:
        return as_json(answers.message(usage=usage, **members))
    events = answers.message_events()
    events[0]["message"] |= {"usage": usage | {"output_tokens": 1}, **members}
    events[-2]["usage"] = {"output_tokens": bill.output}
    return as_stream(events)


def _invoke(turn):
    return _messages(turn._replace(model="claude-sonnet-4-5-20250929"), answers.as_invoke_stream)


def _converse(turn):
    bill = turn.bill
    usage = _present(
        inputTokens=bill.uncached,
        outputTokens=bill.output,
        totalTokens=bill.total,
        cacheReadInputTokens=bill.read,
        cacheWriteInputTokens=bill.write,
    )
    if not turn.is_stream:
        return as_json(answers.converse(usage=usage))
    last = answers.aws_frame("metadata", {"usage": usage, "metrics": {"latencyMs": 1}})
    return answers.as_frames([*answers.converse_frames()[:-1], last])


def _gemini(turn):
    usage = _present(
        promptTokenCount=turn.bill.input,
        candidatesTokenCount=turn.bill.output,
        totalTokenCount=turn.bill.total,
        cachedContentTokenCount=turn.bill.read or None,
    )
    members = {"responseId": turn.id, "modelVersion": turn.model}
    first = answers.gemini(finish=None, usageMetadata={}, **members)
    last = answers.gemini(usageMetadata=usage, **members)
    return as_sse([first, last]) if turn.is_stream else as_json(last)


def _conversation(turn):
    usage = _chat_usage(turn)
    if not turn.is_stream:
        entry = {"type": "message.output", "content": TEXT, "model": turn.model}
        return as_json({"conversation_id": "conv_1", "outputs": [entry], "usage": usage})
    return as_sse(
        [
            {"type": "conversation.response.started", "conversation_id": "conv_1"},
            {"type": "message.output.delta", "id": "msg_1", "content": TEXT, "model": turn.model},
            {"type": "conversation.response.done", "usage": usage},
        ]
    )


def _cohere_usage(bill):
    billed = {"input_tokens": bill.input, "output_tokens": bill.output}
    with_template = {"input_tokens": bill.input + 200, "output_tokens": bill.output + 2}
    return {"billed_units": billed, "tokens": with_template, "cached_tokens": bill.read}


def _cohere(turn):
    end = {"finish_reason": "COMPLETE", "usage": _cohere_usage(turn.bill)}
    if not turn.is_stream:
        return as_json(
            {"id": "c1", "message": {"role": "assistant", "content": [{"type": "text", "text": TEXT}]}, **end}
        )
    return as_sse(
        [
            {"type": "message-start", "id": "c1", "delta": {"message": {"role": "assistant"}}},
            {"type": "content-delta", "index": 0, "delta": {"message": {"content": {"text": TEXT}}}},
            {"type": "message-end", "delta": end},
        ]
    )


def _cohere_v1(turn):
    whole = {
        "text": TEXT,
        "generation_id": "g1",
        "finish_reason": "COMPLETE",
        "meta": _cohere_usage(turn.bill),
    }
    end = {"event_type": "stream-end", "finish_reason": "COMPLETE", "response": whole}
    return (
        _as_lines([{"event_type": "text-generation", "text": TEXT}, end])
        if turn.is_stream
        else as_json(whole)
    )


def _dashscope(turn):
    def event(finish, output):
        choice = {"finish_reason": finish, "message": {"role": "assistant", "content": TEXT}}
        usage = {
            "input_tokens": turn.bill.input,
            "output_tokens": output,
            "total_tokens": turn.bill.input + output,
            "prompt_tokens_details": {"cached_tokens": turn.bill.read},
        }
        return {"output": {"choices": [choice]}, "usage": usage, "request_id": "r1"}

    if not turn.is_stream:
        return as_json(event("stop", turn.bill.output))
    frames = [
        f"id:{number}\nevent:result\n:HTTP_STATUS/200\ndata:{json.dumps(data)}\n\n".encode()
        for number, data in enumerate(
            [event("null", 1), event("null", 2), event("stop", turn.bill.output)], 1
        )
    ]
    return Answer(frames, {"content-type": "text/event-stream;charset=UTF-8"})


def _ollama(turn):
    line = {
        "model": turn.model,
        "message": {"role": "assistant", "content": TEXT},
        "response": TEXT,
        "done": False,
    }
    counts = {
        "prompt_eval_count": turn.bill.input,
        "prompt_eval_cached_count": turn.bill.read,
        "eval_count": turn.bill.output,
    }
    last = line | counts | {"done": True, "done_reason": "stop"}
    return _as_lines([line, last]) if turn.is_stream else as_json(last)


_FORMATS = [
    (r"/chat/completions|/mistralai/models/.*Predict", _chat),
    (r"/responses", _responses),
    (r"/decisions", _decisions),
    (r"/messages|/anthropic/models/.*Predict", _messages),
    (r"/invoke(-with-response-stream)?", _invoke),
    (r"/converse(-stream)?", _converse),
    (r"/models/[^/]+:(streamG|g)enerateContent", _gemini),
    (r"/conversations", _conversation),
    (r"/v2/chat", _cohere),
    (r"/v1/chat", _cohere_v1),
    (r"/generation", _dashscope),
    (r"/api/(chat|generate)", _ollama),
]
