"""The program that these tests stop: a plain module, a WSGI and an ASGI application."""

import os
import time

from testbed import plain


def say(word):
    os.write(1, f"<{word}>\n".encode())


def call(times=1, stream=False):
    for _ in range(times):
        lines = plain.call(stream=stream)
        say("called")
    return lines if stream else None


def idle():
    say("ready")
    while True:
        time.sleep(1)  # Python handles a signal that comes just before a sleep only after it


def wsgi(_environ, start_response):
    call()
    start_response("200 OK", [])
    return []


async def asgi(scope, _receive, send):
    if scope["type"] == "http":
        call()
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body"})
