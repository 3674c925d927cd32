import itertools
import json

from hypothesis import given
from hypothesis import strategies as st

from otel_cache.wire import sse
from otel_cache.wire.asked_usage import UsageFilter
from otel_cache.wire.base import Format
from otel_cache.wire.body import BodyReader
from otel_cache.wire.credentials import credentials
from otel_cache.wire.reply import Reply

EVENTS = st.lists(st.dictionaries(st.text(max_size=4), st.text(max_size=20), max_size=3), max_size=8)
CUTS = st.lists(st.integers(0, 600), max_size=40)
NOISE = st.lists(st.sampled_from([b"\n", b"\r", b"a", b"data: 1", b'"usage"', b"{"])).map(b"".join)


def pieces(data, cuts):
    edges = sorted({0, len(data), *(cut for cut in cuts if cut < len(data))})
    return [data[start:end] for start, end in itertools.pairwise(edges)]


@given(NOISE, CUTS)
def test_a_stream_without_usage_passes_the_filter_whole(data, cuts):
    hiding = UsageFilter(lambda _: None, keeps_nulls=False, may_refuse=False)
    assert b"".join([*map(hiding.feed, pieces(data, cuts)), hiding.finish()]) == data


@given(EVENTS, st.sampled_from(["\n", "\r\n", "\r"]), st.booleans(), CUTS)
def test_events_are_found_as_soon_as_they_end_however_they_are_split(events, newline, multiline, cuts):
    def encode(event):
        lines = json.dumps(event, ensure_ascii=False, indent=0 if multiline else None).split("\n")
        return newline.join([": comment", "event: e", *(f"data: {line}" for line in lines), "", ""])

    found = []
    reader = BodyReader(Format("any", lambda _, event: found.append(event), None, clues=(b"data",)), Reply())
    for piece in pieces("".join(map(encode, events)).encode(), cuts):
        reader.feed(piece)
    assert found == events


def test_an_event_of_bare_json_is_read():
    assert sse.event_data(b'{"error": {"code": 503}}\n\n') == {"error": {"code": 503}}


def test_an_account_is_known_by_what_does_not_rotate():
    def signed(key, signature):
        return credentials(
            {"authorization": f"AWS4-HMAC-SHA256 Credential={key}/2027, Signature={signature}"}, ""
        )

    assert signed("AKIA1", "a") == signed("AKIA1", "b") != signed("AKIA2", "a")
    assert signed("ASIA1", "a") == signed("ASIA2", "a")
    assert credentials({"authorization": "Bearer ya29.a"}, "") == credentials(
        {"authorization": "Bearer ya29.b"}, ""
    )
    assert (
        credentials({}, "alt=sse&key=a")
        == credentials({"x-goog-api-key": "a"}, "")
        != credentials({}, "key=b")
    )
