"""What a call is promised, on every seam: each way of ending, bad input, and no leak.

The server holds the rest of a stream back until the reader has done its part, so no result depends on speed.
DSPy and aiobotocore are in the `routes` environment of .ci/environments.sh.
"""

import asyncio
import contextlib
import threading
import time
from typing import NamedTuple

import pytest

from otel_cache.intercept import taps
from testbed import answers
from testbed.answers import as_json, as_sse, aws_frame
from testbed.http_clients import ASYNC_CLIENTS, BEDROCK_CLIENTS, CLIENTS, Post, send, send_async
from testbed.programs import HANG, eventually
from testbed.server import Answer, Server
from testbed.telemetry import INPUT, OUTCOME, OUTPUT, READ, SECRET, Telemetry
from testbed.ways import CHAT_STREAM, MESSAGE

BEDROCK = f"/model/{answers.BEDROCK_CLAUDE}"
# The close() of an aiobotocore stream is not async, so it cannot wait. DSPy reads to the end by itself.
WAITING_CLIENTS = [client for client in CLIENTS if client not in ("aiobotocore", "dspy", "dspy-async")]

pytestmark = pytest.mark.usefixtures("no_collections")


class Dialect(NamedTuple):
    """A stream that opens with its input counts, and one whose usage follows its finish reason."""

    path: str
    frame: object  # makes an answer of Anthropic's events
    late_path: str
    late_request: dict
    late_chunks: list


PLAIN = Dialect(
    "/v1/messages", as_sse, "/v1/chat/completions", CHAT_STREAM, as_sse(answers.chat_events()).chunks
)
ON_BEDROCK = Dialect(
    f"{BEDROCK}/invoke-with-response-stream",
    answers.as_invoke_stream,
    f"{BEDROCK}/converse-stream",
    {"messages": []},
    answers.converse_frames(),
)


def is_opening(line):
    return "input_tokens" in line


def is_finish(line):
    return '"finish_reason":"stop"' in line or "messageStop" in line


class Seam:
    def __init__(self, client, stack):
        self.client, self._stack = client, stack
        self.dialect = ON_BEDROCK if client in BEDROCK_CLIENTS else PLAIN
        self.opening, *self.rest = self.dialect.frame(answers.message_events()).chunks
        self.released = threading.Event()
        stack.callback(self.released.set)

    def hold(self):
        """In an answer, it keeps the server silent until `released` is set."""
        self.released.wait(HANG)

    def serve(self, answer):
        return self._stack.enter_context(Server(answer).on_loopback())

    def post(self, *chunks, **options):
        return Post(self.serve(Answer(chunks)) + self.dialect.path, {**MESSAGE, "stream": True}, **options)

    def late_post(self, *chunks):
        return Post(self.serve(Answer(chunks)) + self.dialect.late_path, self.dialect.late_request)

    def send(self, post, *stop):
        return send(self.client, post, *stop)

    def attempt(self, post):
        """What the application gets, be it an error."""
        try:
            return self.send(post)
        except Exception as error:
            return type(error)


@pytest.fixture(params=CLIENTS)
def seam(request):
    with contextlib.ExitStack() as stack:
        yield Seam(request.param, stack)


each_async_seam = pytest.mark.parametrize("seam", ASYNC_CLIENTS, indirect=True)


def ending(otel):
    """The counts and the error of the one call, which has ended with no help from a collection."""
    eventually(lambda: otel.spans)
    assert otel.total("otel_cache.calls") == 1
    return otel.span.get(INPUT), otel.span.get(OUTPUT), otel.span.get("error.type")


@pytest.mark.parametrize("piece", [7, 10_000])
def test_reading_to_the_end(seam, piece):
    post = seam.post(*Answer([seam.opening, *seam.rest]).split(piece))
    bare, otel = seam.send(post), Telemetry().instrument()
    assert seam.send(post) == bare
    assert ending(otel) == (2000, 50, None)


def test_leaving_early_keeps_the_usage_so_far_and_is_no_error(seam, otel):
    seam.send(seam.post(seam.opening, seam.hold), is_opening)
    assert ending(otel) == (2000, 1, None)


@pytest.mark.parametrize("kind", [ValueError, TimeoutError, KeyboardInterrupt])
def test_an_exception_in_the_readers_loop_is_its_own_and_no_error_of_the_call(seam, kind, otel):
    error = kind()

    def fail(line):
        if is_opening(line):
            raise error

    with pytest.raises(kind) as raised:
        seam.send(seam.post(seam.opening, seam.hold), fail)
    assert raised.value is error
    assert ending(otel) == (2000, 1, None)


@each_async_seam
def test_cancellation_between_chunks_is_no_error(seam, otel):
    def cancel(line):
        if is_opening(line):
            asyncio.current_task().cancel()  # it takes effect in the wait for the next chunk

    with pytest.raises(asyncio.CancelledError):
        seam.send(seam.post(seam.opening, seam.hold), cancel)
    assert ending(otel) == (2000, 1, None)


@each_async_seam
def test_cancellation_before_the_response_is_no_error(seam, otel):
    async def main():
        task = asyncio.current_task()

        def cancel(_sent):
            task.get_loop().call_soon_threadsafe(task.cancel)
            seam.hold()
            return Answer([])

        await send_async(seam.client, Post(seam.serve(cancel) + seam.dialect.path, MESSAGE))

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(main())
    assert ending(otel) == (None, None, None)


@each_async_seam
def test_cancellation_while_usage_is_awaited_reaches_the_application(seam, otel):
    def cancel_and_stop(line):
        return is_finish(line) and asyncio.current_task().cancel()

    async def main():
        await send_async(
            seam.client, seam.late_post(*seam.dialect.late_chunks[:-1], seam.hold), cancel_and_stop
        )
        await asyncio.sleep(0)

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(main())
    assert ending(otel) == (None, None, None)


def test_a_timeout_before_the_response(seam, otel):
    url = seam.serve(lambda _: seam.hold() or Answer([]))
    with pytest.raises(Exception) as raised:
        seam.send(Post(url + seam.dialect.path, MESSAGE, timeout=0.01))
    assert "Timeout" in raised.typename
    assert "Timeout" in ending(otel)[2]


def test_a_timeout_between_chunks(seam, otel):
    lines = []
    with pytest.raises(Exception) as raised:
        seam.send(seam.post(seam.opening, seam.hold, timeout=0.1), lines.append)
    assert "Timeout" in repr(raised.value)
    counted, _, error = ending(otel)
    # A client has one limit for all its reads, so on a stalled machine the first can be the one to pass it.
    assert counted == (2000 if any(map(is_opening, lines)) else None)
    assert "Timeout" in error


def test_a_connection_lost_between_chunks(seam, otel):
    with pytest.raises(Exception, match=r"(?i)incomplete|premature|not completed|closed"):
        seam.send(
            seam.post(seam.opening, seam.hold, OSError()),
            lambda line: is_opening(line) and seam.released.set(),
        )
    counted, _, error = ending(otel)
    assert counted == 2000 and error.endswith("Error")


def test_a_connection_lost_before_the_response(seam, otel):
    with pytest.raises(Exception, match=r"(?i)disconnected|closed"):
        seam.send(Post(seam.serve(OSError()) + seam.dialect.path, MESSAGE))
    assert ending(otel)[2].endswith("Error")


def test_an_error_status(seam):
    post = Post(seam.serve(as_json({"message": "slow down"}, 429)) + seam.dialect.path, MESSAGE)
    bare, otel = seam.attempt(post), Telemetry().instrument()
    assert seam.attempt(post) == bare
    assert ending(otel) == (None, None, "ClientError" if seam.dialect is ON_BEDROCK else "429")


def test_an_error_event(seam, otel):
    event = seam.dialect.frame([{"type": "error", "error": {"type": "overloaded_error"}}])
    seam.send(seam.post(seam.opening, *event))
    assert ending(otel) == (2000, 1, "overloaded_error")


@pytest.mark.parametrize("seam", WAITING_CLIENTS, indirect=True)
@pytest.mark.parametrize("late_bytes", [0, 1], ids=["after the event", "before its empty line"])
def test_stopping_at_the_finish_reason_is_counted(seam, late_bytes, otel):
    *content, usage = seam.dialect.late_chunks
    sent = b"".join(content)
    cut = len(sent) - (late_bytes if seam.dialect is PLAIN else 0)  # a frame is no event until it is whole
    # The pause lets a close that does not wait for the usage get ahead of it.
    post = seam.late_post(sent[:cut], seam.hold, lambda: time.sleep(0.03), sent[cut:] + usage)
    seam.send(post, lambda line: is_finish(line) and not seam.released.set())
    assert ending(otel) == (2000, 50, None)


def test_usage_that_has_arrived_at_the_finish_reason_is_counted(seam, otel):
    seam.send(seam.late_post(b"".join(seam.dialect.late_chunks), seam.hold), is_finish)
    assert ending(otel) == (2000, 50, None)


@pytest.mark.real_patience
def test_usage_that_does_not_come_is_not_waited_for(seam, otel):
    *content, usage = seam.dialect.late_chunks
    seam.send(seam.late_post(*content, seam.hold, usage), is_finish)
    assert ending(otel) == (None, None, None)
    assert 0.03 < taps.USAGE_PATIENCE < 0.05, "the docs promise a wait of 40 ms"


def test_a_connection_lost_while_usage_is_awaited_is_no_error(seam, otel):
    post = seam.late_post(*seam.dialect.late_chunks[:-1], seam.hold, OSError())
    seam.send(post, lambda line: is_finish(line) and not seam.released.set())
    assert ending(otel) == (None, None, None)


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"<html>",
        b'{"usage": {',
        b"[1]",
        b"\0\0\0\x09abcdefghijkl",
        b"data: {\n\n",
        aws_frame("chunk", {"bytes": "bm8="}),
        aws_frame("chunk", {})[:-1] + b"!",
    ],
    ids=["empty", "page", "cut", "list", "short frame", "cut event", "frame without JSON", "bad checksum"],
)
def test_a_body_that_makes_no_sense(seam, body):
    post = seam.post(*[body] * bool(body))
    bare, otel = seam.attempt(post), Telemetry().instrument()
    assert seam.attempt(post) == bare
    assert ending(otel)[:2] == (None, None) and otel.span[OUTCOME] == "no_usage"


def test_one_unsound_count_leaves_the_others(seam, otel):
    events = answers.message_events()
    events[-2]["usage"]["output_tokens"] = events[0]["message"]["usage"]["output_tokens"] = "many"
    seam.send(seam.post(*seam.dialect.frame(events)))
    assert ending(otel) == (2000, None, None) and otel.span[READ] == 1024


def test_no_prompt_completion_or_key_leaks(seam, otel, leaks):
    echo = {"type": f"bad {SECRET}", "message": SECRET}
    replies = [
        seam.dialect.frame(answers.message_events(SECRET)),
        seam.dialect.frame([{"type": "error", "error": echo}]),
        seam.dialect.frame([{"error": SECRET}]),
        as_json({"error": echo, "message": SECRET}, 400),
        Answer([aws_frame("validationException", echo, "exception")]),
    ]
    body = {**MESSAGE, "stream": True, "system": SECRET}
    for reply in replies:
        url = f"{seam.serve(reply)}/{SECRET}{seam.dialect.path}?key={SECRET}"
        seam.attempt(Post(url, body, key=SECRET))
    eventually(lambda: len(otel.spans) == len(replies))
    assert not leaks()
