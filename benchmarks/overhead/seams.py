"""uv run python -m benchmarks.overhead.seams

What each HTTP seam adds: to a plain POST that is a model call, and to traffic that is none. A figure is the
median difference in the calling thread's CPU time between turns with the seams on and off.
"""

import asyncio
import json
import statistics
import time

import aiohttp
import httpx
import httpx2
import requests

import otel_cache
from benchmarks.overhead import prompts
from benchmarks.overhead.calls import CHUNKS
from benchmarks.overhead.worker import install
from otel_cache.intercept import aiohttp_client, httpx_client, requests_client
from testbed import answers
from testbed.server import Answer, Server
from testbed.ways import CHAT, CHAT_STREAM

ROUNDS, CALLS = 41, 5
_first, _word, *_rest = answers.as_sse(answers.chat_events(text="word"), done=True)
STREAM = Answer(
    [b"".join([_first, *[_word] * CHUNKS["agent's turn"], *_rest])], {"content-type": "text/event-stream"}
)
CASES = {
    "small": (CHAT, answers.as_json(answers.chat())),
    "agent's turn": (CHAT_STREAM | prompts.agent_turn("chat", 20)[0], STREAM),
    "4 MB": (CHAT | prompts.conversation("chat", 2000, 2000), answers.as_json(answers.chat())),
}


async def senders():
    session, plain = aiohttp.ClientSession(), requests.Session()
    plain.trust_env = False

    def with_httpx(package):
        client = package.Client(trust_env=False)

        async def send(url, content):
            with client.stream("POST", url, content=content) as response:
                response.read()

        return send

    async def with_requests(url, content):
        return plain.post(url, data=content, stream=True).content

    async def with_aiohttp(url, content):
        async with session.post(url, data=content) as response:
            await response.read()

    clients = {"httpx": with_httpx(httpx), "httpx2": with_httpx(httpx2), "requests": with_requests}
    return clients | {"aiohttp": with_aiohttp}, session


async def added(send, url, content):
    differences = []
    for turn in range(ROUNDS):
        times = {}
        for is_on in (turn % 2 == 0, turn % 2 == 1):
            install("otel_cache") if is_on else otel_cache.uninstrument()
            await send(url, content)
            start = time.thread_time()
            for _ in range(CALLS):
                await send(url, content)
            times[is_on] = (time.thread_time() - start) / CALLS * 1e6
            otel_cache.uninstrument()
        differences.append(times[True] - times[False])
    return statistics.median(differences)


def other_traffic(client, session, path, count=20_000):
    """It is lost in the noise of a real request, so the seam is timed around a send that does nothing."""
    urls = [f"https://chat.example.com{path.format(n=n)}" for n in range(count)]
    body = b'{"content": "Hello"}'
    if client == "aiohttp":
        wrappers, owner = [aiohttp_client.SEAMS[0].classes["ClientSession"]["_request"]], session
        calls = [(("POST", url), {"data": body}) for url in urls]
    elif client == "requests":
        wrappers, owner = [requests_client.SEAMS[0].classes["Session"]["send"]], None
        calls = [((requests.Request("POST", url, data=body).prepare(),), {}) for url in urls]
    else:
        seams = [seam for seam in httpx_client.SEAMS if seam.distribution == client]
        wrappers, owner = [wrapper for seam in seams for wrapper in seam.classes["Client"].values()], None
        package = {"httpx": httpx, "httpx2": httpx2}[client]
        calls = [((package.Request("POST", url, content=body),), {}) for url in urls]
    start = time.thread_time()
    for args, kwargs in calls:
        for wrapper in wrappers:
            if asyncio.iscoroutine(result := wrapper(lambda *_, **__: None, owner, args, kwargs)):
                result.close()
    return (time.thread_time() - start) / count * 1e6


async def main():
    clients, session = await senders()
    print("| µs added |", " | ".join(clients), "|\n|---|" + "--:|" * len(clients))
    for name, (body, answer) in CASES.items():
        with Server(answer, keep_requests=False).on_loopback() as url:
            content = json.dumps(body).encode()
            row = [await added(send, f"{url}/v1/chat/completions", content) for send in clients.values()]
        print(f"| Model call, {name} |", " | ".join(f"{value:,.0f}" for value in row), "|", flush=True)
    install("otel_cache")
    for path in ("/api/v2/customers/{n}/orders/search", "/api/v10/channels/{n}/messages"):
        print(
            f"| `POST {path}` |",
            " | ".join(f"{other_traffic(client, session, path):.1f}" for client in clients),
            "|",
        )
    await session.close()


if __name__ == "__main__":
    asyncio.run(main())
