"""On random servers, with every client and random readers, a program sees what it sees without otel_cache.

SEEDS=0:500 runs more cases for each client. LiteLLM and DSPy are in the `routes` environment.
"""

import gc
import os
import random

import pytest

import otel_cache
from testbed.differential import applications
from testbed.differential.applications import APPLICATIONS, Reader
from testbed.differential.server import FINISH_AT, Habits, Run, Turn, serving
from testbed.programs import HANG, eventually
from testbed.telemetry import INPUT, Telemetry

SEEDS = os.environ.get("SEEDS")
# Where a reader stops, and the number of events that it has had by then.
STOPS = [(b"one", 2), (b'"stop"', FINISH_AT + 1), (b'"stop"', FINISH_AT + 1)]
CANCELS = ("anyio", "timeout")

pytestmark = [pytest.mark.real_patience, pytest.mark.timeout(0 if SEEDS else 600)]


@pytest.fixture(scope="module")
def server():
    with serving() as server:
        yield server


def draw_turn(draw, kind, habits, hook):
    way, chance = draw.randrange(24), draw.random()
    if chance < 0.1:
        return Turn(status=draw.choice([400, 401, 429, 500, 503])), Reader(way, None, "closing")
    if chance < 0.25:
        # An asked stream is decompressed, so even a raw reader would get the error of a broken gzip.
        is_clean = draw.random() < 0.5 or (habits.gzip and habits.framing == "close")
        turn = Turn(cut_at=draw.randint(1, FINISH_AT + 1), is_cut_cleanly=is_clean)
        return turn, Reader(way, None, "closing")
    turn = Turn(delay=draw.choice([0, 0, 0, 0.003, 0.003, 0.05]))
    if chance < 0.65:
        return turn, Reader(way, None, "closing")
    marker, position = draw.choice(STOPS)
    # Otherwise a client, or the hook, waits for more than the server has sent.
    can_stall = habits.framing == "chunked" and habits.line_end != b"\r" and hook != "reads"
    can_stall &= not (issubclass(kind, applications.LiteLLM) and position > FINISH_AT)
    can_stall &= not (kind is applications.Requests and habits.gzip)
    can_stall &= not (issubclass(kind, applications.Dspy) and habits.gzip)
    turn.stalls_at = position if can_stall and draw.random() < 0.5 else None
    cancels = CANCELS * 2 if kind.is_async and turn.stalls_at else ()
    return turn, Reader(way, marker, draw.choice(["closing", "dropping", "raising", *cancels]))


def draw_case(kind, seed):
    draw = random.Random(f"{kind.__name__} {seed}")
    habits, hook = Habits.drawn(draw), draw.choice([None, None, "sees", "raises", "reads"])
    turns, readers = zip(
        *(draw_turn(draw, kind, habits, hook) for _ in range(draw.randint(3, 5))), strict=True
    )
    habits.turns += turns
    # To list a host is to say that it sends nothing of usage unasked.
    is_listed = habits.usage != "unasked" and habits.nulls in ("never", "asked") and draw.random() < 0.5
    return habits, hook, readers, is_listed


def observe(server, kind, habits, hook, readers):
    run = server.run = Run(habits)
    gc.disable()  # httpcore deadlocks, all by itself, if a stream is collected while it holds its pool's lock
    try:
        return applications.run(kind, server.url, hook, readers, lambda n: run.has_left[n].set()), run
    finally:
        gc.enable()
        for has_left in run.has_left:
            has_left.set()


def must_be_counted(kind, habits, readers, is_listed):
    """The streams for which nothing speaks against it."""
    if (
        habits.place == "after done"
        or habits.usage == "never"
        or (habits.redirects and "Dspy" in kind.__name__)
    ):
        return
    is_askable = kind.is_asked and not habits.refusal and habits.nulls != "at the finish"
    is_sent = habits.usage == "unasked" or (is_askable and is_listed)
    for number, (turn, reader) in enumerate(zip(habits.turns, readers, strict=True)):
        if turn.status != 200:
            return
        if turn.cut_at is None and reader.stops_at is None:
            yield from [number] * is_sent
            is_sent |= is_askable


def check(server, kind, seed, caplog):
    habits, hook, readers, is_listed = case = draw_case(kind, seed)
    otel_cache.uninstrument()
    expected, bare = observe(server, kind, habits, hook, readers)
    caplog.clear()
    otel = Telemetry().instrument(stream_usage=["127.0.0.1"] if is_listed else True)
    seen, watched = observe(server, kind, habits, hook, readers)
    about = f"seed {seed}: {case}"
    assert (seen, watched.billed) == (expected, bare.billed), about
    assert seen[-1] == "well", about
    if not kind.is_asked or not (habits.refusal or {turn.status for turn in habits.turns} - {200, 429}):
        assert watched.received == bare.received, about
    complaints = [each for each in caplog.records if each.name == "asyncio" or "not affected" in each.message]
    assert not complaints, about
    eventually(lambda: len(otel.spans) >= len(readers) or otel_cache.flush(HANG))
    counts = [span.attributes.get(INPUT) for span in sorted(otel.spans, key=lambda span: span.start_time)]
    assert len(counts) == len(readers) and set(counts) <= {None, 2000}, about
    assert all(counts[number] for number in must_be_counted(kind, habits, readers, is_listed)), about


@pytest.mark.parametrize("kind", APPLICATIONS)
def test_the_application_cannot_tell(kind, server, caplog):
    first, last = map(int, SEEDS.split(":")) if SEEDS else (0, 20 if kind.is_asked else 4)
    for seed in range(first, last):
        check(server, kind, seed, caplog)
