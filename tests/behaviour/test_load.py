import asyncio
import gc
import itertools
import sys
import sysconfig
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

from opentelemetry.sdk.trace import SpanProcessor, TracerProvider

import otel_cache
from testbed import answers, clients
from testbed.server import Answer, Server
from testbed.telemetry import INPUT, INPUT_COUNTER, Telemetry
from testbed.ways import CHAT


class Counting(SpanProcessor):
    def __init__(self):
        self.ended = itertools.count()

    def on_end(self, span):
        next(self.ended)


def test_8_threads_and_1000_tasks_give_exact_counters_and_flat_memory():
    otel, spans = Telemetry(), Counting()
    otel.tracer_provider = TracerProvider(shutdown_on_exit=False)
    otel.tracer_provider.add_span_processor(spans)
    otel.instrument()
    body = answers.as_json(answers.chat())
    server = Server(
        lambda sent: answers.chat_stream(sent) if b'"stream"' in sent.content else body, keep_requests=False
    )

    async def task(client, tenant, calls):
        with otel_cache.labels(tenant=tenant):
            for _ in range(calls - 1):
                await client.chat.completions.create(**CHAT)
                await asyncio.sleep(0)
            async for _ in await client.chat.completions.create(**CHAT, stream=True):
                await asyncio.sleep(0)

    async def thread(tenant, calls):
        client = clients.openai(server, is_async=True)
        await asyncio.gather(*(task(client, tenant, calls) for _ in range(125)))

    def blocks_after(calls_per_task):
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda tenant: asyncio.run(thread(tenant, calls_per_task)), range(8)))
        gc.collect()
        return sys.getallocatedblocks()

    # A free-threaded Python grows for a few rounds of new threads, also without otel_cache.
    rounds = 4 if sysconfig.get_config_var("Py_GIL_DISABLED") else 1
    *_, warm = [blocks_after(4) for _ in range(rounds)]
    calls = 1000 * (4 * rounds + 16)
    assert blocks_after(16) - warm < 16_000 / 4, "a leak of one object a call would be 16,000"
    assert next(spans.ended) == otel.total("otel_cache.calls") == calls
    assert [otel.total(INPUT_COUNTER, {"tenant": tenant}) for tenant in range(8)] == [calls // 8 * 2000] * 8
    assert otel.total("otel_cache.input_tokens") == calls * 2000


def test_a_stream_of_200_000_chunks_adds_under_5_mb(otel):
    first, text, *rest = answers.as_sse(answers.chat_events(), done=True)
    client = clients.openai(Server(Answer(itertools.chain([first], itertools.repeat(text, 200_000), rest))))
    stream = client.chat.completions.create(**CHAT, stream=True)
    tracemalloc.start()
    try:
        chunks = sum(1 for _ in stream.response.iter_bytes())  # the SDK's parsing would take a minute
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (chunks, otel.span[INPUT]) == (200_003, 2000)
    assert peak < 5e6
