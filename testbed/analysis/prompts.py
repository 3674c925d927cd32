"""Turns a simulated request into the body of a real one, with filler text of the right size."""

import functools
import random

from testbed.analysis.traces import head_of
from testbed.analysis.workers import marker

CHARACTERS_PER_TOKEN = 4
_WORDS = ("the", "of", "and", "with", "each", "order", "parcel", "ledger", "harbour", "ticket", "refund")


@functools.lru_cache(maxsize=4096)
def filler(seed, tokens):
    size, dice = tokens * CHARACTERS_PER_TOKEN, random.Random(str(seed))
    sentences = [" ".join(dice.choices(_WORDS, k=12)) + ". " for _ in range(min(40, tokens // 8 + 1))]
    return "".join(dice.choices(sentences, k=size // 36 + 1))[:size]


def body_of(request):
    """Each block after the head is a message."""
    lifetimes, head = dict(request.marks), head_of(request.blocks)
    parts = [
        {"type": "text", "text": filler(block.id, block.tokens)}
        | (marker(lifetimes[index]) if index in lifetimes else {})
        for index, block in enumerate(request.blocks)
    ]
    roles = ["assistant" if block.role == "assistant" else "user" for block in request.blocks]
    messages = [
        {"role": role, "content": [part]} for role, part in zip(roles[head:], parts[head:], strict=True)
    ]
    return {"model": request.model, "messages": messages} | ({"system": parts[:head]} if head else {})
