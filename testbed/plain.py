"""Calls for programs in which the SDK does not matter. Importing one would take each of them a second."""

import importlib.util

from testbed import answers, clients
from testbed.server import Server

# The oldest SDKs bring httpx, and the newest httpx2.
_httpx = importlib.import_module("httpx2" if importlib.util.find_spec("httpx2") else "httpx")
_client = Server(
    lambda sent: answers.chat_stream(sent) if sent.body["stream"] else answers.as_json(answers.chat())
).http_client(_httpx)


def call(model=answers.GPT, stream=False):
    """Returns the lines of the answer."""
    body = {"model": model, "messages": clients.HI, "stream": stream}
    if stream:
        body["stream_options"] = {"include_usage": True}
    request = _client.build_request("POST", "https://api.openai.com/v1/chat/completions", json=body)
    return _client.send(request, stream=stream).iter_lines()
