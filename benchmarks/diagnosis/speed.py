"""The CPU time of pricing, judging and sketching a call without an SDK, and of analysing it later."""

import json
import random
import statistics
import time

from otel_cache.fleet.analysis import analyse
from otel_cache.report.calls import IncomingCall
from testbed import answers
from testbed.diagnosis.provider import Provider
from testbed.diagnosis.senders import Process
from testbed.diagnosis.world import World

URL, MODEL = "https://api.anthropic.com/v1/messages", "claude-sonnet-4-6"
MARKER = {"cache_control": {"type": "ephemeral"}}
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
    """Microseconds for each call, and its record."""
    process, times, records, previous = Process(), [], [], 0
    for now, body in enumerate(bodies):
        text = json.dumps(body | {"model": MODEL})
        tokens = len(text) // 4
        read = previous if is_hit and previous < tokens else 0
        written, previous = (tokens - read) * ("cache_control" in text), tokens
        answer = answers.message(usage=answers.message_usage(tokens - read - written, read, written))
        request = json.loads(text)
        start = time.thread_time()
        records.append(process.start(URL, request, now)(answer).record)
        times.append((time.thread_time() - start) * 1e6)
    return times, records


def time_fleet(records):
    start = time.thread_time()
    analyse(map(IncomingCall, records))
    return (time.thread_time() - start) / len(records) * 1e6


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
        times, records = time_calls(bodies(), is_hit)
        longest = max(len(record.sketch) for record in records)
        print(
            f"{name:44}{statistics.median(times):9,.0f}{times[0]:9,.0f}{time_fleet(records):12,.0f}{longest:8,}"
        )
