"""Makes the spans of a large fleet from those of a small real one.

A clone of a conversation has its prompts and pauses. Each hash that no other conversation had is changed,
so its history is new. The simulated cache then answers all the clones in time order.
"""

import base64
import collections
import itertools
import json
import random
import re
import subprocess
from array import array
from typing import NamedTuple

import msgspec

from testbed.analysis import fleet
from testbed.analysis.simulation import Cache, Request
from testbed.analysis.workers import START
from testbed.programs import ROOT

_TEMPLATES = 6  # conversations of each feature
_PROCESSES, _SECONDS_A_CALL = 300, 2
_DIGIT = "[A-Za-z0-9+/]"
_BASE_64 = re.compile(rf'(?<=")((?:{_DIGIT}{{16}})*(?:{_DIGIT}{{6}}==|{_DIGIT}{{11}}=|{_DIGIT}{{16}}))(?=")')
_ORIGIN = re.compile(r'(?<=^1:\[\[)\d+,\d+|(?<="process":)\d+,"sequence":\d+')
# The release at hand must be the one that is imported, so the testbed comes last on its path.
_MAKE = """
import functools, json, sys
sys.path.append(sys.argv[1])
from testbed.analysis import fleet, workers
turns = [fleet.Turn(*turn) for turn in json.load(sys.stdin)]
fleet.run(turns, functools.partial(workers.FileExporter, sys.argv[2]))
"""


class Template(NamedTuple):
    """One turn."""

    time: float  # since its conversation began
    batch: dict  # OTLP's, with its one span
    pieces: list  # of its sketch: text, or hashes with 1 for each that is the conversation's own
    request: Request
    own_blocks: set


class Clone(NamedTuple):
    time: float
    number: int
    template: Template

    def request(self, lifetime=None):
        request, own = self.template.request, self.template.own_blocks
        blocks = [
            each._replace(id=each.id ^ self.number) if each.id in own else each for each in request.blocks
        ]
        marks = [(index, lifetime or asked) for index, asked in request.marks]
        return request._replace(time=self.time, blocks=blocks, marks=marks)


def templates(python, path, turns):
    """For each feature, its conversations. `python` has the release that is to make their spans."""
    planned = fleet.plan(4, _TEMPLATES, turns)
    subprocess.run([python, "-I", "-c", _MAKE, ROOT, path], input=json.dumps(planned).encode(), check=True)
    batches = [json.loads(line)["resourceSpans"][0] for line in path.read_text().splitlines()]
    batches.sort(key=lambda batch: int(_span(batch)["startTimeUnixNano"]))
    sketches = [_BASE_64.split(_values(batch)["otel_cache.sketch"]["stringValue"]) for batch in batches]
    requests = [fleet.as_simulated(turn, fleet.body_of(turn)) for turn in planned]
    users = collections.defaultdict(set)
    for turn, pieces, request in zip(planned, sketches, requests, strict=True):
        for key in itertools.chain(*map(_hashes, pieces[1::2]), (block.id for block in request.blocks)):
            users[key].add((turn.feature, turn.conversation))
    found, began = collections.defaultdict(lambda: collections.defaultdict(list)), {}
    for turn, batch, pieces, request in zip(planned, batches, sketches, requests, strict=True):
        pieces[1::2] = [
            (hashes, [len(users[each]) == 1 for each in hashes]) for hashes in map(_hashes, pieces[1::2])
        ]
        time = turn.time - began.setdefault((turn.feature, turn.conversation), turn.time)
        own = {block.id for block in request.blocks if len(users[block.id]) == 1}
        found[turn.feature][turn.conversation].append(Template(time, batch, pieces, request, own))
    return {feature: list(conversations.values()) for feature, conversations in found.items()}


def cloned(conversations, count, seconds, turns=None, seed=0):
    """So many conversations, which begin within `seconds`."""
    dice = random.Random(seed)
    for number in dice.sample(range(1, 2**32), count):
        began = dice.uniform(0, seconds)
        yield from (Clone(began + each.time, number, each) for each in dice.choice(conversations)[:turns])


def in_order(clones):
    return sorted(clones, key=lambda clone: clone.time)


def write(clones, path):
    """`clones` are in order."""
    cache, dice, sequences = Cache(), random.Random(0), collections.defaultdict(itertools.count)
    with path.open("wb") as file:
        for clone in clones:
            batch, process = clone.template.batch, dice.randrange(_PROCESSES)
            values, start = _values(batch), round((START + clone.time) * 1e9)
            values["otel_cache.sketch"]["stringValue"] = _sketch(clone, process, next(sequences[process]))
            _set_counts(values, cache.send(clone.request()))
            _span(batch).update(
                traceId=dice.randbytes(16).hex(),
                startTimeUnixNano=str(start),
                endTimeUnixNano=str(start + _SECONDS_A_CALL * 10**9),
            )
            file.write(msgspec.json.encode({"resourceSpans": [batch]}) + b"\n")
    return path


def _span(batch):
    return batch["scopeSpans"][0]["spans"][0]


def _values(batch):
    return {pair["key"]: pair["value"] for pair in _span(batch)["attributes"]}


def _hashes(text):
    return array("I", base64.b64decode(text))


def _sketch(clone, process, sequence):
    def changed(hashes, are_own):
        values = [
            each ^ clone.number if is_own else each for each, is_own in zip(hashes, are_own, strict=True)
        ]
        return base64.b64encode(array("I", values)).decode()

    text = "".join([piece if isinstance(piece, str) else changed(*piece) for piece in clone.template.pieces])
    return _ORIGIN.sub(
        f"{process},{sequence}" if text[0] == "1" else f'{process},"sequence":{sequence}', text
    )


def _set_counts(values, counts):
    read, written, uncached = counts.read, sum(counts.written.values()), counts.uncached
    tokens = {"otel_cache.read.tokens": read, "otel_cache.uncached.tokens": uncached}
    tokens |= dict.fromkeys(("otel_cache.write.tokens", "otel_cache.write.5m.tokens"), written)
    for key, count in tokens.items():
        values[key]["intValue"] = str(count)
    values["otel_cache.outcome"]["stringValue"] = "hit" if read else "write"
    values["otel_cache.cost"]["doubleValue"] = fleet.PRICE * counts.cost
    values["otel_cache.uncached_cost"]["doubleValue"] = fleet.PRICE * (read + written + uncached)
