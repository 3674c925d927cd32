"""Traffic in which no call deserves a reason other than `first_seen`."""

import contextlib
import copy
from dataclasses import replace

from testbed.diagnosis.apis import Ask, Turn


def _interleave(world, asks, rounds=3):
    for ask in asks:
        world.send(ask)
    for _ in range(rounds):
        for ask in world.random.sample(asks, len(asks)):
            world.send(world.extend(ask))


def moving_marker(world):
    ask = world.opened(world.feature())
    ask.marks_system = world.random.random() < 0.5
    world.talk(ask, 8)


def interleaved_conversations(world):
    feature = world.feature()
    _interleave(world, [world.opened(feature) for _ in range(world.random.randint(2, 12))])


def several_features(world):
    """Some have the same tools, the same preamble, or the same question."""
    first, question = world.feature(), world.prose(5, 80)
    features = [first, *(world.feature() for _ in range(world.random.randint(2, 7)))]
    features[1].tools = first.tools
    features[2].tools, features[2].system[0] = first.tools, first.system[0][:1500] + features[2].system[0]
    _interleave(world, [world.opened(feature, question) for feature in features], rounds=2)


def everyone_says_hi(world):
    features = [world.feature(), world.feature()]
    asks = [world.opened(features[n % 2], "hi") for n in range(6)]
    for ask in asks:
        world.send(ask)
        ask.turns += [
            Turn("assistant", ["Hello! How can I help you today?"]),
            Turn("user", [world.prose(10, 600)]),
        ]
    _interleave(world, asks, rounds=1)


def same_closing_words(world):
    feature = world.feature()
    for _ in range(3):
        ask = world.opened(feature, world.prose(900))
        ask.turns += [Turn("assistant", ["I have read it."]), Turn("user", ["Summarise it."])]
        world.send(ask)


def side_call(world):
    ask = world.conversation()
    aside = copy.deepcopy(ask)
    aside.turns += [Turn("assistant", [world.prose(400)]), Turn("user", ["Give this conversation a title."])]
    world.send(aside)
    aside.system, aside.tools, aside.marks_system = ["You write titles."], [], False
    world.send(aside)
    world.send(world.opened(world.feature(), " ".join(text for turn in ask.turns for text in turn.texts)))
    world.talk(world.extend(ask), 1)


def regenerated_turn_and_branch(world):
    ask = world.conversation()
    world.send(ask)
    ask.turns[-1] = Turn("user", [world.prose(600)])
    world.talk(ask, 1)
    del ask.turns[3:]
    world.talk(world.extend(ask), 2)


def retry_after_a_failure(world):
    for ask in (world.opened(world.feature()), world.extend(world.conversation())):
        world.provider.fail_next = True
        with contextlib.suppress(Exception):
            world.send(ask)
        world.send(ask)


def history_on_the_server(world):
    feature = world.feature()
    for number in range(4):
        ask = world.opened(feature, world.prose(300, 900))
        held = {
            "responses": {"previous_response_id": f"resp_{number}"},
            "breakpoints": {"previous_response_id": f"resp_{number}"},
            "gemini": {"cachedContent": "cachedContents/1"},
        }
        ask.params = held.get(world.api, {})
        world.send(ask)


def time_after_the_cached_prefix(world):
    feature = world.feature()
    feature.marks_end = False
    for number in range(4):
        ask = world.opened(feature)
        ask.system.append(f"The time is 12:0{number}:00.")
        world.send(ask)


def worker_sees_some_turns(world):
    feature = world.feature()
    for ask in [world.opened(feature) for _ in range(3)]:
        for _ in range(7):
            world.send(ask, is_seen=world.random.random() < 0.4)
            world.extend(ask)


def users_with_their_own_keys(world):
    feature = world.feature()
    asks = [world.opened(feature, "Hello, I need some help with my order.") for _ in range(3)]
    for number, ask in enumerate(asks):
        ask.key = f"key-{number}"
    _interleave(world, asks, rounds=2)


def features_that_share_a_paragraph(world):
    paragraph, features = world.prose(100, 900), [world.feature() for _ in range(world.random.randint(2, 8))]
    for feature in features:
        cut = world.random.choice([0, 4000, len(feature.system[0])])
        feature.system = [feature.system[0][:cut] + paragraph + feature.system[0][cut:]]
    for feature in features * world.random.randint(1, 3):
        world.send(world.opened(feature))


def documents_that_come_last(world):
    feature = world.feature()
    feature.marks_end = False
    for _ in range(5):
        world.send(world.opened(feature, "Summarise this.\n" + world.prose(500, 3000)))


def nothing_repeats(world):
    for _ in range(5):
        ask = world.opened(Ask([world.prose(40)], [], marks_system=False, marks_end=False), world.prose(2500))
        world.send(ask)


def one_document_for_many_features(world):
    features = [world.feature() for _ in range(world.random.randint(3, 8))]
    if world.random.random() < 0.5:  # the document outweighs all that tells them apart
        features = [Ask([world.prose(30, 300)], [], marks_system=False, marks_end=False) for _ in features]
    for _ in range(world.random.randint(1, 3)):
        document = world.prose(1500, 6000)
        for feature in features:
            world.send(world.opened(feature, document))


def varying_examples(world):
    feature = replace(world.feature(), marks_end=False)
    pool = [
        [Turn("user", [world.prose(60, 400)]), Turn("assistant", [world.prose(20, 200)])] for _ in range(200)
    ]
    for _ in range(12):
        ask = world.opened(feature)
        ask.turns[:0] = [
            turn for pair in world.random.sample(pool, world.random.randint(2, 4)) for turn in pair
        ]
        world.send(ask)


def retrieved_passages_that_recur(world):
    feature = replace(world.feature(), marks_end=False)
    pool = [world.prose(150, 500) for _ in range(world.random.randint(12, 40))]
    for _ in range(12):
        passages = world.random.sample(pool, world.random.randint(2, 4))
        world.send(world.opened(feature, "\n".join([*passages, world.prose(5, 30)])))


def sub_agents(world):
    ask = world.conversation()
    for _ in range(3):
        helper = world.feature()
        helper.tools = ask.tools[:2]
        world.talk(world.opened(helper), 2)
        world.send(world.extend(ask))


def compaction(world):
    ask = world.conversation()
    ask.turns = [
        Turn("user", [world.prose(600)]),
        Turn("assistant", ["Understood."]),
        Turn("user", [world.prose(30)]),
    ]
    world.talk(ask, 2)


def runs_of_one_task(world):
    first = world.opened(world.feature())
    steps = world.extend(world.extend(copy.deepcopy(first), "tool"), "tool").turns
    for run in range(3):
        for length in (1, 3, 5):
            first.turns = [replace(turn, call_id=f"call_{run}") for turn in steps[:length]]
            world.send(first)


HEALTHY = {
    function.__name__.replace("_", " "): function
    for function in (
        moving_marker,
        interleaved_conversations,
        several_features,
        everyone_says_hi,
        same_closing_words,
        side_call,
        regenerated_turn_and_branch,
        retry_after_a_failure,
        history_on_the_server,
        time_after_the_cached_prefix,
        worker_sees_some_turns,
        users_with_their_own_keys,
        features_that_share_a_paragraph,
        documents_that_come_last,
        nothing_repeats,
        one_document_for_many_features,
        varying_examples,
        retrieved_passages_that_recur,
        sub_agents,
        compaction,
        runs_of_one_task,
    )
}
