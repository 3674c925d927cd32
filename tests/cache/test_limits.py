"""The bounds on time and memory: what still works at each, and what is given up beyond it."""

import pytest

from otel_cache.cache.model import CacheModel
from otel_cache.diagnosis import live
from otel_cache.diagnosis.accountant import past_request
from otel_cache.diagnosis.rewrites import _window
from otel_cache.fleet import judging as fleet
from otel_cache.records.usage import NO_USAGE
from otel_cache.sketch import export, reader
from otel_cache.sketch.decoding import decode
from otel_cache.sketch.texts import compare_texts, digest_text
from otel_cache.sketch.volatile import find_volatiles
from tests.cache.kit import OWN_SERVER, RULES, SONNET, Traffic, fault, marked, prose, say, turns, user


def volatiles_in(text):
    return [text[found.start : found.end] for found in find_volatiles(text, text.encode())]


@pytest.mark.parametrize(
    ("before", "after", "is_found"), [(63_000, 99_000, True), (65_000, 33_000, False), (99_000, 31_000, True)]
)
def test_times_are_looked_for_at_both_ends_of_a_long_text(before, after, is_found):
    assert volatiles_in(f"{'x' * before} 09:00 {'x' * after}") == ["09:00"] * is_found


@pytest.mark.parametrize(("digits", "is_found"), [(2900, True), (3100, False)])
def test_and_only_among_the_first_digits_of_a_table(digits, is_found):
    assert volatiles_in(f"{'1 ' * digits}09:00 {'1 ' * 9000}") == ["09:00"] * is_found


def test_of_many_ids_the_first_and_last_are_kept():
    ids = [f"id{n:06}" for n in range(200)]
    assert volatiles_in(" ".join(ids)) == ids[:48] + ids[-48:]


def test_an_id_may_begin_with_letters():
    assert volatiles_in("x" * 100 + "12345") == ["x" * 40 + "12345"]


@pytest.mark.parametrize(("count", "is_masked"), [(12, True), (14, False)])
def test_a_text_that_is_mostly_ids_is_about_them(count, is_masked):
    one, other = (digest_text(f"{prefix}12345678 " * count).masked for prefix in ("aa", "bb"))
    assert (one == other) == is_masked


def test_a_text_is_known_by_a_sample_of_its_sentences():
    digest = digest_text(RULES)
    assert (len(digest.sentences), len(digest.clues)) == (96, 13)
    assert list(digest_text("Seven 7\nEight 88\n").sentences.values()) == [8]


@pytest.mark.parametrize(("lines", "longest"), [(4001, 9), (4002, 19)])
def test_sentences_beyond_the_first_4000_count_as_one(lines, longest):
    assert max(digest_text("\n".join(["All alike"] * lines)).sentences.values()) == longest


@pytest.mark.parametrize(("length", "is_cut"), [(250, False), (270, True)])
def test_very_long_sentences_are_cut_at_a_common_letter(length, is_cut):
    text = "\n".join(prose(n, length).replace(".", ",") for n in range(20))
    assert (len(digest_text(text).sentences) > 20) == is_cut


@pytest.mark.parametrize(("shared", "is_counted"), [(8, False), (16, True)])
def test_sentences_in_the_middle_count_from_an_eighth_of_the_text(shared, is_counted):
    one, other = (
        digest_text(
            "".join(f"{'Both' if 30 <= n < 30 + shared else side} say {n:02} and more.\n" for n in range(90))
        )
        for side in ("Ours", "They")
    )
    assert (compare_texts(one, other).shared > 0) == is_counted


def own(traffic, messages, system=RULES, **options):
    return traffic.chat(messages, system, "llama", url=OWN_SERVER, **options)


@pytest.mark.parametrize(("added", "reason"), [(63, "history_trimmed"), (64, "history_unread")])
def test_an_earlier_request_is_looked_for_among_the_last_64_blocks(added, reason, traffic):
    history = turns(40, answer=400)
    own(traffic, history[:5], "One")
    own(traffic, turns(1, "other"), "One")
    own(traffic, turns(1, "another"), "One")
    assert own(traffic, history[2 : 5 + added], "One").reason == reason


@pytest.mark.parametrize(("length", "reason"), [(7, None), (8, "history_trimmed")])
def test_a_very_short_message_leads_to_no_earlier_request(length, reason, traffic):
    history = turns(3, question=length)
    own(traffic, history[:3])
    own(traffic, turns(1, "other"), read=3000)
    assert fault(own(traffic, history[2:], read=3000)) == reason


@pytest.mark.parametrize(("others", "reason"), [(3, "history_trimmed"), (4, "history_unread")])
def test_four_requests_with_the_same_messages_are_compared(others, reason, traffic):
    history = turns(12)
    own(traffic, history[:5])
    for number in range(others):
        own(traffic, [user(f"Side call {number}"), *history[8 + 2 * number : 10 + 2 * number]], "Judge.")
    own(traffic, turns(1, "other"), read=3000)
    assert own(traffic, history[2:]).reason == reason


@pytest.mark.parametrize(("repeats", "is_found"), [(50, True), (51, False)])
def test_a_window_is_tried_at_50_places(repeats, is_found):
    traffic, again = Traffic(), user("Go on, please.")
    earlier = [message for n in range(repeats) for message in (again, say("assistant", f"Step {n}"))]
    own(traffic, [user("Start"), *earlier])
    own(traffic, [*earlier[-2:], again])
    old, new = (settled.diagnosis.request for settled in traffic.settled)
    assert bool(_window(old, new, 1, 1)) == is_found


def test_five_kinds_of_instability_are_shown(traffic):
    for feature in range(7):
        for minute in "01":
            system = [
                *marked(prose(feature, 3000)) * feature,
                *marked(f"It is 09:0{minute}. {prose(feature, 3000)}"),
            ]
            traffic.claude([user("Hi")], system)
    assert traffic.instability.count("Fix:") == 5


@pytest.mark.parametrize(("others", "is_remembered"), [(999, True), (1000, False)])
def test_the_models_behind_1000_names_are_remembered(others, is_remembered, traffic):
    for name in [*range(others), "alias"]:
        traffic.chat([user("Hi")], None, str(name), url=OWN_SERVER, total=9, reply={"model": SONNET})
    miss = traffic.chat([user("Hello")], None, "alias", url=OWN_SERVER, total=9)
    assert (miss.reason == "below_minimum") == is_remembered


@pytest.mark.parametrize(("others", "reason"), [(999, "unexplained"), (1000, "account_changed")])
def test_1000_credentials_can_be_found_to_share_a_cache(others, reason, traffic):
    accountant = traffic.process.diagnoser._accountant
    accountant._merged_accounts.update(dict.fromkeys(range(others), 0))
    traffic.chat(turns(2), key="one")
    traffic.chat(turns(3), key="two", read=4100)
    assert traffic.chat(turns(4), key="one").reason == reason


def exported_call():
    traffic = Traffic()
    traffic.claude([user("Hi")])
    record = traffic.settled[0].record
    return decode(record.sketch), record.usage


def test_a_fleet_waits_for_at_most_10000_answers():
    exported, calls = exported_call()[0], fleet.Fleet()
    findings = [calls.add(exported, 0, 1, NO_USAGE, "no_usage") for _ in range(10_002)]
    assert [finding.lookup.shared for finding in findings[-2:]] == [0, 2]


def test_a_fleet_follows_the_sequences_of_its_latest_processes(monkeypatch):
    monkeypatch.setattr(fleet, "MOST_PROCESSES", fleet.MOST_PROCESSES // 1000)
    exported, usage = exported_call()
    for others, share in ((99, 101 / 109), (100, 1)):
        calls = fleet.Fleet()
        for process, sequence in [*((n, 0) for n in range(others + 1)), (0, 9)]:
            calls.add(exported._replace(process=process, sequence=sequence), 0, 0, usage, "replay")
        assert calls.share_seen == share


def test_the_model_weighs_what_it_keeps():
    sketch, model = exported_call()[0].sketch, CacheModel(live.BUDGET)
    lookup = model.look_up(sketch, 0)
    model.store(lookup, past_request(lookup, NO_USAGE), 0)
    assert (model.nbytes, model.budget) == (9277, 15_500_000)


def test_the_budgets_add_up_to_what_is_promised():
    """A parsed block takes about 350 bytes, and a keyed hash about 200."""
    caches = 350 * reader.MOST_REMEMBERED_BLOCKS + 200 * export.REMEMBERED_HASHES
    assert live.BUDGET + caches == pytest.approx(25e6, abs=0.2e6)
    assert fleet.BUDGET == 200e6
