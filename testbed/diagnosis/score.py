"""Runs the scenarios and counts what diagnosis got right."""

import collections
import random
from dataclasses import dataclass, field

from testbed.diagnosis.apis import APIS
from testbed.diagnosis.faults import FAULTS
from testbed.diagnosis.healthy import HEALTHY
from testbed.diagnosis.provider import Provider
from testbed.diagnosis.senders import through_the_sdk
from testbed.diagnosis.world import World

CHUNK = 64
_CHANCE_MATCH = 2  # two random texts may begin with the same letters


@dataclass
class Score:
    faults: dict = field(default_factory=lambda: collections.defaultdict(collections.Counter))
    healthy_calls: int = 0
    false_alarms: list = field(default_factory=list)
    mistakes: list = field(default_factory=list)

    def total(self, key):
        return sum(counts[key] for counts in self.faults.values())


def _judge(score, name, seed, expected, miss):
    counts = score.faults[name]
    right = miss is not None and miss.reason == expected.reason
    counts.update(injected=1, reason=right)
    if expected.location:
        near = expected.offset is None or (right and -_CHANCE_MATCH <= expected.offset - miss.offset <= CHUNK)
        right = right and miss.location == expected.location and near
        counts.update(placed=1, place=right)
    if expected.hint or (miss and miss.hint):
        right = right and miss.hint == expected.hint
        counts.update(hinted=1, hint=right)
    if not right:
        score.mistakes.append(f"{seed}: {expected} but {miss}")


def run(rounds, seed=0, sender=through_the_sdk, apis=APIS):
    """The scenarios of one API share one history, as a process's features do."""
    score = Score()
    for api in apis:
        provider = Provider(api)
        with sender(provider) as (send, records):

            def play(scenario, label, provider=provider, send=send, records=records):
                before = len(records)
                return scenario(World(random.Random(label), provider, send)), records[before:]

            for number in range(rounds):
                for name, (scenario, on_apis) in FAULTS.items():
                    if api in on_apis:
                        expected, calls = play(scenario, label := f"{seed} {api} {name} {number}")
                        _judge(score, name, label, expected, calls[expected.call].miss)
                for name, scenario in HEALTHY.items():
                    _, calls = play(scenario, label := f"{seed} {api} {name} {number}")
                    score.healthy_calls += len(calls)
                    score.false_alarms += [
                        f"{label}: {c.miss}" for c in calls if c.miss and c.miss.reason != "first_seen"
                    ]
    return score
