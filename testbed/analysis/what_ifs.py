"""Does each predicted saving match what the separate simulation of that change gives?"""

import functools
import json
import re
from collections import Counter

from otel_cache.diagnosis.families import Outline
from otel_cache.fleet.analysis import CALLS_A_BATCH
from otel_cache.fleet.roster import Name, Roster
from otel_cache.sketch.decoding import decode
from testbed.analysis.command import analyze
from testbed.analysis.prompts import body_of
from testbed.analysis.simulation import Cache, cost_of, with_pings
from testbed.analysis.traces import head_of
from testbed.analysis.workers import FileExporter, Job, in_a_process

MOST_MODEL_ERROR = MOST_SAVING_ERROR = 0.03  # both as shares of the billed input
_PRICE = 1e-6
_PRICES = {"input": 1, "output": 1, "cache_read": 0.1, "cache_write": 1.25, "cache_write_1h": 2}
_LIFETIMES = {"ttl_5m": 300, "ttl_1h": 3600}


def remarked(requests, *, head=True, tail=True, lifetime=300):
    """The same traffic, as another application would have marked it."""
    for request in requests:
        ends = (head * head_of(request.blocks), tail * len(request.blocks))
        yield request._replace(marks=tuple((end - 1, lifetime) for end in ends if end), real=None)


def export(requests, path, *, with_ids=False):
    def jobs():
        cache = Cache()
        for request in requests:
            simulated = cache.send(request)
            yield Job(
                request.time,
                body_of(request),
                request.real or simulated,
                {},
                request.session if with_ids else None,
            )

    prices = {request.model: _PRICES for request in requests}
    in_a_process(jobs, functools.partial(FileExporter, path), prices=prices)


def _block_at(location, request):
    part, index = re.fullmatch(r"(\w+)\[(-?\d+)\].*", location).groups()
    head = head_of(request.blocks)
    blocks = range(head) if part == "system" else range(head, len(request.blocks))
    return blocks[int(index)] if -len(blocks) <= int(index) < len(blocks) else None


def _changed(requests, rows):
    """`rows` are those of one agent and model. Markers are moved first, whatever their order."""
    by_change = {row["change"]: row for row in rows}
    if "unmark" in by_change:
        requests = [request._replace(marks=()) for request in requests]
    if row := by_change.get("mark"):
        requests = [_marked(request, row["locations"]) for request in requests]
    for change in by_change.keys() & _LIFETIMES:
        requests = [
            each._replace(marks=tuple((at, _LIFETIMES[change]) for at, _ in each.marks)) for each in requests
        ]
    return with_pings(requests, by_change["keep_alive"]["pings"]) if "keep_alive" in by_change else requests


def _marked(request, locations):
    lifetime = max((lifetime for _, lifetime in request.marks), default=300)
    places = {_block_at(location, request) for location in locations} - {None}
    return request._replace(marks=tuple((place, lifetime) for place in sorted(places)))


def agents_in(path):
    """Of each request that `export` sent. A trace names none, so they are those that hindsight finds."""
    calls, roster = [], Roster()
    for line in path.read_text().splitlines():
        (span,) = json.loads(line)["resourceSpans"][0]["scopeSpans"][0]["spans"]
        texts = {each["key"]: each["value"].get("stringValue") for each in span["attributes"]}
        agent, sketch = texts["otel_cache.agent"], texts.get("otel_cache.sketch")
        calls.append((agent, sketch and Outline.of(Name(None, agent), decode(sketch).sketch)))
    for start in range(0, len(calls), CALLS_A_BATCH):
        batch = calls[start : start + CALLS_A_BATCH]
        found = iter(
            roster.identify([(start + n, outline) for n, (_, outline) in enumerate(batch) if outline])
        )
        yield from [next(found).agent if outline else agent for agent, outline in batch]


def judge(report, requests, agents=None):
    """A line of figures for the model and for each change, and whether they are good enough."""
    groups, unchanged = {}, cost_of(sorted(requests, key=lambda request: request.time))
    for request, agent in zip(
        requests, agents or [report["series"][0]["agent"]] * len(requests), strict=True
    ):
        groups.setdefault((agent, request.model), []).append(request)

    def simulated_saving(rows):
        changed = []
        for (agent, model), own in groups.items():
            changed += _changed(
                own, [row for row in rows if row["agent"] == agent and model in row["models"]]
            )
        return (unchanged - cost_of(sorted(changed, key=lambda request: request.time))) * _PRICE

    billed, error = report["total"]["input_cost"], report["model_error"]
    yield f"model_error {error:+.2%}, anchored {report['anchored_share']:.1%}", abs(error) <= MOST_MODEL_ERROR
    # A trace holds no text, so no simulation of it can take a change to the prefix out.
    rows = [row for row in report["what_if"] if row["change"].startswith(("mark", "unmark", "ttl", "keep"))]
    rows = [row for row in rows if not row["withheld"]]
    predicted, simulated, wrong_signs = Counter(), Counter(), Counter()
    for row in rows:
        change, saving = row["change"], simulated_saving([row])
        predicted[change] += row["saving"]
        simulated[change] += saving
        wrong_signs[change] += row["recommended"] and saving <= 0
    recommended = [row for row in report["what_if"] if row["in_all"]]
    if recommended and all(row in rows for row in recommended):
        predicted["all"] = next(row["saving"] for row in report["what_if"] if row["change"] == "all")
        simulated["all"] = simulated_saving(recommended)
    for change in predicted:
        ours, theirs = predicted[change] / billed, simulated[change] / billed
        star = "*" if any(row["change"] == change for row in recommended) else ""
        line = f"{change + star:11} predicted {ours:+7.1%}, simulated {theirs:+7.1%}"
        yield line, abs(ours - theirs) <= MOST_SAVING_ERROR and not wrong_signs[change]


def measure(folder, traces, *, with_ids):
    """`traces` maps a name to its requests. A star marks a change that is part of `all`."""
    for name, requests in traces.items():
        variants = {"as recorded": requests}
        if not requests[0].real:
            variants["one hour"] = list(remarked(requests, lifetime=3600))
            variants["head marked"] = list(remarked(requests, tail=False))
            variants["unmarked"] = list(remarked(requests, head=False, tail=False))
        for variant, sent in variants.items():
            path = folder / f"{name} {variant}.jsonl"
            export(sent, path, with_ids=with_ids)
            for line, is_good in judge(analyze(path).report, sent, agents_in(path)):
                yield f"{name:13}{variant:12} {line}", is_good
