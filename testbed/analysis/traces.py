"""Reads traces that hold times, sizes and block ids, and no text.

A trace is gzipped JSON Lines, with one request a line in time order:

    scope, session       the requests that share a cache and a clock, and the conversation
    t, model             the start in seconds, and the model
    prefix               the id of the deepest block that an earlier line defined, or 0. An id stands for
                         the whole prompt up to its block's end.
    add                  the blocks after that one, each as [id, tokens] or [id, tokens, role]
    marks                optional: each marker as [index of its block, lifetime in seconds]
    input, read, write   optional: the provider's real counts

They were converted from these files on GitHub, at the commits that docs/benchmarks.md gives:

    weka           callanjfox/kv-cache-tester, traces/
    mooncake       kvcache-ai/Mooncake, FAST25-release/traces/conversation_trace.jsonl
    pi             badlogic/pi-mono, packages/coding-agent/test/fixtures/large-session.jsonl
    claude_trace   badlogic/lemmy, apps/claude-trace/test/test-traffic.jsonl
"""

import gzip
import json

from testbed.analysis.simulation import Block, Cache, Counts, Request

_DEFAULT_MODEL = "claude-sonnet-4-5"
_BETWEEN_SCOPES = 86_400  # seconds; scopes share no clock and no cache
_HEAD = ("tools", "system")


def read_trace(path, every=1):
    """Every so-manieth scope, one after another. Requests with no markers of their own get the usual two."""
    known, scopes = {0: ()}, {}
    with gzip.open(path) as lines:
        for line in map(json.loads, lines):
            blocks = known[line["prefix"]]
            for block_id, tokens, *role in line["add"]:
                blocks = known[block_id] = (*blocks, Block(block_id, tokens, role[0] if role else "user"))
            if blocks:
                scopes.setdefault(line["scope"], []).append(_request(line, blocks))
    requests, start = [], 0
    for scope in list(scopes.values())[::every]:
        requests += [request._replace(time=start + request.time) for request in _anchored(scope)]
        start = requests[-1].time + _BETWEEN_SCOPES
    return requests


def head_of(blocks):
    """The number of blocks in the tools and the system prompt. The last block is always a message."""
    return max((index + 1 for index, block in enumerate(blocks[:-1]) if block.role in _HEAD), default=0)


def _request(line, blocks):
    usual = [(end - 1, 300) for end in (head_of(blocks), len(blocks)) if end]
    real = None
    if "read" in line:
        real = Counts(line["read"], {300: line["write"]}, line["input"] - line["read"] - line["write"])
    session, marks = line.get("session", str(blocks[-1].id)), tuple(map(tuple, line.get("marks", usual)))
    return Request(line["t"], session, line.get("model", _DEFAULT_MODEL), blocks, marks, real)


def _anchored(requests):
    """A real total miss, where the rules promise a hit, stays a miss under every change."""
    cache = Cache()
    for request in requests:
        if request.real and cache.send(request).read and not request.real.read:
            request = request._replace(is_cold=True)
        yield request
