"""Real SDK clients that talk to a scripted server. They work on the oldest supported releases too."""

import contextlib
import functools
import importlib
import sys

KEY = "test-key"
HI = [{"role": "user", "content": "Hello"}]


def httpx_of(sdk):
    """httpx or httpx2, whichever this release is built on."""
    packages = (base.__module__.partition(".")[0] for base in sdk.DefaultHttpxClient.__mro__)
    return importlib.import_module(next(name for name in packages if name.startswith("httpx")))


def _stainless(sdk, kind, server, is_async, options):
    sdk = importlib.import_module(sdk)
    http_client = server.http_client(httpx_of(sdk), is_async)
    return getattr(sdk, "Async" * is_async + kind)(
        **{"max_retries": 0, "http_client": http_client, **options}
    )


def openai(server, is_async=False, kind="OpenAI", **options):
    return _stainless("openai", kind, server, is_async, {"api_key": KEY, **options})


def anthropic(server, is_async=False, kind="Anthropic", **options):
    credentials = {
        "AnthropicBedrock": {"aws_access_key": KEY, "aws_secret_key": KEY, "aws_region": "us-east-1"},
        "AnthropicVertex": {"access_token": KEY, "region": "us-east5", "project_id": "demo"},
    }.get(kind, {"api_key": KEY})
    return _stainless("anthropic", kind, server, is_async, credentials | options)


def mistral(server, **options):
    try:
        from mistralai.client import Mistral
    except ImportError:
        from mistralai import Mistral

    httpx = getattr(sys.modules[Mistral.__module__], "httpx", None) or importlib.import_module("httpx")
    transports = {"client": server.http_client(httpx), "async_client": server.http_client(httpx, True)}
    server.client = Mistral(**{"api_key": KEY, **transports, **options})  # old releases close when collected
    return server.client


@functools.cache
def _aws_session(key):
    import boto3

    return boto3.Session(aws_access_key_id=key, aws_secret_access_key=key, region_name="us-east-1")


def bedrock(server, key=KEY, service="bedrock-runtime", attempts=1):
    from botocore.config import Config

    client = _aws_session(key).client(
        service, config=Config(retries={"total_max_attempts": attempts}, parameter_validation=False)
    )
    client.meta.events.register("before-send", server.send_aws)
    return client


@contextlib.contextmanager
def gemini(server, key=KEY):
    """On loopback, because old releases take no transport."""
    from google import genai

    with server.on_loopback() as url:
        yield genai.Client(api_key=key, vertexai=False, http_options={"base_url": url})
