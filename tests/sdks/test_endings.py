"""However a call ends, its span ends once, with the usage so far, and is an error only for an error."""

import asyncio
import contextlib
import copy
import gc
import pickle
import threading
import time

import anthropic
import openai
import pytest
from botocore.exceptions import ClientError, ReadTimeoutError
from opentelemetry import context, trace
from opentelemetry.sdk.trace import SpanProcessor, SynchronousMultiSpanProcessor
from opentelemetry.trace import StatusCode

import otel_cache
from testbed import answers, clients
from testbed.answers import as_json, as_sse
from testbed.programs import HANG, eventually
from testbed.server import Answer, Server
from testbed.telemetry import INPUT, OUTCOME, OUTPUT, Telemetry
from testbed.ways import CHAT, CHAT_STREAM, CONTENT, CONVERSE, INVOKE, MESSAGE, Verdict, beta_chat


def message_stream(*chunks, is_async=False):
    answer = as_sse(answers.message_events())
    server = Server(Answer([answer.chunks[0], *chunks], answer.headers) if chunks else answer)
    return clients.anthropic(server, is_async).messages.create(**MESSAGE, stream=True)


@contextlib.contextmanager
def unfinished_gemini():
    """A client whose stream has only its first chunk so far."""
    has_left, first = threading.Event(), answers.sse(answers.gemini_events()[0])
    with clients.gemini(Server(Answer([first, lambda: has_left.wait(HANG)]))) as client:
        yield client
    has_left.set()


@contextlib.contextmanager
def stream_opener(sdk):
    if sdk == "google-genai":
        with unfinished_gemini() as client:
            yield lambda: client.models.generate_content_stream(**CONTENT)
        return
    chat, frames = (
        Server(as_sse(answers.chat_events(), done=True)),
        Server(answers.as_frames(answers.converse_frames())),
    )
    yield {
        "openai": lambda: clients.openai(chat).chat.completions.create(**CHAT_STREAM),
        "anthropic": message_stream,
        "mistralai": lambda: clients.mistral(Server(as_sse(answers.chat_events(False)))).chat.stream(**CHAT),
        "boto3": lambda: clients.bedrock(frames).converse_stream(**CONVERSE)["stream"],
    }[sdk]


def only_span(otel):
    gc.collect()
    (span,) = eventually(lambda: otel.spans)
    assert eventually(lambda: otel.total("otel_cache.calls")) == 1
    assert not context.get_current()
    return span


@pytest.mark.parametrize("sdk", ["openai", "anthropic", "google-genai", "mistralai", "boto3"])
def test_early_break(sdk, otel):
    with stream_opener(sdk) as open_stream:
        for _ in open_stream():
            assert not context.get_current()
            break
    span = only_span(otel)
    assert span.status.status_code == StatusCode.UNSET
    # Gemini's first chunk has no cache count yet, which is no miss. Bedrock's frames came in one read.
    assert span.attributes[OUTCOME] == {"anthropic": "hit", "boto3": "hit", "google-genai": "unreported"}.get(
        sdk, "no_usage"
    )


@pytest.mark.parametrize("sdk", ["openai", "anthropic", "mistralai", "boto3"])
def test_dropped_unread_ends_when_it_was_last_heard_from(sdk, otel):
    with stream_opener(sdk) as open_stream:
        stream = open_stream()
        opened = time.time_ns()
        time.sleep(0.05)
        del stream
    span = only_span(otel)
    assert span.end_time <= opened + 10_000_000
    assert (span.status.status_code, span.attributes[OUTCOME]) == (StatusCode.UNSET, "no_usage")


@pytest.mark.parametrize("sdk", ["openai", "anthropic", "boto3"])
def test_close_ends_it_at_once(sdk, otel):
    with stream_opener(sdk) as open_stream:
        stream = open_stream()
        reading = iter(stream)  # dropping it would end the call on another thread
        next(reading)
        assert not otel.spans
        stream.close()
        stream.close()
        assert len(otel.spans) == 1


def test_an_unread_invoke_body_keeps_the_headers_counts(otel):
    counts = {"x-amzn-bedrock-input-token-count": "12", "x-amzn-bedrock-output-token-count": "3"}
    clients.bedrock(Server(as_json(answers.message(), **counts))).invoke_model(**INVOKE)
    assert only_span(otel).attributes[INPUT] == 12


def test_cancellation_is_no_error(otel):
    async def main():
        reached = asyncio.Event()

        async def read():
            async for _ in await message_stream(reached.set, asyncio.Event().wait(), is_async=True):
                pass

        task = asyncio.create_task(read())
        await reached.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert len(otel.spans) == 1

    asyncio.run(main())
    span = only_span(otel)
    assert (span.status.status_code, span.attributes[INPUT], span.attributes[OUTPUT]) == (
        StatusCode.UNSET,
        2000,
        1,
    )


def test_cancellation_before_the_response(otel):
    client = clients.openai(Server(asyncio.CancelledError()), is_async=True)
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(client.chat.completions.create(**CHAT))
    assert "error.type" not in only_span(otel).attributes


def test_an_async_gemini_stream_left_early(otel):
    async def main(client):
        async for _ in await client.aio.models.generate_content_stream(**CONTENT):
            break

    with unfinished_gemini() as client:
        asyncio.run(main(client))
    assert only_span(otel).attributes[INPUT] == 2000


def test_a_connection_lost_mid_stream(otel):
    httpx = clients.httpx_of(anthropic)
    with pytest.raises((httpx.ReadError, anthropic.APIConnectionError)):
        list(message_stream(httpx.ReadError("gone")))
    span = only_span(otel)
    assert (span.status.status_code, span.attributes[INPUT]) == (StatusCode.ERROR, 2000)
    assert span.attributes["error.type"] == "ReadError"


def test_an_error_event(otel):
    with pytest.raises(anthropic.APIStatusError):
        list(
            message_stream(
                answers.sse({"type": "error", "error": {"type": "overloaded_error", "message": "x"}})
            )
        )
    assert only_span(otel).attributes["error.type"] == "overloaded_error"


def test_a_bedrock_exception_event(otel):
    frames = [
        answers.converse_frames()[0],
        answers.aws_frame("throttlingException", {"message": "x"}, "exception"),
    ]
    with pytest.raises(ClientError):
        list(clients.bedrock(Server(answers.as_frames(frames))).converse_stream(**CONVERSE)["stream"])
    assert only_span(otel).attributes["error.type"] == "throttlingException"


def test_a_failed_call_is_one_span_across_its_retries(otel):
    server = Server(as_json({"error": {}}, 429, **{"retry-after-ms": "1"}))
    with pytest.raises(openai.RateLimitError):
        clients.openai(server, max_retries=2).chat.completions.create(**CHAT)
    assert len(server.requests) == 3
    assert only_span(otel).attributes["error.type"] == "RateLimitError"
    (point,) = otel.points("gen_ai.client.inference.operation.input_tokens", {"error.type": "RateLimitError"})
    assert (point.count, point.sum) == (1, 0)


@pytest.mark.parametrize(
    ("failure", "missing"),
    [
        ("ReadTimeout", ("retry",)),
        ("RemoteProtocolError", ("retry",)),
        ("body", ("retry",)),
        (504, ("retry",)),
        ("ConnectError", None),
        (429, None),
        (500, None),
    ],
)
def test_a_retry_after_an_attempt_that_may_have_been_billed_is_marked(failure, missing, otel, monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda _: None)
    httpx = clients.httpx_of(openai)
    if failure == "body":
        first = Answer([b'{"id":', httpx.ReadError("gone")])
    else:
        first = as_json({}, failure) if isinstance(failure, int) else getattr(httpx, failure)("gone")
    clients.openai(Server(first, as_json(answers.chat())), max_retries=1).chat.completions.create(**CHAT)
    assert otel.values("otel_cache.cost.missing")[-1] == missing
    assert otel.values("otel_cache.cost")[-1] > 0


@pytest.mark.parametrize(
    ("first", "missing"), [(ReadTimeoutError(endpoint_url=""), ("retry",)), (as_json({}, 503), None)]
)
def test_so_is_one_of_boto3(first, missing, otel, monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda _: None)
    clients.bedrock(Server(first, as_json(answers.converse())), attempts=2).converse(**CONVERSE)
    assert otel.span.get("otel_cache.cost.missing") == missing


def test_parse_raising_after_the_bill(otel):
    with pytest.raises(openai.LengthFinishReasonError):
        beta_chat(clients.openai(Server(as_json(answers.chat(finish="length"))))).parse(
            **CHAT, response_format=Verdict
        )
    assert only_span(otel).attributes[INPUT] == 2000


def test_reading_in_another_thread_keeps_the_parent(otel):
    with otel.tracer_provider.get_tracer("app").start_as_current_span("parent") as parent:
        stream = message_stream()
        assert trace.get_current_span() is parent
    reader = threading.Thread(target=list, args=(stream,))
    reader.start()
    reader.join()
    assert otel.spans[-1].parent.span_id == parent.get_span_context().span_id
    assert otel.spans[-1].attributes[OUTPUT] == 50


def test_spans_made_while_sending_are_children(otel):
    def answer(_):
        otel.tracer_provider.get_tracer("http").start_span("POST").end()
        return as_json(answers.chat())

    clients.openai(Server(answer)).chat.completions.create(**CHAT)
    http, ours = otel.spans
    assert http.parent.span_id == ours.context.span_id


def test_uninstrument_with_a_stream_in_flight(otel):
    stream = message_stream()
    otel_cache.uninstrument()
    assert len(list(stream)) == 6
    assert only_span(otel).attributes[OUTPUT] == 50


def test_responses_pickle_and_copy_as_before(otel):
    client = clients.openai(Server(as_json(answers.chat()).split(50)))
    with client.chat.completions.with_streaming_response.create(**CHAT) as raw:
        assert b"otel_cache" not in pickle.dumps(raw.http_response)
        completion = raw.parse()
        assert copy.deepcopy(raw.http_response).json() == pickle.loads(pickle.dumps(raw.http_response)).json()
    assert pickle.loads(pickle.dumps(completion)) == completion


def test_a_finalizer_does_not_deadlock_on_a_held_lock(otel):
    lock = threading.Lock()

    class Locking(SpanProcessor):
        def on_end(self, span):
            with lock:
                pass

    def drop_streams_while_holding_it():
        streams = [message_stream() for _ in range(20)]
        for stream in streams[::2]:
            next(iter(stream))
        del stream
        with lock:
            streams.clear()
            gc.collect()

    otel.tracer_provider.add_span_processor(Locking())
    thread = threading.Thread(target=drop_streams_while_holding_it, daemon=True)
    thread.start()
    thread.join(HANG)
    assert not thread.is_alive()
    assert eventually(lambda: otel.total("otel_cache.calls") == 20)


@pytest.mark.provokes_fault
@pytest.mark.parametrize("hook", ["on_start", "on_end"])
def test_a_raising_span_processor_is_logged_once_and_loses_no_count(hook, caplog):
    def fail(*_, **__):
        raise RuntimeError("a prompt")

    # The SDK catches what an added processor raises, but not what the outermost one does.
    failing = type("Failing", (SynchronousMultiSpanProcessor,), {hook: fail})()
    otel = Telemetry(active_span_processor=failing).instrument()
    client = clients.openai(Server(as_json(answers.chat())))
    for _ in range(3):
        assert client.chat.completions.create(**CHAT).id == "chatcmpl-1"
    assert otel.total("otel_cache.calls") == 3
    (message,) = caplog.messages
    assert "RuntimeError" in message
    assert "a prompt" not in message
