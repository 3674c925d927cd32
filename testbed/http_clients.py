"""A POST from the client above each seam, read line by line as an application would.

Bedrock's clients take the operation from the URL, and each of their events is a line.
"""

import asyncio
import contextlib
import functools
import importlib
import json
from typing import NamedTuple
from urllib.parse import urlsplit

from testbed.clients import KEY
from testbed.groups import package
from testbed.programs import HANG, eventually


class Post(NamedTuple):
    url: str
    body: dict
    key: str = KEY
    timeout: float = HANG  # for each read

    @property
    def options(self):
        return {"url": self.url, "json": self.body, "headers": {"x-api-key": self.key}}


# Each of these is a context manager that gives the status and an iterator of lines.


@contextlib.contextmanager
def _httpx(name, post):
    with (
        importlib.import_module(name).Client(**_httpx_options(post)) as client,
        client.stream("POST", **post.options) as response,
    ):
        yield response.status_code, response.iter_lines()


@contextlib.asynccontextmanager
async def _httpx_async(name, post):
    async with (
        importlib.import_module(name).AsyncClient(**_httpx_options(post)) as client,
        client.stream("POST", **post.options) as response,
    ):
        yield response.status_code, response.aiter_lines()


def _httpx_options(post):
    """Loading the certificates for each client would take longer than its request."""
    return {"trust_env": False, "verify": False, "timeout": (HANG, post.timeout, HANG, HANG)}


@contextlib.contextmanager
def _requests(post):
    import requests

    with requests.post(**post.options, stream=True, timeout=(HANG, post.timeout)) as response:
        yield response.status_code, response.iter_lines(chunk_size=None)


@contextlib.asynccontextmanager
async def _aiohttp(post):
    import aiohttp

    async with (
        aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(sock_read=post.timeout)) as session,
        session.post(**post.options) as response,
    ):
        yield response.status, response.content


def _for_dspy(post):
    transports, body = package("dspy._vendor.lm15.transports"), json.dumps(post.body).encode()
    headers = [("x-api-key", post.key), ("Content-Length", str(len(body)))]
    return transports, transports.TransportRequest("POST", post.url, headers, body, read_timeout=post.timeout)


@contextlib.contextmanager
def _dspy(post):
    transports, request = _for_dspy(post)
    with transports.StdlibTransport(max_connections=1) as transport:
        with transport.stream(request) as response:
            assert type(response) is transports.TransportResponse
            yield response.status, response.iter_lines()
        eventually(lambda: transport.pool_stats()["in_use"] == 0)


@contextlib.asynccontextmanager
async def _dspy_async(post):
    transports, request = _for_dspy(post)
    async with transports.StdlibAsyncTransport(max_connections=1) as transport:
        async with transport.stream(request) as response:
            assert type(response) is transports.AsyncTransportResponse
            yield response.status, response.aiter_lines()
        assert transport.pool_stats()["in_use"] == 0


@functools.cache
def _aws_session(module):
    return module.get_session()


def _bedrock_client(post, module, config):
    return _aws_session(module).create_client(
        "bedrock-runtime",
        "us-east-1",
        endpoint_url=post.url.partition("/model/")[0],
        aws_access_key_id=post.key,
        aws_secret_access_key=post.key,
        config=config(read_timeout=post.timeout, retries={"total_max_attempts": 1}),
    )


def _call_bedrock(client, post):
    *_, model, action = urlsplit(post.url).path.split("/")
    if action.startswith("converse"):
        return getattr(client, action.replace("-", "_"))(modelId=model, **post.body)
    return client.invoke_model_with_response_stream(modelId=model, body=json.dumps(post.body))


@contextlib.contextmanager
def _botocore(post):
    import botocore.config
    import botocore.session

    with contextlib.closing(_bedrock_client(post, botocore.session, botocore.config.Config)) as client:
        result = _call_bedrock(client, post)
        with contextlib.closing(result.get("stream") or result["body"]) as events:
            yield 200, iter(events)


@contextlib.asynccontextmanager
async def _aiobotocore(post):
    session, config = package("aiobotocore.session"), package("aiobotocore.config").AioConfig
    async with _bedrock_client(post, session, config) as client:
        result = await _call_bedrock(client, post)
        with contextlib.closing(result.get("stream") or result["body"]) as events:
            yield 200, events


_BLOCKING = {
    "httpx": functools.partial(_httpx, "httpx"),
    "httpx2": functools.partial(_httpx, "httpx2"),
    "requests": _requests,
    "dspy": _dspy,
    "botocore": _botocore,
}
_ASYNC = {
    "httpx-async": functools.partial(_httpx_async, "httpx"),
    "httpx2-async": functools.partial(_httpx_async, "httpx2"),
    "aiohttp": _aiohttp,
    "dspy-async": _dspy_async,
    "aiobotocore": _aiobotocore,
}
CLIENTS, ASYNC_CLIENTS, BEDROCK_CLIENTS = (*_BLOCKING, *_ASYNC), tuple(_ASYNC), ("botocore", "aiobotocore")
PLAIN_CLIENTS = tuple(client for client in CLIENTS if client not in BEDROCK_CLIENTS)


def _take(lines, line, stop):
    """Returns whether to stop."""
    if text := (line.decode(errors="replace") if isinstance(line, bytes) else str(line)).rstrip("\r\n"):
        lines.append(text)
        return stop(text)
    return False


async def send_async(client, post, stop=lambda line: False):
    lines = []
    async with _ASYNC[client](post) as (status, reading):
        async for line in reading:
            if _take(lines, line, stop):
                break
    return status, lines


def send(client, post, stop=lambda line: False):
    """The status, and the lines with text, up to the first for which `stop` is true."""
    if client in _ASYNC:
        return asyncio.run(send_async(client, post, stop))
    lines = []
    with _BLOCKING[client](post) as (status, reading):
        any(_take(lines, line, stop) for line in reading)
    return status, lines
