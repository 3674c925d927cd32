"""Each fault sends healthy traffic, then one faulty request, and returns what should be said of it."""

import uuid
from datetime import datetime, timedelta
from typing import NamedTuple

from testbed.diagnosis.apis import (
    APIS,
    BY_MARKER,
    CLAUDE,
    PARAMS,
    Turn,
    system_place,
    tool_place,
    turn_place,
)

FAULTS = {}


class Expected(NamedTuple):
    reason: str
    location: str | None = None
    offset: int | None = None
    hint: str | None = None
    call: int = -1


def fault(*apis):
    def register(function):
        FAULTS[function.__name__.replace("_", " ")] = (function, apis or tuple(APIS))
        return function

    return register


def _two_values(random, hint):
    if hint == "random_id":
        ids = [uuid.UUID(int=random.getrandbits(128)) for _ in range(2)]
        return map(
            random.choice([str, lambda id_: id_.hex, lambda id_: f"req_{id_.hex[: random.randint(12, 24)]}"]),
            ids,
        )
    first = datetime(2026, 1, 1) + timedelta(
        seconds=random.randrange(30_000_000), microseconds=random.randrange(10**6)
    )
    pattern = random.choice(
        ["{:%Y-%m-%dT%H:%M:%S.%f}", "{:%A, %B %-d, %Y %-I:%M %p}", "{:%d/%m/%Y %H:%M}", "{:%s}", "{:%c}"]
    )
    return map(pattern.format, (first, first + timedelta(seconds=random.randint(61, 200_000))))


def _varying_system(world, hint, growing):
    ask = world.opened(world.feature())
    text = ask.system[0]
    # Without markers, a change at the very end of a one-turn prompt costs nothing.
    last = len(text) if growing or world.api in BY_MARKER else len(text) // 2
    cut = world.random.choice([0, last, world.random.randrange(last)])
    old, new = (f"{text[:cut]} Now: {value} {text[cut:]}" for value in _two_values(world.random, hint))
    ask.system = [old]
    world.talk(ask, 3 if growing else 0)
    ask.system = [new]
    world.send(world.extend(ask) if growing else world.opened(ask))
    offset = next(n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return Expected("system_changed", system_place(world.api), offset, hint)


@fault()
def time_in_a_conversation(world):
    return _varying_system(world, "timestamp", growing=True)


@fault()
def time_across_single_turns(world):
    return _varying_system(world, "timestamp", growing=False)


@fault()
def id_in_a_conversation(world):
    return _varying_system(world, "random_id", growing=True)


@fault()
def id_across_single_turns(world):
    return _varying_system(world, "random_id", growing=False)


def _changed_tools(world, change, hint=None, may_start_anew=True):
    ask = world.conversation()
    index = change(ask.tools, world.random.randrange(len(ask.tools) - 1))
    world.send(world.opened(ask) if may_start_anew and world.random.random() < 0.5 else world.extend(ask))
    return Expected("tools_changed", tool_place(world.api, index), hint=hint)


@fault()
def tools_reordered(world):
    return _changed_tools(world, lambda tools, n: tools.append(tools.pop(n)) or n, "reordered")


@fault()
def schema_keys_reordered(world):
    def change(tools, n):
        tools[n] = (*tools[n][:2], dict(reversed(tools[n][2].items())))
        return n

    return _changed_tools(world, change, "reordered")


@fault()
def tool_edited(world):
    def change(tools, n):
        tools[n] = (tools[n][0], tools[n][1] + "Use sparingly.", tools[n][2])
        return n

    return _changed_tools(world, change)


@fault()
def tool_added(world):
    return _changed_tools(
        world, lambda tools, n: tools.insert(n + 2, world.tool()) or n + 2, may_start_anew=False
    )


@fault()
def evicted(world):
    ask = world.conversation()
    world.provider.evict()
    world.send(world.random.choice([world.extend, world.opened])(ask))
    return Expected("unexplained")


@fault()
def reasoning_dropped(world):
    ask = world.conversation()
    for turn in ask.turns[: world.random.choice([2, None])]:
        turn.reasoning = None
    world.send(world.extend(ask))
    return Expected("messages_changed", turn_place(world.api, ask, 1))


@fault()
def old_tool_result_cut(world):
    ask = world.talk(world.extend(world.opened(world.feature()), "tool"), 3)
    ask.turns[2].texts = [world.random.choice(["[cleared]", ask.turns[2].texts[0][:200]])]
    world.send(world.extend(ask))
    return Expected("messages_changed", turn_place(world.api, ask, 2))


@fault()
def last_tool_result_cleared(world):
    ask = world.extend(world.conversation(), "tool")
    ask.turns[-1].texts = [world.prose(1500)]
    world.send(ask)
    ask.turns[-1].texts = ["[cleared]"]
    world.send(world.extend(ask))
    return Expected("messages_changed", turn_place(world.api, ask, len(ask.turns) - 3))


@fault()
def sliding_window(world):
    ask, kept = world.conversation(), world.random.choice([0, 1])
    del ask.turns[kept : kept + 2]
    world.send(world.extend(ask))
    return Expected("history_trimmed", turn_place(world.api, ask, kept))


@fault(*CLAUDE)
def beyond_the_look_back(world):
    ask = world.extend(world.conversation(), "user")
    ask.turns[-1].texts = [world.prose(5, 30) for _ in range(world.random.randint(20, 40))]
    world.send(ask)
    return Expected("marker_misplaced", turn_place(world.api, ask, len(ask.turns) - 1))


@fault("chat", "responses", *BY_MARKER)
def idle_too_long(world):
    ask = world.opened(world.feature())
    ask.params = {} if world.api in BY_MARKER else {"prompt_cache_retention": "in_memory"}
    world.talk(ask, 2)
    world.wait(world.random.uniform(301, 4000) + 1500 * (world.api == "breakpoints"))
    world.send(world.extend(ask))
    return Expected("expired")


@fault(*CLAUDE)
def no_marker(world):
    ask = world.opened(world.feature())
    ask.marks_system = ask.marks_end = False
    world.talk(ask, 1)
    return Expected("not_marked")


@fault(*CLAUDE)
def marker_after_varying_content(world):
    feature = world.feature()
    feature.marks_system = False
    world.send(world.opened(feature))
    world.send(world.opened(feature))
    return Expected("marker_misplaced", turn_place(world.api, feature, 0))


@fault()
def under_the_minimum(world):
    feature = world.feature()
    feature.system, feature.tools = [world.prose(20, 400)], []
    world.send(world.opened(feature))
    return Expected("below_minimum")


@fault()
def model_changed(world):
    ask = world.conversation()
    ask.model = 1
    world.send(world.extend(ask))
    return Expected("model_changed", "model")


@fault(*PARAMS)
def parameter_changed(world):
    ask = world.conversation()
    ask.params, place = PARAMS[world.api]
    world.send(world.extend(ask))
    return Expected("params_changed", place)


@fault()
def parallel_first_requests(world):
    feature = world.feature()
    world.provider.before_storing = lambda: world.send(world.opened(feature))
    world.send(world.opened(feature))
    return Expected("concurrent", call=-2)


@fault(*CLAUDE)
def history_beyond_the_marker(world):
    ask = world.opened(world.feature())
    ask.marks_end = False
    world.talk(ask, 3)
    return Expected("not_marked", turn_place(world.api, ask, len(ask.turns) - 1))


@fault("breakpoints")
def opening_without_a_breakpoint(world):
    feature = world.feature()
    feature.marks_system = False
    world.send(world.opened(feature))
    world.send(world.opened(feature))
    return Expected("not_marked", system_place(world.api))


def _three_versions(world, template, in_system):
    """`template` puts a constant text and a varying one together."""
    feature, constant = world.feature(), world.prose(2200, 3000)
    for _ in range(3):
        text = template(constant, world.prose(*world.random.choice([(400, 600), (3000, 6000)])))
        ask = world.opened(feature, None if in_system else text)
        ask.system = [text] if in_system else ask.system
        world.send(ask)
    return system_place(world.api) if in_system else turn_place(world.api, ask, 0), len(constant)


@fault(*BY_MARKER)
def varying_end_of_a_marked_block(world):
    place, offset = _three_versions(
        world, lambda constant, varying: constant + varying, world.random.random() < 0.5
    )
    return Expected("marker_misplaced", place, offset)


@fault(*BY_MARKER)
def transcript_in_one_message(world):
    feature, transcript = world.feature(), world.prose(2200, 3000)
    closing = world.random.choice(["", "Write the next reply."])
    for _ in range(3):
        offset, transcript = len(transcript), transcript + world.prose(100, 2000)
        ask = world.opened(feature, transcript + closing)
        world.send(ask)
    return Expected("messages_changed", turn_place(world.api, ask, 0), offset, "appended")


@fault()
def documents_before_the_system_text(world):
    place, _ = _three_versions(world, lambda constant, varying: varying + constant, in_system=True)
    return Expected("system_changed", place, 0, "constant_after")


@fault()
def documents_before_the_instructions(world):
    place, _ = _three_versions(world, lambda constant, varying: varying + constant, in_system=False)
    return Expected("messages_changed", place, 0, "constant_after")


@fault()
def notes_in_a_conversations_system_text(world):
    ask = world.opened(world.feature())
    rules = ask.system[0]
    for _ in range(3):
        ask.system = [rules + world.prose(300, 4000)]
        world.send(world.extend(ask))
    return Expected("system_changed", system_place(world.api), len(rules))


@fault()
def tools_and_system_together(world):
    ask, other = world.conversation(), world.feature()
    ask.tools, ask.system = other.tools, other.system
    world.send(world.extend(ask))
    return Expected("tools_changed", tool_place(world.api, 0), hint="handoff")


@fault()
def call_ids_made_anew(world):
    ask = world.opened(world.feature())
    for attempt in range(3):
        for turn in world.extend(ask, "tool").turns:
            turn.call_id = f"call_{attempt}"
        world.send(ask)
    return Expected("messages_changed", turn_place(world.api, ask, 2))


@fault(*BY_MARKER)
def reminder_on_the_last_message(world):
    ask = world.opened(world.feature())
    for _ in range(3):
        question = world.extend(ask, "user").turns[-1]
        ask.turns[-1] = Turn("user", [f"{question.texts[0][:300]} Keep it brief."])
        world.send(ask)
        ask.turns[-1] = Turn("user", [question.texts[0][:300]])
        ask.turns += [Turn("assistant", [world.prose(600)]), Turn("user", [world.prose(10)])]
    return Expected("not_marked" if world.api == "breakpoints" else "marker_misplaced")


@fault()
def moved_to_another_account(world):
    ask = world.conversation()
    ask.key = "second-key"
    world.send(world.extend(ask))
    return Expected("account_changed")


@fault("gateway")
def markers_stripped(world):
    world.provider.ignores_markers = True
    world.conversation()
    world.provider.ignores_markers = False
    return Expected("unsupported")


@fault()
def history_of_another_process(world):
    ask = world.opened(world.feature())
    for _ in range(3):
        world.extend(ask)
    world.send(ask)
    return Expected("history_unread")
