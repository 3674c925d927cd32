"""The application's call, and the application, go on as they would have."""

import asyncio
import contextlib
import gc
import os
import signal
import threading

import openai
import pytest
from opentelemetry.sdk.trace import SynchronousMultiSpanProcessor

import otel_cache
from testbed import answers, clients
from testbed.answers import as_json, as_sse
from testbed.programs import HANG, eventually, run_python
from testbed.server import Answer, Server
from testbed.telemetry import READ, Telemetry
from testbed.ways import CHAT, CHAT_STREAM, CONTENT, CONVERSE


def endless(event, hung_up):
    def chunks():
        try:
            while True:
                yield answers.sse(event)
                hung_up.wait(0.005)
        except GeneratorExit:
            hung_up.set()

    return lambda _: Answer(chunks())


def test_closing_a_gemini_stream_hangs_up(otel, no_collections):
    hung_up = threading.Event()
    with clients.gemini(Server(endless(answers.gemini(finish=None), hung_up))) as client:
        stream = client.models.generate_content_stream(**CONTENT)
        next(stream)
        stream.close()
        assert hung_up.wait(HANG)


@pytest.mark.parametrize("is_async", [False, True])
def test_closing_a_labelled_generator_frees_what_it_holds(is_async, no_collections):
    freed = []

    class Connection:
        def __del__(self):
            freed.append(True)

    @otel_cache.labels(feature="a")
    def tokens(_connection):
        yield from range(3)

    @otel_cache.labels(feature="a")
    async def async_tokens(_connection):
        yield 1

    async def leave():
        async with contextlib.aclosing(async_tokens(Connection())) as generator:
            await anext(generator)

    asyncio.run(leave()) if is_async else next(tokens(Connection()))
    assert freed


@pytest.mark.parametrize("switch", ["instrument", "capture"])
def test_switching_off_while_a_request_waits(switch):
    otel, capture = Telemetry(), otel_cache.capture()
    otel.instrument() if switch == "instrument" else capture.__enter__()

    def answer(sent):
        otel_cache.uninstrument() if switch == "instrument" else capture.__exit__(None, None, None)
        return answers.chat_stream(sent)

    chunks = clients.openai(Server(answer)).chat.completions.create(**CHAT, stream=True)
    assert [chunk.model_dump(exclude_unset=True) for chunk in chunks] == answers.chat_events(with_usage=False)
    assert not any(otel.values("error.type"))


def test_switching_off_between_retries_records_no_error(otel):
    def busy(_):
        otel_cache.uninstrument()
        return as_json({}, 500, **{"retry-after-ms": "1"})

    clients.openai(Server(busy, as_json(answers.chat())), max_retries=1).chat.completions.create(**CHAT)
    assert otel.values("error.type") == [None]


def test_an_error_event_that_carries_usage_is_not_hidden(otel):
    error = {"error": {"message": "upstream died", "code": 502}, "usage": answers.chat_usage()}
    client = clients.openai(Server(as_sse([*answers.chat_events()[:2], error], done=True)))
    with pytest.raises(openai.APIError, match="upstream died"):
        list(client.chat.completions.create(**CHAT, stream=True))
    otel_cache.flush(HANG)
    assert (otel.span["error.type"], otel.span[READ]) == ("502", 1024)


@pytest.mark.skipif(not hasattr(signal, "SIGALRM"), reason="needs POSIX signals")
@pytest.mark.parametrize("signature", ["named", "starred"])
def test_what_a_signal_handler_raises_inside_our_code_reaches_the_application(signature):
    class Deadline(Exception):
        pass

    def named(_number, _frame):
        raise Deadline

    def starred(*_):
        raise Deadline

    class Interrupted:
        def __str__(self):
            signal.raise_signal(signal.SIGUSR1)
            return "never"

    previous = signal.signal(signal.SIGUSR1, locals()[signature])
    try:
        with pytest.raises(Deadline):
            otel_cache.labels(feature=Interrupted())
    finally:
        signal.signal(signal.SIGUSR1, previous)


def test_a_finalizer_only_queues():
    ended_on = []

    class Noting(SynchronousMultiSpanProcessor):
        def on_end(self, span):
            ended_on.append(threading.current_thread())

    Telemetry(active_span_processor=Noting()).instrument()
    stream = clients.openai(Server(answers.chat_stream)).chat.completions.create(**CHAT_STREAM)
    threads = set(threading.enumerate())
    del stream
    gc.collect()
    assert eventually(lambda: ended_on) != [threading.current_thread()]
    assert set(threading.enumerate()) <= threads


def test_collecting_a_stream_switches_no_greenlet():
    pytest.importorskip("gevent")
    run_python("""
        import os, platform, sys
        platform.platform()  # it forks, which gevent would let every greenlet do
        os.register_at_fork(after_in_child=lambda: os._exit(1))
        sys.modules["trio"] = None
        from gevent import monkey; monkey.patch_all()
        import gc, gevent
        from testbed import answers, clients, programs, server, telemetry

        otel, ran = telemetry.Telemetry().instrument(), []
        client = clients.openai(server.Server(answers.chat_stream))
        streams = [client.chat.completions.create(model="m", messages=[], stream=True)]
        gevent.spawn(ran.append, True)
        streams.clear()
        gc.collect()
        assert not ran
        assert len(programs.eventually(lambda: otel.spans)) == 1
    """)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_waits_for_a_lock_that_a_call_holds():
    run_python("""
        import os, signal, threading, time
        from opentelemetry.sdk.trace import SpanProcessor
        from otel_cache.runtime import fork_gate
        from testbed import programs, telemetry
        from testbed.plain import call  # an SDK has locks of its own, which a fork can copy

        fork_gate._PATIENCE = programs.HANG
        lock, holding = threading.Lock(), threading.Event()

        class Locking(SpanProcessor):
            def on_end(self, span):
                with lock:
                    holding.set()
                    time.sleep(0.1)

        telemetry.Telemetry().instrument().tracer_provider.add_span_processor(Locking())
        threading.Thread(target=call).start()
        holding.wait()
        if (pid := os.fork()) == 0:
            signal.alarm(programs.HANG)
            call()
            os._exit(0)
        assert os.waitpid(pid, 0)[1] == 0
    """)


def stop_at_finish(chunks):
    return next(chunk for chunk in chunks if chunk.choices[0].finish_reason)


@pytest.mark.parametrize("ending", ["close", "drop", "cycle"])
def test_a_reader_that_stops_at_the_finish_reason_is_counted(ending, otel):
    holder = [clients.openai(Server(answers.chat_stream)).chat.completions.create(**CHAT, stream=True)]
    stop_at_finish(holder[0])
    if ending == "close":
        holder[0].close()
    elif ending == "cycle":
        holder.append(holder)
    del holder
    otel_cache.flush(HANG)
    assert otel.span[READ] == 1024


@pytest.mark.parametrize("closes", [True, False])
def test_an_async_reader_that_stops_at_the_finish_reason_is_counted(closes, otel, caplog):
    async def main():
        client = clients.openai(Server(answers.chat_stream), is_async=True)
        stream = await client.chat.completions.create(**CHAT, stream=True)
        async for chunk in stream:
            if chunk.choices[0].finish_reason:
                break
        if closes:
            await stream.close()

    asyncio.run(main())
    assert (otel.span[READ], caplog.messages) == (1024, [])


@pytest.mark.parametrize("usage_comes", [True, pytest.param(False, marks=pytest.mark.real_patience)])
def test_collecting_an_async_stream_while_its_usage_is_awaited_logs_nothing(usage_comes, otel, caplog):
    async def main():
        late, (*content, usage) = asyncio.Event(), as_sse(answers.chat_events()).chunks
        client = clients.openai(Server(Answer([*content, late.wait(), usage])), is_async=True)
        async for chunk in await client.chat.completions.create(**CHAT_STREAM):
            if chunk.choices[0].finish_reason:
                break
        for _ in range(500):
            gc.collect(1 if late.is_set() else 2)
            await asyncio.sleep(0.01)
            if usage_comes:
                late.set()
            if otel.spans:
                break
        gc.collect()

    asyncio.run(main())
    assert (otel.span.get(READ), caplog.messages) == (1024 if usage_comes else None, [])


def test_a_bedrock_reader_that_stops_at_the_end_of_the_message_is_counted(otel):
    client = clients.bedrock(Server(answers.as_frames(answers.converse_frames())))
    with contextlib.closing(client.converse_stream(**CONVERSE)["stream"]) as stream:
        next(event for event in stream if "messageStop" in event)
    otel_cache.flush(HANG)
    assert otel.span[READ] == 1024


def test_an_account_id_stays_out_of_the_span_name(otel):
    arn = "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/abc"
    clients.bedrock(Server(as_json(answers.converse()))).converse(**CONVERSE | {"modelId": arn})
    assert otel.spans[0].name == "chat arn:aws:bedrock:us-east-1::application-inference-profile/abc"


@pytest.mark.parametrize("key", [None, "a key that is long enough to be a secret"])
def test_hashes_are_exported_only_under_a_key(key, otel):
    otel.instrument(hash_key=key)
    messages = [{"role": "system", "content": "The code is 731942. " * 300}, *clients.HI]
    clients.openai(Server(as_json(answers.chat()))).chat.completions.create(**CHAT | {"messages": messages})
    hashes = {name for name in otel.span if "hash" in name or "sketch" in name}
    assert hashes == ({"otel_cache.prefix.hash", "otel_cache.sketch"} if key else set())
