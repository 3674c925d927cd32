"""Follows the advice for random programs on a strict stand-in. Is a request refused, or a bill higher?"""

import math
import statistics
from typing import NamedTuple

from otel_cache.fleet.analysis import Analysis
from otel_cache.report.calls import IncomingCall
from otel_cache.report.document import as_document
from testbed.advice import edits
from testbed.advice.programs import LATENCY, Program
from testbed.advice.refusals import refusal
from testbed.diagnosis.apis import APIS, body_of
from testbed.diagnosis.provider import Provider
from testbed.diagnosis.senders import Process


class Target(NamedTuple):
    api: str
    lifetimes: tuple = ()  # that a program may ask for
    model: str | None = None
    has_instructions: bool = False


_OLD_CLAUDE = "us.anthropic.claude-sonnet-4-20250514-v1:0"
TARGETS = {
    **{api: Target(api) for api in APIS},
    **{api: Target(api, ("1h",)) for api in ("messages", "invoke", "converse")},
    "breakpoints": Target("breakpoints", ("12h",)),
    "breakpoints behind instructions": Target("breakpoints", has_instructions=True),
    "Claude 4 on Converse": Target("converse", model=_OLD_CLAUDE),
    "Claude 4 on InvokeModel": Target("invoke", model=_OLD_CLAUDE),
}


class Outcome(NamedTuple):
    """Money is a share of the bill for input before the change."""

    change: str
    predicted: float
    measured: float
    refusals: set

    @property
    def is_good(self):
        return not self.refusals and self.measured >= 0


def _requests(target, program, items):
    """Each with its time and its agent."""
    calls, requests, idle_until = edits.with_switches(program, items).calls(), [], {}
    for time, agent, conversation, ask in reversed(calls):
        body, own = body_of(target.api, ask), [item for item in items if item["agent"] == agent]
        if target.has_instructions and ask.system:
            body["instructions"] = body["input"].pop(0)["content"][0]["text"]
        if program.ttl:
            edits.set_lifetime(target.api, body, program.ttl)
        edits.edit(target.api, body, own)
        requests.append((time, agent, body))
        for item in own:
            if "pings" in item:
                idle = (agent, conversation if "a conversation is idle" in item["how"] else None)
                pings = edits.pings(item, body, time, until=idle_until.get(idle, math.inf))
                requests += [(at, agent, ping) for at, ping in pings]
                idle_until[idle] = time
    return sorted(requests, key=lambda request: request[0])


def run(target, program, items=()):
    """The report of its calls, and the reasons for which any were refused."""
    provider, process, calls, refusals = Provider(target.api, LATENCY), Process(names_causes=False), [], set()
    url = APIS[target.api][0].format(model=target.model or APIS[target.api][1][0])
    for provider.now, agent, body in _requests(target, program, items):
        refusals |= {refusal(target.api, url, body)} - {None}
        record, _ = process.start(url, body, provider.now, agent=agent)(provider.answer(url, "key", body))
        calls.append(IncomingCall(record._replace(duration=LATENCY)))
    analysis = Analysis(is_exported=True)
    analysis.add(calls)
    return as_document(analysis.result.report()), refusals


def follow(name, seed):
    target = TARGETS[name]
    program = Program.at_random(target.api, f"{name} {seed}", target.lifetimes)
    return [(program, outcome) for outcome in follow_for(name, program)]


def follow_for(name, program):
    """The outcome of each recommended item alone, and of `all`."""
    target = TARGETS[name]
    report, refusals = run(target, program)
    assert not refusals, refusals
    before, together = report["total"]["input_cost"], [item for item in report["what_if"] if item["in_all"]]
    for item in report["what_if"]:
        if item["recommended"] and (item["change"] != "all" or len(together) > 1):
            after, refusals = run(target, program, together if item["change"] == "all" else [item])
            saving = before - after["total"]["input_cost"]
            yield Outcome(item["change"], item["saving"] / before, saving / before, refusals)


def measure(programs):
    """For each change, over so many programs on each target."""
    outcomes = [outcome for name in TARGETS for seed in range(programs) for _, outcome in follow(name, seed)]
    for change in sorted({outcome.change for outcome in outcomes}):
        own = [outcome for outcome in outcomes if outcome.change == change]
        errors, bad = (
            [abs(each.predicted - each.measured) for each in own],
            sum(not each.is_good for each in own),
        )
        line = f"{change:15}{len(own):5} followed, {bad} refused or dearer;"
        yield (
            f"{line} off by {statistics.median(errors):.1%} of the bill, at worst {max(errors):.1%}",
            not bad,
        )
