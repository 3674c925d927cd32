"""Traffic with one lasting fault, and the same traffic with the advice for that fault applied.

Each workload yields the same number of calls either way, so the two can be compared call by call.
"""

import copy
import random
from dataclasses import replace
from typing import NamedTuple

from testbed.diagnosis.apis import APIS, BY_MARKER, CLAUDE, PARAMS, Turn

CONVERSATIONS, TURNS, SINGLE_CALLS = 4, 10, 30
WORKLOADS = {}


class Workload(NamedTuple):
    asks: object  # a generator function of the world, and of whether the advice is applied
    reason: str | None
    apis: tuple
    is_conversation: bool


def workload(reason, apis=tuple(APIS), is_conversation=True):
    def register(function):
        WORKLOADS[function.__name__.replace("_", " ")] = Workload(function, reason, apis, is_conversation)
        return function

    return register


def _turns(world, role=None):
    """Yields the turn's number, and a copy of a conversation that has grown by that turn."""
    feature = world.feature()
    asks = [world.opened(feature) for _ in range(CONVERSATIONS)]
    for turn in range(TURNS):
        for ask in asks:
            yield turn, copy.deepcopy(world.extend(ask, role) if turn else ask)


@workload(None)
def healthy(world, fixed):
    return (ask for _, ask in _turns(world))


@workload("system_changed")
def clock_in_the_system_prompt(world, fixed):
    for number, (_, ask) in enumerate(_turns(world)):
        yield replace(ask, system=[f"Now: 2027-01-04 09:{0 if fixed else number:02}:07. {ask.system[0]}"])


@workload("system_changed")
def notes_in_the_system_prompt(world, fixed):
    notes = [world.prose(500) for _ in range(CONVERSATIONS * TURNS)]
    for number, (_, ask) in enumerate(_turns(world)):
        rules = ask.system[0]
        yield replace(
            ask, system=[rules, notes[number % CONVERSATIONS]] if fixed else [rules + notes[number]]
        )


@workload("tools_changed")
def tools_in_each_process_own_order(world, fixed):
    more_tools = [world.tool() for _ in range(24)]
    for _, ask in _turns(world):
        ask.tools += more_tools
        random.Random(0 if fixed else world.worker).shuffle(ask.tools)
        yield ask


@workload("messages_changed")
def call_ids_made_anew(world, fixed):
    for number, ask in _turns(world, "tool"):
        yield replace(
            ask, turns=[replace(turn, call_id=f"call_{0 if fixed else number}") for turn in ask.turns]
        )


@workload("params_changed", tuple(PARAMS))
def option_switched_on(world, fixed):
    for turn, ask in _turns(world):
        yield replace(ask, params=PARAMS[world.api][0] if fixed or turn >= TURNS // 2 else {})


@workload("account_changed")
def pool_of_accounts(world, fixed):
    for number, (turn, ask) in enumerate(_turns(world)):
        yield replace(ask, key=f"key-{number % CONVERSATIONS}-{0 if fixed else turn}")


@workload("expired", CLAUDE)
def slow_turns(world, fixed):
    for number, (_, ask) in enumerate(_turns(world)):
        world.wait(400 * (not fixed and number % CONVERSATIONS == 0))
        yield ask


@workload("not_marked", CLAUDE)
def only_the_system_prompt_marked(world, fixed):
    return (replace(ask, marks_end=fixed) for _, ask in _turns(world, "tool"))


@workload("system_changed", CLAUDE)
def clock_and_no_marker(world, fixed):
    for ask in clock_in_the_system_prompt(world, fixed):
        yield replace(ask, marks_system=fixed, marks_end=fixed)


@workload("unsupported", ("gateway",))
def markers_stripped(world, fixed):
    world.provider.ignores_markers = not fixed
    return healthy(world, fixed)


@workload("history_trimmed")
def sliding_window(world, fixed):
    """The advice is to trim rarely, which for conversations of this length is never."""
    for turn, ask in _turns(world, "user"):
        yield replace(ask, turns=ask.turns[2 * max(0, turn - 4) * (not fixed) :])


@workload("messages_changed", BY_MARKER, is_conversation=False)
def transcript_in_one_message(world, fixed):
    feature = world.feature()
    transcripts = [[world.prose(600)] for _ in range(2)]
    for _ in range(SINGLE_CALLS // len(transcripts)):
        for parts in transcripts:
            parts.append(world.prose(100, 300))
            yield replace(feature, turns=[Turn("user", list(parts) if fixed else ["".join(parts)])])


@workload("not_marked", ("breakpoints",), is_conversation=False)
def opening_without_a_breakpoint(world, fixed):
    feature = replace(world.feature(), marks_system=fixed)
    return (world.opened(feature) for _ in range(SINGLE_CALLS))


@workload("marker_misplaced", BY_MARKER, is_conversation=False)
def documents_in_the_marked_block(world, fixed):
    feature = replace(world.feature(), marks_end=False)
    for _ in range(SINGLE_CALLS):
        blocks = [feature.system[0], world.prose(300, 600)]
        yield replace(world.opened(feature), system=blocks if fixed else ["".join(blocks)])


@workload("messages_changed", is_conversation=False)
def ticket_before_the_instructions(world, fixed):
    feature, instructions = replace(world.feature(), marks_end=not fixed), world.prose(3000)
    for _ in range(SINGLE_CALLS):
        ticket = world.prose(50, 300)
        turn = (
            Turn("user", [instructions, ticket], marks_first=True)
            if fixed
            else Turn("user", [ticket + instructions])
        )
        yield replace(feature, turns=[turn])
