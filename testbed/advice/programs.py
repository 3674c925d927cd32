"""Random programs, each with the switches that a developer would turn to follow the advice."""

import copy
import random
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import NamedTuple

from testbed.diagnosis.apis import PARAMS, Ask, Turn
from testbed.diagnosis.provider import Provider
from testbed.diagnosis.world import World

LATENCY = 2  # seconds until an answer begins
_SUMMARISE = "Summarise the conversation so far."


class Sent(NamedTuple):
    time: float
    agent: str
    conversation: int
    ask: Ask


@dataclass(frozen=True)
class Program:
    api: str
    seed: str
    shape: str
    pauses: tuple  # seconds, one of which comes before each call
    marks_system: bool = True
    marks_end: bool = True
    ttl: str | None = None
    has_system: bool = True
    has_option: bool = False
    has_clock: bool = False
    cuts_every: int = 1  # turns
    sends_one_first: bool = False
    continues_for_summary: bool = False

    @classmethod
    def at_random(cls, api, seed, lifetimes):
        dice = random.Random(seed)
        pauses = dice.choice([(10, 40), (10, 40, 40, 450), (400, 900), (30, 2500), (5000,)])
        shape, ttl = dice.choice(list(_SHAPES)), dice.choice([None, None, *lifetimes])
        switches = [dice.random() < chance for chance in (0.6, 0.6, 0.85, 0.25, 0.3)]
        return cls(api, seed, shape, pauses, *switches[:2], ttl, *switches[2:])

    def calls(self):
        world = World(random.Random(self.seed), Provider(self.api))
        feature = replace(world.feature(), marks_system=self.marks_system, marks_end=self.marks_end)
        if not self.has_system:
            feature.system, feature.tools = [], [world.tool() for _ in range(24)]
        if self.has_option and self.api in PARAMS:
            feature.params = PARAMS[self.api][0]
        calls = sorted(_SHAPES[self.shape](self, world, feature), key=lambda sent: sent.time)
        for sent in calls:
            is_summary = sent.ask.turns[-1].texts == [_SUMMARISE]  # it repeats the request before it
            stamp = datetime(2027, 1, 4) + timedelta(seconds=sent.time - 2 * LATENCY * is_summary)
            if self.has_clock and sent.agent == "main" and sent.ask.system:
                sent.ask.system = [f"It is {stamp:%Y-%m-%d %H:%M:%S.%f}. {sent.ask.system[0]}"]
        return list(_one_first(calls)) if self.sends_one_first else calls


def _one_first(calls):
    answered = 0
    for sent in calls:
        yield sent._replace(time=max(sent.time, answered))
        answered = sent.time + LATENCY + 0.1 if sent.time >= answered else answered


def _turns(program, world, feature, conversations, turns):
    """Yields the time, the conversation's number, and the conversation, which the caller may edit."""
    for number in range(conversations):
        ask, time = world.opened(feature), 25.0 * number
        for _ in range(turns):
            yield time, number, ask
            world.extend(ask)
            time += world.random.choice(program.pauses) + world.random.random()


def _conversations(program, world, feature):
    for time, number, ask in _turns(program, world, feature, 3, 6):
        yield Sent(time, "main", number, copy.deepcopy(ask))


def _window(program, world, feature):
    for time, number, ask in _turns(program, world, feature, 1, 20):
        dropped = max(0, len(ask.turns) // 2 - 4) // program.cuts_every * program.cuts_every
        yield Sent(time, "main", number, copy.deepcopy(replace(ask, turns=ask.turns[2 * dropped :])))


def _summaries(program, world, feature):
    for time, number, ask in _turns(program, world, feature, 3, 6):
        yield Sent(time, "main", number, copy.deepcopy(ask))
        if len(ask.turns) == 11:
            summary = copy.deepcopy(ask)
            summary.turns.append(Turn("user", [_SUMMARISE]))
            if not program.continues_for_summary:
                pasted = "\n".join(text for turn in summary.turns for text in turn.texts)
                summary = Ask(
                    ["You write summaries."], [], [Turn("user", [pasted])], 0, {}, ask.key, False, False
                )
            yield Sent(
                time + 2 * LATENCY, "main" if program.continues_for_summary else "summary", number, summary
            )


def _questions(program, world, feature):
    time, document = 0, [Turn("user", [world.prose(1500)])] * (world.random.random() < 0.5)
    for number in range(14):
        ask = world.opened(feature, world.prose(30, 700))
        ask.turns[:0] = copy.deepcopy(document)
        yield Sent(time := time + world.random.choice(program.pauses), "main", number, ask)


def _fan_out(program, world, feature):
    for burst in range(3):
        for number in range(5):
            yield Sent(burst * 50_000 + number / 100, "main", 5 * burst + number, world.opened(feature))


_SHAPES = {shape.__name__[1:]: shape for shape in (_conversations, _window, _summaries, _questions, _fan_out)}
