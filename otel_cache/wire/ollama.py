"""Ollama's own API, which streams JSON Lines unless it is told not to."""

from otel_cache.records.usage import Usage
from otel_cache.wire import prompts, responses
from otel_cache.wire.base import Format, Route
from otel_cache.wire.fields import Json, counts, name
from otel_cache.wire.reply import Reply

_READ = "prompt_eval_cached_count"  # a part of prompt_eval_count, which older servers do not send
_COUNTS = {"prompt_eval_count": "input", "eval_count": "output", _READ: "read"}


def absorb(reply: Reply, line: Json) -> None:
    reply.model = reply.model or name(line.get("model"))
    if line.get("done"):
        reply.usage.update(counts(line, _COUNTS))
        reply.finish(line.get("done_reason"))
    elif "error" in line:
        reply.fail(line["error"])


def usage(reply: Reply, _known_provider: bool) -> Usage:
    raw = reply.usage
    return Usage(
        input_tokens=raw.get("input"),
        output_tokens=raw.get("output"),
        cache_read=raw.get("read"),
        read_field=_READ if "read" in raw else None,
    )


def _generate_prompt(body: Json) -> prompts.Prompt:
    return prompts.Prompt(
        system=[("system", body["system"])] if body.get("system") else (),
        messages=[{"role": "user", "content": body.get("prompt"), "images": body.get("images")}],
        messages_path="prompt",
        history_on_server=bool(body.get("context")),  # earlier turns, as token ids
    )


OLLAMA = Format("ollama", absorb, usage, prompts.chat, json_lines=True)
GENERATE = Format("ollama_generate", absorb, usage, _generate_prompt, json_lines=True)
SYSTEM_ONE = Format("ollama_system_one", Reply.take, responses.usage)

ROUTES = (
    Route("POST", r"/api/chat", OLLAMA, "chat", "ollama", ("messages",), streams_by_default=True),
    Route(
        "POST", r"/api/generate", GENERATE, "text_completion", "ollama", ("prompt",), streams_by_default=True
    ),
    Route("POST", r"/v1/systemone", SYSTEM_ONE, "decide", "ollama", ("questions",)),
)
