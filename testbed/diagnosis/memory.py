"""The memory that one process's diagnosis holds once its history is full."""

import gc
import tracemalloc

from testbed.diagnosis.senders import Process

URL = "https://openrouter.ai/api/v1/chat/completions"
MARKER = {"cache_control": {"type": "ephemeral"}}
ANSWER = {"usage": {"prompt_tokens": 90_000, "prompt_tokens_details": {"cache_write_tokens": 90_000}}}


def _say(role, text, **members):
    return {"role": role, "content": text, **members}


TRAFFIC = {  # enough calls to fill the history, and the messages of each
    "long conversations": (2400, lambda n: [_say("user", f"{n} {m}") for m in range(50)]),
    "short requests": (12_000, lambda n: [_say("user", f"Question number {n}")]),
    "markers": (3200, lambda n: [_say("user", f"{n} {m}", **MARKER) for m in range(20)]),
    "new system prompts": (
        800,
        lambda n: [_say("system", ". ".join(f"At 10:{m} on {n}" for m in range(10, 210)))],
    ),
    "kept text": (800, lambda n: [_say("user", f"{n} words" * 4000)]),
}


def bytes_held(kind, scale=1):
    """The most between any two calls, of which a `scale`th are made."""
    count, messages = TRAFFIC[kind]
    process, held = Process(show_text=kind == "kept text", hash_key=None), []
    process.start(URL, {"model": "anthropic/claude-sonnet-4.6", "messages": messages(-1)})(ANSWER)
    gc.collect(0)
    tracemalloc.start()
    try:
        for number in range(count // scale):
            process.start(URL, {"model": "anthropic/claude-sonnet-4.6", "messages": messages(number)})(ANSWER)
            held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    return max(held)


def main():
    for kind in TRAFFIC:
        print(f"{kind:24}{bytes_held(kind) / 1e6:6.1f} MB")
