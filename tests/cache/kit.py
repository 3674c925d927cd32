"""Calls with the usage that a test chooses, sent through diagnosis without an SDK."""

import functools
import random

from otel_cache.fleet.stability import instability
from testbed.diagnosis.senders import Process

ANTHROPIC = "https://api.anthropic.com/v1/messages"
CHAT, RESPONSES = "https://api.openai.com/v1/chat/completions", "https://api.openai.com/v1/responses"
OPENROUTER = "https://openrouter.ai/api/v1/chat/completions"
OWN_SERVER = "https://llm.example/v1/chat/completions"
SONNET = "claude-sonnet-4-6"
MARKER = {"cache_control": {"type": "ephemeral"}}
BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}
_WORDS = [
    "the",
    "of",
    "and",
    "parcel",
    "ledger",
    "harbour",
    "ticket",
    "refund",
    "garden",
    "window",
    "early",
    "keep",
]


@functools.cache
def prose(seed, length):
    generator, text = random.Random(seed), ""
    while len(text) < length:
        text += " ".join(generator.choices(_WORDS, k=generator.randint(8, 16))).capitalize() + ". "
    return text[:length]


RULES = prose("rules", 12_000)


def block(text, **members):
    return {"type": "text", "text": text, **members}


def marked(text, **marker):
    return [block(text, cache_control={"type": "ephemeral", **marker})]


def say(role, content, **members):
    return {"role": role, "content": content, **members}


def user(content):
    return say("user", content)


def turns(count, seed="", question=300, answer=4000):
    """That many questions, with an answer after each but the last."""
    pairs = (
        (user(prose(f"{seed}q{n}", question)), say("assistant", prose(f"{seed}a{n}", answer)))
        for n in range(count)
    )
    return [message for pair in pairs for message in pair][:-1]


def marking_last(messages):
    return [*messages[:-1], user(marked(messages[-1]["content"]))]


def tool(name, description=None):
    return {"name": name, "description": description or prose(name, 900), "input_schema": {"type": "object"}}


def bedrock(model, operation="converse", region="us-east-1"):
    return f"https://bedrock-runtime.{region}.amazonaws.com/model/{model}/{operation}"


def gemini(model, host="generativelanguage.googleapis.com"):
    return f"https://{host}/v1/models/{model}:generateContent"


def characters(value):
    if isinstance(value, dict):
        return sum(characters(item) for key, item in value.items() if key not in ("role", "type", "model"))
    if isinstance(value, list):
        return sum(map(characters, value))
    return len(value) if isinstance(value, str) else 0


def response(url, total, read, write):
    plain, details = total - read - (write or 0), {"cached_tokens": read, "cache_write_tokens": write}
    if url.endswith("/messages"):
        usage = {"input_tokens": plain, "cache_read_input_tokens": read, "cache_creation_input_tokens": write}
    elif url.endswith("/converse"):
        usage = {"inputTokens": plain, "cacheReadInputTokens": read, "cacheWriteInputTokens": write}
    elif url.endswith("/responses"):
        usage = {"input_tokens": total, "input_tokens_details": details}
    elif url.endswith(":generateContent"):
        return {"usageMetadata": {"promptTokenCount": total, "cachedContentTokenCount": read}}
    else:
        usage = {"prompt_tokens": total, "prompt_tokens_details": details}
    return {"usage": usage | {"output_tokens": 1, "outputTokens": 1, "completion_tokens": 1}}


class Traffic:
    """The calls of one process. A token is four characters, unless `total` says otherwise."""

    def __init__(self, show_text=False):
        self.process, self.now, self.settled = Process(show_text), 0.0, []

    def send(self, url, body, read=0, write=None, total=None, after=5, reply=None, **options):
        """Returns the miss. `write="rest"` writes all that was not read."""
        self.now += after
        total = total or characters(body) // 4
        answer = response(url, total, read, total - read if write == "rest" else write) | (reply or {})
        self.settled.append(self.process.start(url, body, self.now, **options)(answer))
        return self.settled[-1].record.miss

    def claude(self, messages, system=None, read=0, write="rest", members=None, url=ANTHROPIC, **options):
        body = {"model": SONNET, "system": marked(RULES) if system is None else system, "messages": messages}
        return self.send(url, body | (members or {}), read, write, **options)

    def chat(self, messages, system=RULES, model="gpt-5.4", members=None, url=CHAT, **options):
        opening = [say("system", system)] if system else []
        return self.send(
            url, {"model": model, "messages": [*opening, *messages], **(members or {})}, **options
        )

    @property
    def instability(self):
        return instability(self.settled)


def fault(miss):
    """The reason, if it is a fault."""
    return miss.reason if miss and miss.lost_tokens is not None else None
