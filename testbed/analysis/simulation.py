"""Anthropic's prompt cache, simulated from its documented rules. It shares no code with otel_cache."""

import re
from collections import defaultdict
from typing import NamedTuple

READ, WRITE = 0.1, {300: 1.25, 3600: 2.0}  # of the input price, writes by lifetime
LOOK_BACK = 20  # blocks
PING_EARLY = 10  # seconds before the lifetime ends


class Block(NamedTuple):
    id: object  # stands for the whole prompt up to the block's end
    tokens: int
    role: str


PING_QUESTION = Block("ping", 20, "user")


class Request(NamedTuple):
    time: float
    session: str
    model: str
    blocks: tuple[Block, ...]
    marks: tuple[tuple[int, int], ...]  # the index of a block, and a lifetime
    real: "Counts | None" = None  # what a real provider reported
    is_cold: bool = False  # a real provider missed where its rules promise a hit


class Counts(NamedTuple):
    read: int
    written: dict[int, int]  # by lifetime
    uncached: int

    @property
    def cost(self):
        """In tokens at the input price."""
        writes = sum(WRITE[lifetime] * tokens for lifetime, tokens in self.written.items())
        return READ * self.read + writes + self.uncached


def minimum(model):
    if re.search(r"opus-4-[56]|haiku-4-5", model):
        return 4096
    return 2048 if "3-5-haiku" in model else 1024


class Cache:
    def __init__(self):
        self._entries = defaultdict(dict)  # by model, then block id: the last use and the lifetime

    def send(self, request):
        entries, now, ends = self._entries[request.model], request.time, [0]
        if request.is_cold:
            entries.clear()
        for block in request.blocks:
            ends.append(ends[-1] + block.tokens)
        marks = [mark for mark in request.marks if ends[mark[0] + 1] >= minimum(request.model)]
        searched = {index for mark, _ in marks for index in range(max(0, mark + 1 - LOOK_BACK), mark + 1)}
        alive = [index for index in searched if sum(entries.get(request.blocks[index].id, (-1,))) >= now]
        done = read = ends[max(alive) + 1] if alive else 0
        if alive:
            hit = request.blocks[max(alive)].id
            entries[hit] = now, entries[hit][1]
        written = defaultdict(int)
        for index, lifetime in marks:
            entries[request.blocks[index].id] = now, lifetime
            written[lifetime] += max(0, ends[index + 1] - done)
            done = max(done, ends[index + 1])
        return Counts(read, dict(written), ends[-1] - done)


def with_pings(requests, most):
    """Up to `most` repeats of each marked prefix, until it is sent again or its session goes on."""
    pings, next_time = [], defaultdict(lambda: float("inf"))
    for request in reversed(requests):
        prefix = request.blocks[: request.marks[-1][0] + 1] if request.marks else ()
        if sum(block.tokens for block in prefix) < minimum(request.model):
            continue
        keys = (request.model, "session", request.session), (request.model, "prefix", prefix[-1].id)
        until, pause = min(next_time[key] for key in keys), request.marks[-1][1] - PING_EARLY
        times = [request.time + pause * number for number in range(1, most + 1)]
        ping = request._replace(blocks=(*prefix, PING_QUESTION), is_cold=False)
        pings += [ping._replace(time=time) for time in times if time < until]
        next_time.update(dict.fromkeys(keys, request.time))
    return sorted([*requests, *pings], key=lambda request: request.time)


def cost_of(requests):
    cache = Cache()
    return sum(cache.send(request).cost for request in requests)
