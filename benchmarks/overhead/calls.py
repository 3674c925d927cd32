"""The calls to measure: real SDK clients on in-memory transports."""

import functools
import itertools
import json
import time

import anthropic
import httpx2
import openai
from google import genai

from benchmarks.overhead import prompts
from testbed import answers
from testbed.answers import CLAUDE, GEMINI, GPT, sse

CHUNKS = {"agent's turn": 500, "short turn": 20}  # a tool call is a short answer
APIS = ("chat", "responses", "messages", "gemini")
SHAPES = (*CHUNKS, "small", "400 KB")
MOMENTS = []  # the CPU times at which a request reached the server, and its last byte left it


def _body(api, total, read):
    if api == "chat":
        return answers.chat(usage=answers.chat_usage(total, read))
    if api == "responses":
        body = answers.response()
        body["usage"] |= {"input_tokens": total, "total_tokens": total + 50}
        body["usage"]["input_tokens_details"]["cached_tokens"] = read
        return body
    if api == "messages":
        return answers.message(usage=answers.message_usage(3, read, total - read - 3))
    counts = {"promptTokenCount": total, "cachedContentTokenCount": read, "totalTokenCount": total + 50}
    return answers.gemini(usageMetadata={**counts, "candidatesTokenCount": 50})


def _stream(api, body, chunks):
    """One event a read. A chat stream is asked for its usage, as frameworks ask."""
    if api == "chat":
        first, word, finish, last = answers.chat_events(text="word")
        return [
            sse(first),
            *[sse(word)] * chunks,
            sse(finish),
            sse(last | {"usage": body["usage"]}),
            b"data: [DONE]\n\n",
        ]
    if api == "responses":
        first, last = answers.response_events(usage=body["usage"])
        place = {"item_id": "msg_1", "output_index": 0, "content_index": 0, "sequence_number": 1}
        word = {"type": "response.output_text.delta", **place, "delta": "word", "logprobs": []}
        return [sse(first), *[sse(word)] * chunks, sse(last)]
    if api == "messages":
        first, block, word, *rest = answers.message_events("word")
        first["message"]["usage"] = body["usage"]
        return [sse(first), sse(block), *[sse(word)] * chunks, *map(sse, rest)]
    word = answers.gemini({"text": "word"}, finish=None, usageMetadata=body["usageMetadata"])
    return [frame.replace(b"\n", b"\r\n") for frame in [*[sse(word)] * chunks, sse(body)]]


def _noting_the_time(last_read):
    MOMENTS.append(time.process_time())
    return last_read


@functools.cache
def _client(api, is_async=False):
    """The function that calls, and the list from which the server takes its next answer."""
    waiting = []

    def respond(_request):
        MOMENTS[:] = [time.process_time()]
        kind, reads = waiting.pop()
        reads = itertools.chain(reads[:-1], map(_noting_the_time, reads[-1:]))

        async def async_reads():
            for read in reads:
                yield read

        return httpx2.Response(
            200, headers={"content-type": kind}, content=async_reads() if is_async else reads
        )

    http = (httpx2.AsyncClient if is_async else httpx2.Client)(transport=httpx2.MockTransport(respond))
    if api == "gemini":
        options = {"httpx_async_client" if is_async else "httpx_client": http}
        client = genai.Client(api_key="dummy", vertexai=False, http_options=options)

        def generate(stream, **request):
            models = client.aio.models if is_async else client.models
            return (models.generate_content_stream if stream else models.generate_content)(
                model=GEMINI, **request
            )

        return generate, waiting
    if api == "messages":
        client = (anthropic.AsyncAnthropic if is_async else anthropic.Anthropic)(
            api_key="dummy", http_client=http
        )
        return functools.partial(client.messages.create, model=CLAUDE, max_tokens=1024), waiting
    client = (openai.AsyncOpenAI if is_async else openai.OpenAI)(api_key="dummy", http_client=http)
    resource = client.chat.completions if api == "chat" else client.responses
    return functools.partial(resource.create, model=GPT), waiting


def prepare(api, shape, number, is_async=False):
    """Returns a function that makes the call. Nothing of building the request or the answer is left to it."""
    create, waiting = _client(api, is_async)
    if shape in CHUNKS:
        request, total, read = prompts.agent_turn(api, number)
        request["stream"] = True
        answer = ("text/event-stream", _stream(api, _body(api, total, read), CHUNKS[shape]))
        if api == "chat":
            request["stream_options"] = {"include_usage": True}
    else:
        count, size, total = (1, 40, 20) if shape == "small" else (200, 2000, 100_000)
        request = prompts.conversation(api, count, size) | {"stream": False}
        body = _body(api, total, 0 if shape == "small" else total - 128)
        answer = ("application/json", [json.dumps(body).encode()])

    def call():
        waiting.append(answer)
        return create(**request)

    return call
