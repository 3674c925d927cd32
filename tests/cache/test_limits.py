"""The bounds on time and memory: what still works at each, and what is given up beyond it."""

import pytest

from otel_cache.fleet import judging, sampling
from otel_cache.fleet.roster import Identity
from otel_cache.sketch.samples import Sample, sample_sentences, sampling_error, size_in_both
from otel_cache.sketch.texts import digest_text
from otel_cache.sketch.volatile import find_volatiles
from tests.cache.kit import marked, prose, turns, user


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


def test_five_kinds_of_instability_are_shown(traffic):
    for feature in range(7):
        for minute in "01":
            system = [
                *marked(prose(feature, 3000)) * feature,
                *marked(f"It is 09:0{minute}. {prose(feature, 3000)}"),
            ]
            traffic.claude([user("Hi")], system)
    assert traffic.instability.count("Fix:") == 5


@pytest.mark.parametrize("ending", [". ", ", "], ids=["prose", "one long line"])
@pytest.mark.parametrize("share", [0, 0.25, 0.5, 1])
def test_a_sample_tells_how_much_two_texts_share(share, ending):
    common, own = prose("common", int(20_000 * share)), int(10_000 * (1 - share))
    texts = [(prose(seed, own) + common + prose(seed * 2, own)).replace(". ", ending) for seed in "ab"]
    samples = [Sample(len(text), sample_sentences(text.encode())) for text in texts]
    error = sampling_error(len(common), samples)
    assert error < 4000
    assert size_in_both(*samples) == pytest.approx(len(common), abs=error)


def test_credentials_can_be_found_to_share_a_cache(traffic):
    traffic.chat(turns(2), key="one")
    traffic.chat(turns(3), key="two", read=4100)
    assert traffic.chat(turns(4), key="one").reason == "unexplained"


def test_a_fleet_waits_for_a_bounded_number_of_answers(traffic, monkeypatch):
    monkeypatch.setattr(judging, "_MOST_OPEN_CALLS", 10)
    traffic.claude(turns(1))
    record, diagnosis = traffic.settled[0]
    call = judging.Sketched(record._replace(duration=1), diagnosis.exported, Identity(1, None, False))
    findings = list(judging.Fleet().add([call] * 12))
    assert [finding.lookup.shared for finding in findings[-2:]] == [0, 2]


@pytest.mark.parametrize(("others", "share"), [(99, 101 / 125), (100, 1)])
def test_a_fleet_follows_the_sequences_of_its_latest_processes(others, share, monkeypatch):
    monkeypatch.setattr(sampling, "MOST_PROCESSES", 100)
    seen = sampling.ShareSeen()
    for process, sequence in [*((n, 0) for n in range(others + 1)), (0, 9)]:
        seen.count(None, process, sequence)
    assert seen.sampling().seen == share
