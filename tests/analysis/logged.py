"""A short conversation for the tests of logs. The time in its system prompt breaks the cache."""

import json
import random

from testbed import formats
from testbed.analysis.logs import bedrock_record, har_entry
from testbed.answers import CLAUDE
from testbed.server import Sent

ANTHROPIC = "https://api.anthropic.com/v1/messages"
ON_BEDROCK = f"global.anthropic.{CLAUDE}"
MARKER = {"cache_control": {"type": "ephemeral"}}
_WORDS = random.Random(0).choices(["SECRET", "prompt", "naïve", "words", "of", "it.", "😀"], k=2400)
PROSE = " ".join(_WORDS)
WRITE, READ = formats.Bill(4003, 0, 4000, 50), formats.Bill(4003, 4000, 0, 50)


def request(turn=0, *, has_clock=True, **members):
    system = f"It is 2027-01-04T09:{turn:02}:00Z. " * has_clock + PROSE
    texts = [f"SECRET message number {n} of this talk." for n in range(2 * turn + 1)]
    messages = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]
    body = {"model": CLAUDE, "max_tokens": 99, "system": [{"type": "text", "text": system, **MARKER}]}
    return body | {"messages": messages} | members


def answer(url, body, bill, id):
    return formats.answer(Sent(url, {}, json.dumps(body).encode()), bill, id)


def entry(seconds, body, bill=WRITE, url=ANTHROPIC, **options):
    return har_entry(seconds, url, body, answer(url, body, bill, f"msg_{seconds}"), **options)


def entries(**options):
    return [entry(60 * turn, request(turn, stream=turn == 1), **options) for turn in range(3)]


def record(seconds, body, bill=WRITE, operation="InvokeModel", model=ON_BEDROCK, **members):
    """`body` is for the Messages API."""
    counts = {"inputTokenCount": bill.uncached}
    if operation != "InvokeModel":
        counts |= {"cacheReadInputTokenCount": bill.read, "cacheWriteInputTokenCount": bill.write}
    if operation.startswith("Converse"):
        system = [{"text": body["system"][0]["text"]}, {"cachePoint": {"type": "default"}}]
        messages = [{"role": m["role"], "content": [{"text": m["content"]}]} for m in body["messages"]]
        body, url = {"system": system, "messages": messages}, f"/model/{model}/converse"
    else:
        body, url = body | {"stream": operation != "InvokeModel"}, ANTHROPIC
    text = b"".join(answer(url, body, bill, f"msg_{seconds}")).decode()
    events = [json.loads(line[5:]) for line in text.splitlines() if line.startswith("data:")]
    logged = bedrock_record(seconds, operation, model, body, events or json.loads(text), counts, **members)
    logged["output"]["outputTokenCount"] = bill.output
    return logged


def records(**options):
    return [record(60 * turn, request(turn), **options) for turn in range(3)]


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    content = content if isinstance(content, str | bytes) else json.dumps(content)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def assert_is_the_conversation(result):
    assert result.status == 0, result.err
    total = result.report["total"]
    assert (total["calls"], total["cache_write"], total["output_tokens"]) == (3, 12_000, 150)
    assert round(total["cost"], 6) == round(3 * (3 * 3 + 4000 * 3.75 + 50 * 15) / 1e6, 6)
    causes = [(c["reason"], c["location"], c["hint"], c["calls"]) for c in result.report["causes"]]
    assert ("system_changed", "system[0]", "timestamp", 2) in causes
