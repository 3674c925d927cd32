"""Advice is followed to the letter, against a stand-in that refuses what the provider would."""

import pytest

from testbed.advice import closed_loop
from testbed.advice.programs import Program
from testbed.advice.refusals import refusal
from testbed.diagnosis.apis import APIS, BREAKPOINT, MARKER


@pytest.mark.parametrize("name", closed_loop.TARGETS)
def test_no_request_is_refused_and_no_bill_rises(name):
    outcomes = [outcome for seed in range(8) for _, outcome in closed_loop.follow(name, seed)]
    assert outcomes
    assert [outcome for outcome in outcomes if not outcome.is_good] == []


@pytest.mark.parametrize(
    ("shape", "switches", "change"),
    [
        ("window", {}, "trim_in_steps"),
        ("window", {"has_clock": True}, "fix_prefix"),
        ("fan_out", {}, "send_one_first"),
        ("summaries", {}, "share_prefix"),
        ("conversations", {"marks_end": False}, "mark"),
        ("conversations", {"has_clock": True, "marks_end": False, "pauses": (30, 2500)}, "fix_prefix"),
    ],
)
def test_each_change_saves_what_it_says(shape, switches, change):
    program = Program("messages", "a seed", shape, **{"pauses": (10, 40)} | switches)
    outcomes = {outcome.change: outcome for outcome in closed_loop.follow_for("messages", program)}
    assert change in outcomes
    for outcome in outcomes.values():
        assert outcome.predicted == pytest.approx(outcome.measured, rel=0.15, abs=0.02)


HOUR = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}


@pytest.mark.parametrize(
    ("api", "body"),
    [
        ("messages", {"system": [{"text": "a", **MARKER}] * 5}),
        ("messages", {"system": [{"text": "a", **MARKER}, {"text": "b", **HOUR}]}),
        ("messages", {"messages": [{"content": [{"type": "thinking", **MARKER}]}]}),
        ("messages", {"max_tokens": 0, "tool_choice": {"type": "any"}}),
        ("breakpoints", {"tools": [{"type": "function", **BREAKPOINT}]}),
        ("chat", {"messages": [{"content": [{"type": "text", **BREAKPOINT}]}]}),
    ],
)
def test_the_stand_in_is_strict(api, body):
    assert refusal(api, APIS[api][0], body)
