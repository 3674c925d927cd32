"""What a call takes from the code that makes it: labels, captures, its place, and the span above it."""

import asyncio
import contextlib
import contextvars
import functools
import gc
import os
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import anyio
import openai
import pytest
from opentelemetry import trace
from opentelemetry.trace import SpanKind

import otel_cache
from testbed import answers, clients
from testbed.answers import as_json
from testbed.programs import run_python
from testbed.server import Server
from testbed.telemetry import INPUT
from testbed.ways import CHAT, CHAT_STREAM

READ_TOKENS = "otel_cache.read.tokens"
OF_A_TRACER = {"gen_ai.operation.name": "chat", "gen_ai.request.model": answers.GPT}


def call(answer=None, **request):
    return clients.openai(Server(answer or as_json(answers.chat()))).chat.completions.create(**CHAT | request)


def test_labels_follow_a_job_into_a_pool_and_do_not_stay_there(otel):
    async def main(pool):
        with otel_cache.labels(feature="a"), otel_cache.span_labels(user="u"):
            await asyncio.get_running_loop().run_in_executor(pool, call)
        pool.submit(call).result()

    with ThreadPoolExecutor(1) as pool:
        asyncio.run(main(pool))
    assert (otel.values("feature"), otel.values("user")) == (["a", None], ["u", None])


def test_span_labels_reach_no_metric(otel):
    with otel_cache.labels(feature="a"), otel_cache.span_labels(**{"gen_ai.conversation.id": "c1"}, user=7):
        call()
    assert (otel.span["gen_ai.conversation.id"], otel.span["user"]) == ("c1", 7)
    assert otel.span["otel_cache.labels"] == ("feature",)
    (point,) = otel.points("otel_cache.calls")
    assert point.attributes.keys() & {"feature", "user", "gen_ai.conversation.id"} == {"feature"}


def test_the_agent_is_a_label_or_else_the_function_and_reaches_no_metric(otel):
    call()
    with otel_cache.labels(feature="search"):
        call()
        with otel_cache.span_labels(agent="ranker"):
            call()
    assert otel.values("otel_cache.agent") == [f"{__name__}.call", "search", "ranker"]
    assert not any("otel_cache.agent" in point.attributes for point in otel.points("otel_cache.calls"))


def test_a_capture_hears_its_own_tasks_and_threads_only():
    async def work(name, go):
        await go.wait()
        with otel_cache.labels(task=name):
            call()
            await asyncio.to_thread(call)
            await asyncio.get_running_loop().run_in_executor(None, call)

    async def main():
        go = asyncio.Event()
        unrelated = asyncio.create_task(work("unrelated", go))
        with otel_cache.capture() as calls:
            go.set()
            await asyncio.gather(unrelated, work("own", go))
            thread = threading.Thread(target=call)
            thread.start()
            thread.join()
        return [record.labels.get("task") for record in calls]

    assert asyncio.run(main()) == ["own", "own", "own", None]


def test_the_span_names_the_applications_line(otel):
    clients.openai(Server(as_json(answers.chat()))).chat.completions.create(**CHAT)
    line = sys._getframe().f_lineno - 1
    assert (otel.span["code.file.path"], otel.span["code.line.number"]) == (__file__, line)
    assert otel.span["code.function.name"].endswith(".test_the_span_names_the_applications_line")


def test_the_line_that_runs_a_loop_for_the_call_is_named(otel):
    client = clients.openai(Server(as_json(answers.chat())), is_async=True)
    asyncio.run(client.chat.completions.create(**CHAT))
    assert otel.span["code.line.number"] == sys._getframe().f_lineno - 1


def test_a_pools_job_takes_the_line_that_submitted_it(otel):
    create = clients.openai(Server(as_json(answers.chat()))).chat.completions.create
    with ThreadPoolExecutor(1) as pool:
        pool.submit(create, **CHAT)
        pool.submit(contextvars.copy_context().run, create, **CHAT)
        asyncio.run(asyncio.to_thread(pool.submit, create, **CHAT))
        line = sys._getframe().f_lineno
    assert otel.values("code.line.number") == [line - 3, line - 2, line - 1]


def test_a_loop_in_a_pool_does_not_lend_its_line_to_other_work(otel):
    loop = asyncio.new_event_loop()
    with ThreadPoolExecutor(1) as pool, contextlib.closing(loop):
        running = pool.submit(loop.run_forever)
        asyncio.run_coroutine_threadsafe(starter()(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        running.result()
    assert "code.file.path" not in otel.span


def test_a_pools_job_gets_its_arguments_whatever_they_are_called(otel):
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(dict, source=1, job=2, fn=3).result() == {"source": 1, "job": 2, "fn": 3}


def test_a_frozen_application_is_told_from_its_libraries_by_name():
    run_python(
        """
        import sys
        from testbed import answers, clients, server, telemetry
        sys.frozen = True
        otel = telemetry.Telemetry().instrument()
        client = clients.openai(server.Server(answers.as_json(answers.chat())))
        library = {"__name__": "library"}
        source = "def ask(client): client.chat.completions.create(model='m', messages=[])"
        exec(compile(source, "library.py", "exec"), library)
        def answer(): library["ask"](client)
        answer()
        assert otel.span["code.function.name"] == "__main__.answer"
        """
    )


async def by_gather(start):
    await asyncio.gather(start())


async def by_wait_for(start):
    await asyncio.wait_for(asyncio.shield(start()), 60)


async def by_timeout(start):
    await asyncio.wait_for(start(), 60)  # from Python 3.12, in the same task


async def by_task_group(start):
    async with asyncio.TaskGroup() as group:
        group.create_task(start())


async def by_anyio(start):
    async with anyio.create_task_group() as group:
        group.start_soon(start)


async def events(start):
    yield await asyncio.wait([asyncio.create_task(start())])


async def by_generator(start):
    async for _ in events(start):
        pass


def under_a_server(main):
    """It runs its own loop, and no task of its own awaits a handler."""
    library = {"__name__": "server"}
    source = """def serve(loop, main):
        task = loop.create_task(main)
        task.add_done_callback(lambda _: loop.stop())
        loop.run_forever()"""
    exec(compile(source, os.sep.join(["", "site-packages", "server.py"]), "exec"), library)
    with asyncio.Runner() as runner:
        library["serve"](runner.get_loop(), main)


def under_uvloop(main):
    """Its `run_until_complete` has no frame."""
    with asyncio.Runner(loop_factory=pytest.importorskip("uvloop").new_event_loop) as runner:
        runner.get_loop().run_until_complete(main)


def starter():
    client = clients.openai(Server(as_json(answers.chat())), is_async=True)
    return functools.partial(client.chat.completions.create, **CHAT)


@pytest.mark.parametrize("run", [asyncio.run, under_a_server, under_uvloop])
@pytest.mark.parametrize("way", [by_gather, by_wait_for, by_timeout, by_task_group, by_anyio, by_generator])
def test_a_task_takes_the_nearest_line_that_awaits_it(way, run, otel):
    run(way(starter()))
    nearest = events if way is by_generator else way
    assert otel.span["code.function.name"].endswith(f".{nearest.__name__}")
    assert otel.span["code.line.number"] == nearest.__code__.co_firstlineno + 1


@pytest.mark.skipif(sys.version_info < (3, 12), reason="eager tasks came with Python 3.12")
def test_an_eager_task_takes_the_line_that_starts_it(otel):
    with asyncio.Runner() as runner:
        runner.get_loop().set_task_factory(asyncio.eager_task_factory)
        runner.run(by_gather(starter()))
    assert otel.span["code.function.name"].endswith(".by_gather")


def test_a_blocking_line_is_named_when_its_loop_runs_for_the_call(otel):
    under_uvloop(starter()())
    assert otel.span["code.function.name"].endswith(".under_uvloop")


async def polling(start, otel):
    task = asyncio.create_task(start())
    while not task.done():
        await asyncio.sleep(0)


async def busy_in_a_group(start, otel):
    async with anyio.create_task_group() as group:
        group.start_soon(start)
        while not otel.values("gen_ai.operation.name"):
            await asyncio.sleep(0)


async def awaiting_something_else(start, otel):
    closed = asyncio.get_running_loop().create_future()
    task = asyncio.create_task(start())
    task.add_done_callback(lambda _: closed.get_loop().call_soon(closed.set_result, None))
    await closed


def test_looking_for_the_line_leaves_no_frame_to_the_collector(otel):
    """A frame in a cycle would keep the locals of all its callers, such as a response and its connection."""
    start = starter()
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        asyncio.run(by_gather(start))
        gc.collect()
        files = {each.f_code.co_filename for each in gc.garbage if isinstance(each, types.FrameType)}
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
    assert otel.span["code.function.name"].endswith(".by_gather")
    assert not [file for file in files if file.startswith(otel_cache.__path__[0])]


@pytest.mark.parametrize("run", [asyncio.run, under_a_server, under_uvloop])
@pytest.mark.parametrize("way", [polling, busy_in_a_group, awaiting_something_else])
def test_a_task_that_nobody_awaits_names_no_line(way, run, otel):
    run(way(starter(), otel))
    assert "code.file.path" not in otel.span


def test_the_line_that_starts_a_worker_is_not_the_applications(tmp_path):
    (folder := tmp_path / "site-packages").mkdir()
    (folder / "framework.py").write_text(
        "def ask(client): client.chat.completions.create(model='m', messages=[])"
    )
    run_python(
        """
        import multiprocessing, sys
        sys.path.append(sys.argv[1])
        import framework
        from testbed import answers, clients, server, telemetry
        otel = telemetry.Telemetry().instrument()
        client = clients.openai(server.Server(answers.as_json(answers.chat())))
        multiprocessing.Process(target=framework.ask, args=[client]).run()
        assert "code.file.path" not in otel.span
        """,
        folder,
    )


def test_an_installed_application_is_known_by_its_call_of_instrument(tmp_path):
    (folder := tmp_path / "site-packages").mkdir()
    (folder / "shop.py").write_text(
        "import otel_cache\n"
        "def start(providers): otel_cache.instrument(**providers)\n"
        "def ask(client): client.chat.completions.create(model='gpt-4o', messages=[])\n"
    )
    run_python(
        """
        import sys
        sys.path.append(sys.argv[1])
        import shop
        from testbed import answers, clients, server, telemetry
        otel = telemetry.Telemetry()
        shop.start(otel.providers)
        shop.ask(clients.openai(server.Server(answers.as_json(answers.chat()))))
        assert otel.span["code.function.name"] == "shop.ask"
        """,
        folder,
    )


def span_above(otel, attributes, kind=SpanKind.CLIENT):
    return otel.tracer_provider.get_tracer("other").start_as_current_span(
        "above", kind=kind, attributes=attributes
    )


@pytest.mark.parametrize(
    ("attributes", "agent"),
    [
        ({"gen_ai.agent.name": "tier1 support"}, "tier1 support"),
        ({"agent.name": "planner"}, "planner"),
        ({"gen_ai.agent.name": "Strands Agents"}, None),
        ({"gen_ai.agent.name": "worker-7"}, None),
        ({"gen_ai.agent.name": "run 9f3c2a1b"}, None),
        ({"gen_ai.agent.name": "planner", "gen_ai.operation.name": "execute_tool"}, None),
    ],
)
def test_the_current_span_names_the_agent_if_the_name_can_be_relied_on(attributes, agent, otel):
    with span_above(otel, attributes, SpanKind.INTERNAL):
        call()
    assert otel.spans[0].attributes["otel_cache.agent"] == (agent or f"{__name__}.call")


def test_spans_name_no_agent_once_some_are_left_out(otel):
    with otel_cache.capture() as calls:
        with trace.use_span(trace.NonRecordingSpan(trace.SpanContext(1, 1, is_remote=True))):
            call()
        with span_above(otel, {"gen_ai.agent.name": "planner"}, SpanKind.INTERNAL):
            call()
    assert [record.agent for record in calls] == [f"{__name__}.call"] * 2


@pytest.mark.parametrize(
    ("attributes", "kind"),
    [(OF_A_TRACER, SpanKind.INTERNAL), ({"gen_ai.operation.name": "chat"}, SpanKind.CLIENT)],
)
def test_the_applications_chat_span_stays_its_own(attributes, kind, otel):
    with span_above(otel, attributes, kind):
        call()
    assert (otel.spans[0].attributes[READ_TOKENS], dict(otel.spans[1].attributes)) == (1024, attributes)


def test_a_tracers_span_gets_our_counts_and_keeps_its_model(otel):
    with span_above(otel, OF_A_TRACER) as span:
        call()
        span.set_attributes({INPUT: 976, "gen_ai.response.model": "its own"})
    assert (otel.span[INPUT], otel.span[READ_TOKENS], otel.span["gen_ai.response.model"]) == (
        2000,
        1024,
        "its own",
    )


def test_one_span_never_stands_for_two_requests(otel):
    with span_above(otel, OF_A_TRACER):
        with contextlib.suppress(openai.APIError):
            call(as_json({}, 500))
        call()
        call()
    assert otel.values("error.type") == ["InternalServerError", None, None]
    assert (otel.values(READ_TOKENS), otel.values(INPUT)) == ([None, 1024, 1024], [None, 2000, 2000])


def test_a_tracers_span_is_not_held_back_for_an_open_stream(otel):
    with span_above(otel, OF_A_TRACER | {INPUT: 2000}):
        stream = call(answers.chat_stream, **CHAT_STREAM)
    assert [span.name for span in otel.spans] == ["above"]
    list(stream)
    assert (otel.values(READ_TOKENS), otel.values(INPUT)) == ([None, 1024], [2000, None])


def test_a_full_span_loses_nothing_to_us(otel):
    theirs = OF_A_TRACER | {f"message.{n}": n for n in range(120)}
    with span_above(otel, theirs):
        call()
    ours, above = otel.spans
    assert (ours.attributes[INPUT], dict(above.attributes)) == (2000, theirs)


def test_a_client_that_cannot_be_watched_is_named_in_the_log_and_the_report(tmp_path):
    (tmp_path / "xai_sdk.py").touch()
    result = run_python(
        """
        import sys, otel_cache
        sys.path.append(sys.argv[1])
        otel_cache.instrument()
        import xai_sdk
        with otel_cache.capture() as calls:
            pass
        print(calls)
        """,
        tmp_path,
    )
    assert (result.stderr.count("xai-sdk"), result.stdout.count("xai-sdk")) == (1, 1)
