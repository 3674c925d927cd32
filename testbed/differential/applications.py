"""Programs that read chat streams through each client, and note all that they can see.

Each has a pool of one connection, so one that is not given back, or is unsound, fails the next request.
"""

import asyncio
import contextlib
import importlib
import json
import zlib
from dataclasses import dataclass

import aiohttp
import anyio
import openai
import requests

from testbed import answers, clients
from testbed.groups import package

PATIENCE = 20  # seconds
# A stream that was asked for usage may lose these.
_MAY_BE_LOST = ("content-length", "content-encoding")


@dataclass
class Reader:
    way: int  # which of the client's ways of reading
    stops_at: bytes | None
    leaves_by: str  # "closing", "dropping", "raising", or a kind of cancel


class HookError(Exception):
    pass


class Application:
    """`opened` is a context manager that gives an iterator over one stream."""

    is_async = is_asked = False
    loses_data_at_errors = False  # what has arrived by then depends on timing

    def __init__(self, url, hook):
        self.url, self.chat_url, self.hook, self.seen = url, f"{url}/v1/chat/completions", hook, []

    def note_response(self, status, headers, sent):
        headers = [pair for pair in headers if not (self.is_asked and pair[0].lower() in _MAY_BE_LOST)]
        self.seen.append((status, headers, sent))

    def on_response(self, status, headers, sent):
        self.note_response(status, headers, sent)
        if self.hook == "raises" and status >= 400:
            raise HookError


def _ask(number):
    return {"model": answers.GPT, "messages": [{"role": "user", "content": str(number)}], "stream": True}


class Httpx(Application):
    name = "httpx"

    def __init__(self, url, hook):
        super().__init__(url, hook)
        httpx = clients.httpx_of(openai) if self.is_asked else importlib.import_module(self.name)
        hooks = {"request": [self._on_request], "response": [self._on_response]}
        self.http = (httpx.AsyncClient if self.is_async else httpx.Client)(
            trust_env=False,
            verify=False,
            timeout=PATIENCE,
            follow_redirects=True,
            limits=httpx.Limits(max_connections=1),
            event_hooks=hooks if hook else {},
        )

    def _on_request(self, request):
        self.seen.append(self._sent(request))

    def _on_response(self, response):
        self.on_response(response.status_code, response.headers.multi_items(), self._sent(response.request))
        if self.hook == "reads":
            self.seen.append(response.read())

    def _sent(self, request):
        return str(request.url), request.headers.multi_items(), b"".join(request.stream)

    def pieces(self, response, way):
        self.note_response(response.status_code, response.headers.multi_items(), self._sent(response.request))
        self.seen.append(([each.status_code for each in response.history], dict(self.http.cookies)))
        ways = ["iter_lines", "iter_bytes", "iter_text", "iter_bytes" if self.hook == "reads" else "iter_raw"]
        name = ways[way % len(ways)]
        self.is_packed = name == "iter_raw" and "content-encoding" in response.headers
        return getattr(response, "a" * self.is_async + name)()

    @contextlib.contextmanager
    def opened(self, number, way):
        with self.http.stream("POST", self.chat_url, json=_ask(number)) as response:
            yield self.pieces(response, way)

    def get(self):
        with contextlib.closing(self.http):
            return self.http.get(self.url).text


class AsyncHttpx(Httpx):
    is_async = True

    async def _on_request(self, request):
        super()._on_request(request)

    async def _on_response(self, response):
        self.on_response(response.status_code, response.headers.multi_items(), self._sent(response.request))
        if self.hook == "reads":
            self.seen.append(await response.aread())

    @contextlib.asynccontextmanager
    async def opened(self, number, way):
        async with self.http.stream("POST", self.chat_url, json=_ask(number)) as response:
            yield self.pieces(response, way)

    async def get(self):
        async with contextlib.aclosing(self.http):
            return (await self.http.get(self.url)).text


class Httpx2(Httpx):
    name = "httpx2"


class AsyncHttpx2(AsyncHttpx):
    name = "httpx2"


def _completions(application):
    sdk = openai.AsyncOpenAI if application.is_async else openai.OpenAI
    options = {"api_key": clients.KEY, "base_url": f"{application.url}/v1", "max_retries": 0}
    return sdk(**options, http_client=application.http).chat.completions


class OpenAI(Httpx):
    is_asked = True

    @contextlib.contextmanager
    def opened(self, number, way):
        if way % 2:
            with _completions(self).with_streaming_response.create(**_ask(number)) as raw:
                yield self.pieces(raw.http_response, way // 2)
        else:
            with _completions(self).create(**_ask(number)) as stream:
                yield stream


class AsyncOpenAI(AsyncHttpx):
    is_asked = True

    @contextlib.asynccontextmanager
    async def opened(self, number, way):
        if way % 2:
            async with _completions(self).with_streaming_response.create(**_ask(number)) as raw:
                yield self.pieces(raw.http_response, way // 2)
        else:
            async with await _completions(self).create(**_ask(number)) as stream:
                yield stream


class Requests(Application):
    def __init__(self, url, hook):
        super().__init__(url, hook)
        self.session = requests.Session()
        self.session.trust_env = False
        self.session.mount("http://", requests.adapters.HTTPAdapter(pool_maxsize=1))
        self.session.hooks["response"] = [self._on_response] * bool(hook)

    def _on_response(self, response, **_):
        self.on_response(response.status_code, list(response.headers.items()), response.request.body)
        if self.hook == "reads":
            self.seen.append(response.content)

    @contextlib.contextmanager
    def opened(self, number, way):
        with self.session.post(self.chat_url, json=_ask(number), stream=True, timeout=PATIENCE) as response:
            raw, sent = response.raw, response.request
            self.note_response(response.status_code, list(response.headers.items()), (sent.url, sent.body))
            ways = [
                lambda: response.iter_lines(chunk_size=None),
                lambda: response.iter_content(11),
                lambda: raw.stream(64, decode_content=True),
                lambda: iter(lambda: raw.read(1, decode_content=True), b""),
            ]
            yield ways[way % len(ways)]()

    def get(self):
        with self.session:
            return self.session.get(self.url, timeout=PATIENCE).text


class Aiohttp(Application):
    is_async = loses_data_at_errors = True

    def __init__(self, url, hook):
        super().__init__(url, hook)
        self.session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=1),
            timeout=aiohttp.ClientTimeout(PATIENCE),
            raise_for_status=hook == "raises",
        )

    @contextlib.asynccontextmanager
    async def opened(self, number, way):
        async with self.session.post(self.chat_url, json=_ask(number)) as response:
            self.note_response(
                response.status, list(response.headers.items()), dict(response.request_info.headers)
            )
            content = response.content
            yield [lambda: content, content.iter_any, lambda: content.iter_chunked(11)][way % 3]()

    async def get(self):
        async with self.session, self.session.get(self.url) as response:
            return await response.text()


class Dspy(Application):
    def __init__(self, url, hook):
        super().__init__(url, hook)
        self.module = package("dspy._vendor.lm15.transports")
        kind = self.module.StdlibAsyncTransport if self.is_async else self.module.StdlibTransport
        self.transport = kind(max_connections=1)

    def stream(self, method, url, body=b""):
        request = self.module.TransportRequest(method, url, [], body, read_timeout=PATIENCE)
        return self.transport.stream(request)

    @contextlib.contextmanager
    def opened(self, number, way):
        with self.stream("POST", self.chat_url, json.dumps(_ask(number)).encode()) as response:
            self.note_response(response.status, response.headers, None)
            yield response.iter_lines() if way % 2 else iter(response)

    def get(self):
        with self.transport, self.stream("GET", self.url) as response:
            return response.read().decode()


class AsyncDspy(Dspy):
    is_async = True

    @contextlib.asynccontextmanager
    async def opened(self, number, way):
        async with self.stream("POST", self.chat_url, json.dumps(_ask(number)).encode()) as response:
            self.note_response(response.status, response.headers, None)
            yield response.aiter_lines() if way % 2 else aiter(response)

    async def get(self):
        async with self.transport, self.stream("GET", self.url) as response:
            return (await response.read()).decode()


class LiteLLM(Application):
    """On a route of its own, with no SDK beneath. Its streams have no `with`."""

    is_asked = True

    def __init__(self, url, hook):
        super().__init__(url, hook)
        self.litellm, handlers = package("litellm"), package("litellm.llms.custom_httpx.http_handler")
        self.handler = (handlers.AsyncHTTPHandler if self.is_async else handlers.HTTPHandler)(
            timeout=PATIENCE
        )

    def options(self, number):
        route = {"model": "hosted_vllm/my-model", "api_base": f"{self.url}/v1", "client": self.handler}
        return _ask(number) | route

    @contextlib.contextmanager
    def opened(self, number, way):
        yield self.litellm.completion(**self.options(number))

    def get(self):
        with contextlib.closing(self.handler):
            return self.handler.get(self.url).text


class AsyncLiteLLM(LiteLLM):
    is_async = loses_data_at_errors = True

    @contextlib.asynccontextmanager
    async def opened(self, number, way):
        async with contextlib.aclosing(await self.litellm.acompletion(**self.options(number))) as stream:
            yield stream

    async def get(self):
        try:
            return (await self.handler.get(self.url)).text
        finally:
            await self.handler.close()


APPLICATIONS = (
    *(OpenAI, AsyncOpenAI, LiteLLM, AsyncLiteLLM),
    *(Httpx, AsyncHttpx, Httpx2, AsyncHttpx2, Requests, Aiohttp, Dspy, AsyncDspy),
)


class _Reading:
    """Notes one stream, up to where its reader stops: how much more is in that piece depends on timing."""

    def __init__(self, application, reader):
        self._application, self._stops_at, self.data = application, reader.stops_at, b""
        self._unpack, application.is_packed = zlib.decompressobj(31).decompress, False

    def take(self, piece):
        """Returns whether to stop."""
        if hasattr(piece, "model_dump"):
            piece = json.dumps(
                piece.model_dump(exclude_unset=True, exclude={"id", "created"}, warnings=False)
            )
        piece = piece.encode() if isinstance(piece, str) else piece
        self.data += self._unpack(piece) if self._application.is_packed else piece
        if self._stops_at and self._stops_at in self.data:
            self.data = self.data.partition(self._stops_at)[0]
            return True
        return False

    def __enter__(self):
        return self

    def __exit__(self, kind, error, _traceback):
        is_unsure = error and self._application.loses_data_at_errors
        self._application.seen.append((None if is_unsure else self.data, kind, getattr(error, "body", None)))
        return isinstance(error, Exception)


def _read(application, number, reader):
    def pieces():
        with application.opened(number, reader.way) as source:
            yield from source

    with _Reading(application, reader) as reading:
        if reader.leaves_by == "dropping":  # its `with` then ends in a finalizer
            any(map(reading.take, pieces()))
            return
        with application.opened(number, reader.way) as source:
            if any(map(reading.take, source)) and reader.leaves_by == "raising":
                raise HookError


async def _read_async(application, number, reader):
    """A cancel strikes in the wait for the next piece, or in a wait of the application's own."""

    async def pieces():
        async with application.opened(number, reader.way) as source:
            async for piece in source:
                yield piece

    async def read(cancel):
        async with application.opened(number, reader.way) as source:
            has_stopped = False
            async for piece in source:
                if not has_stopped and (has_stopped := reading.take(piece)):
                    if reader.leaves_by == "raising":
                        raise HookError
                    if not cancel:
                        break
                    cancel()
                    if reader.way % 3 == 0:
                        await asyncio.sleep(PATIENCE)

    with _Reading(application, reader) as reading:
        if reader.leaves_by == "anyio":
            with anyio.CancelScope() as scope:
                await read(scope.cancel)
            application.seen.append(scope.cancelled_caught)
        elif reader.leaves_by == "timeout":
            async with asyncio.timeout(None) as deadline:
                await read(lambda: deadline.reschedule(asyncio.get_running_loop().time() + 0.002))
        elif reader.leaves_by == "dropping":  # the loop then closes it in a task
            async for piece in pieces():
                if reading.take(piece):
                    break
        else:
            await read(None)


def run(kind, url, hook, readers, note_left):
    """All that the application sees of its streams, and then of a plain request."""

    async def main():
        application = kind(url, hook)
        for number, reader in enumerate(readers):
            await _read_async(application, number, reader)
            note_left(number)
        return [*application.seen, await application.get()]

    if kind.is_async:
        return asyncio.run(main())
    application = kind(url, hook)
    for number, reader in enumerate(readers):
        _read(application, number, reader)
        note_left(number)
    return [*application.seen, application.get()]
