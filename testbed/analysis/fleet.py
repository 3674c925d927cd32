"""A fleet of agents with planted faults. The truth is what the same traffic costs without the fault."""

import functools
import itertools
import json
import random
from datetime import datetime, timedelta
from typing import NamedTuple

from testbed.analysis.prompts import CHARACTERS_PER_TOKEN, filler
from testbed.analysis.simulation import Block, Cache, Request
from testbed.analysis.workers import Job, in_a_process, marker

MODEL, PRICE = "claude-sonnet-4-5", 3e-6  # USD for a token of input
# Each feature of the fleet, with the reason that its faulty calls should get.
FEATURES = {
    "healthy": None,
    "clock": "system_changed",
    "tool-order": "tools_changed",
    "window": "history_trimmed",
    "rewrite": "messages_changed",
    "unmarked": "not_marked",
    "slow": "expired",
}
_WINDOW = 5  # messages


class Turn(NamedTuple):
    time: float
    feature: str
    conversation: int
    number: int
    worker: int
    version: str = "1.0"
    has_fault: bool = True  # that of its feature


class Truth(NamedTuple):
    faulty_calls: int
    lost_cost: float


def plan(workers, conversations=6, turns=6, features=FEATURES, start=0, seconds=200):
    """Turns go to workers at random. With `workers` of None, each has a process of its own."""
    dice, planned, numbers = random.Random(start), [], itertools.count()
    for feature, conversation in itertools.product(features, range(start, start + conversations)):
        time = start + dice.uniform(0, seconds)
        for number in range(turns):
            worker = dice.randrange(workers) if workers else next(numbers)
            planned.append(Turn(time, feature, conversation, number, worker))
            time += dice.uniform(400, 800) if feature == "slow" else dice.uniform(5, 40)
    return sorted(planned)


def body_of(turn):
    feature, fault = turn.feature, turn.feature if turn.has_fault else None
    tools = [
        {
            "name": f"{feature}_{n}",
            "description": filler((feature, n), 120),
            "input_schema": {"type": "object"},
        }
        for n in range(8)
    ]
    system = filler(feature, 2500)
    messages = [
        {
            "role": ("user", "assistant")[n % 2],
            "content": [_text(filler((feature, turn.conversation, n), (700, 150)[n % 2]))],
        }
        for n in range(2 * turn.number + 1)
    ]
    if fault == "clock":
        system = f"It is {datetime(2027, 1, 4, 9) + timedelta(seconds=turn.time):%F %T}. {system}"
    elif fault == "tool-order":
        random.Random(turn.worker).shuffle(tools)
    elif fault == "window":
        messages = messages[-_WINDOW:]
    elif fault == "rewrite" and turn.number:
        messages[0]["content"][0]["text"] += f" Turns so far: {turn.number}."
    lifetime = 3600 if feature == "slow" and not fault else 300
    if fault != "unmarked":
        messages[-1]["content"][-1] |= marker(lifetime)
    return {
        "model": MODEL,
        "tools": tools,
        "system": [_text(system) | marker(lifetime)],
        "messages": messages,
    }


def _text(text):
    return {"type": "text", "text": text}


def as_simulated(turn, body):
    parts = [*body["tools"], *body["system"], *(message["content"][0] for message in body["messages"])]
    blocks, marks, prefix = [], [], None
    for index, part in enumerate(parts):
        text = part.get("text") or json.dumps(part)
        prefix = hash((prefix, text))
        blocks.append(Block(prefix, len(text) // CHARACTERS_PER_TOKEN, "user"))
        if "cache_control" in part:
            marks.append((index, 300 if part["cache_control"]["ttl"] == "5m" else 3600))
    return Request(turn.time, str(turn.conversation), MODEL, tuple(blocks), tuple(marks))


def counts_of(turns):
    cache = Cache()
    return [cache.send(as_simulated(turn, body_of(turn))) for turn in turns]


def truth_of(turns):
    """A call loses what the call without the fault read and it did not, but no more than it sent again."""
    without_faults = [turn._replace(has_fault=False) for turn in turns]
    truth = dict.fromkeys(FEATURES, Truth(0, 0))
    for turn, real, fixed in zip(turns, counts_of(turns), counts_of(without_faults), strict=True):
        written = sum(real.written.values())
        lost = written + real.uncached - sum(fixed.written.values()) - fixed.uncached
        if lost >= 256:
            calls, cost = truth[turn.feature]
            truth[turn.feature] = Truth(calls + 1, cost + PRICE * (0.9 * lost + 0.25 * min(lost, written)))
    return truth


def run(turns, exporter, **options):
    """The provider's answers are worked out first, so that the workers can run one after another."""
    by_worker = {}
    for turn, counts in zip(turns, counts_of(turns), strict=True):
        by_worker.setdefault((turn.version, turn.worker), []).append((turn, counts))
    for (version, _), share in by_worker.items():
        resource = {"service.name": "support", "service.version": version}
        in_a_process(functools.partial(_jobs, share), exporter, resource, **options)


def _jobs(share):
    return (Job(turn.time, body_of(turn), counts, {"feature": turn.feature}) for turn, counts in share)
