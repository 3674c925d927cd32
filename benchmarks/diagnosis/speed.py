"""The CPU time of diagnosis alone: reading the request, judging the call, and making the keyed sketch."""

import json
import random
import statistics
import time

from otel_cache.catalog.providers import identify
from otel_cache.diagnosis.live import Diagnoser
from otel_cache.fleet.judging import Fleet
from otel_cache.records.exchange import Exchange, Request
from otel_cache.records.usage import Usage, outcome_of
from otel_cache.sketch.decoding import decode
from otel_cache.wire.reply import Reply
from otel_cache.wire.routes import find_route
from testbed.diagnosis.provider import Provider
from testbed.diagnosis.senders import HASH_KEY
from testbed.diagnosis.world import World

HOST, MODEL, MARKER = "api.anthropic.com", "claude-sonnet-4-6", {"cache_control": {"type": "ephemeral"}}
WORLD = World(random.Random(0), Provider("messages"))


def tools(count):
    return [
        {"name": name, "description": text, "input_schema": {"type": "object", "properties": properties}}
        for name, text, properties in (WORLD.tool() for _ in range(count))
    ]


def agent_turns(has_clock=False):
    """30 tools, an 8 KB system prompt, and 10 to 50 tool calls with 2 KB results."""
    toolset, rules = tools(30), WORLD.prose(1250)
    for conversation in range(5):
        messages = [{"role": "user", "content": WORLD.prose(40)}]
        for turn in range(50):
            call_id = f"call_{conversation}_{turn}"
            call = {"type": "tool_use", "id": call_id, "name": "read", "input": {"path": f"{call_id}.py"}}
            result = {"type": "tool_result", "tool_use_id": call_id, "content": WORLD.prose(310)}
            messages += [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
            system = f"It is 09:{turn:02}:0{conversation}. " * has_clock + rules
            if turn >= 9:
                last = {"role": "user", "content": [result | MARKER]}
                marked = [{"type": "text", "text": system} | MARKER]
                yield {"tools": toolset, "system": marked, "messages": [*messages[:-1], last]}


def small_calls():
    return ({"messages": [{"role": "user", "content": WORLD.prose(8)}]} for _ in range(2000))


def changing_system(text):
    for minute in range(15):
        system = [{"type": "text", "text": f"It is 09:{minute:02}. {text}"} | MARKER]
        yield {"system": system, "messages": [{"role": "user", "content": "Hello"}]}


def changing_tool():
    toolset = tools(500)
    for version in range(15):
        toolset[250] = toolset[250] | {"description": f"Version {version}."}
        yield {"tools": toolset, "messages": [{"role": "user", "content": [{"text": "Hello"} | MARKER]}]}


def rewritten_history(length):
    texts = [WORLD.prose(30) for _ in range(length)]
    for version in range(9):
        turns = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]
        yield {"messages": turns[2 * version : length - 19 + 2 * version], **MARKER}


def table(rows):
    return "\n".join(
        f"{n},2027-01-{n % 28 + 1:02},{n * 7919 % 100_000},{n % 977 / 7:.2f}" for n in range(rows)
    )


def time_calls(bodies, is_hit):
    """Microseconds for each call, and what a fleet would get of it."""
    diagnoser, times, exported, previous = Diagnoser(names_causes=True), [], [], 0
    route, endpoint = find_route("POST", "/v1/messages").route, identify(HOST, 443, "anthropic", ())
    for now, body in enumerate(bodies):
        text = json.dumps(body)
        tokens = len(text) // 4
        read = previous if is_hit and previous < tokens else 0
        usage, previous = Usage(tokens, 1, read, (tokens - read) * ("cache_control" in text)), tokens
        request = Request("anthropic", "anthropic", route, HOST, 443, "/", MODEL, False, json.loads(text))
        exchange = Exchange(request, endpoint, None, {}, {}, None, 0, Reply())
        outcome, start = outcome_of(usage), time.thread_time()
        diagnosis = diagnoser.begin(request, exchange, now, show_text=False).conclude(
            exchange, usage, outcome, None
        )
        sketch, _ = diagnosis.sketch(HASH_KEY.encode()), diagnosis.prefix_hash(HASH_KEY.encode())
        times.append((time.thread_time() - start) * 1e6)
        exported.append((sketch, usage, outcome))
    return times, exported


def time_fleet(exported):
    fleet, start = Fleet(), time.thread_time()
    for now, (sketch, usage, outcome) in enumerate(exported):
        fleet.add(decode(sketch), now, now, usage, outcome)
    return (time.thread_time() - start) / len(exported) * 1e6


CASES = {
    "small call": (small_calls, False),
    "agent's turn": (agent_turns, True),
    "agent's turn, clock in the system prompt": (lambda: agent_turns(has_clock=True), False),
    "400 KB of prose, changed": (lambda: changing_system(WORLD.prose(62_000)), False),
    "400 KB of CSV, changed": (lambda: changing_system(table(14_500)), False),
    "500 tools, one changed": (changing_tool, False),
    "window over 1,000 messages": (lambda: rewritten_history(1000), False),
    "window over 10,000 messages": (lambda: rewritten_history(10_000), False),
}


def main():
    print(f"{'µs of CPU a call':44}{'median':>9}{'first':>9}{'in a fleet':>12}{'sketch':>8}")
    for name, (bodies, is_hit) in CASES.items():
        times, exported = time_calls(bodies(), is_hit)
        longest = max(len(sketch) for sketch, _, _ in exported)
        print(
            f"{name:44}{statistics.median(times):9,.0f}{times[0]:9,.0f}{time_fleet(exported):12,.0f}{longest:8,}"
        )
