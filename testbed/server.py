"""A scripted provider, reached through an in-memory transport or over loopback."""

import contextlib
import io
import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


@dataclass
class Answer:
    chunks: object  # an iterable of bytes; an exception in it is raised, and a function is called
    headers: dict = field(default_factory=dict)
    status: int = 200

    def split(self, size):
        data = b"".join(self.chunks)
        return Answer([data[n : n + size] for n in range(0, len(data), size)], self.headers, self.status)

    def __iter__(self):
        for chunk in self.chunks:
            if isinstance(chunk, BaseException):
                raise chunk
            if callable(chunk):
                chunk()
            else:
                yield chunk


@dataclass
class Sent:
    url: str
    headers: dict  # by lower-cased name
    content: bytes
    method: str = "POST"

    @property
    def path(self):
        return urlsplit(self.url).path

    @property
    def body(self):
        return json.loads(self.content or "{}")


class Server:
    """Gives its answers in turn, then repeats the last. An answer may be a function of the request."""

    def __init__(self, *answers, keep_requests=True):
        self._answers, self._keep, self.requests = list(answers), keep_requests, []

    def answer(self, url, headers, content, method="POST"):
        sent = Sent(str(url), {name.lower(): value for name, value in headers.items()}, content, method)
        if self._keep:
            self.requests.append(sent)
        answer = self._answers.pop(0) if len(self._answers) > 1 else self._answers[0]
        if isinstance(answer, BaseException):
            raise answer
        return answer(sent) if callable(answer) else answer

    def http_client(self, httpx, is_async=False):
        def handle(request):
            answer = self.answer(request.url, request.headers, request.content)

            async def chunks():
                for chunk in answer:
                    if isinstance(chunk, bytes):
                        yield chunk
                    else:
                        await chunk

            return httpx.Response(
                answer.status, headers=answer.headers, content=chunks() if is_async else iter(answer)
            )

        client = httpx.AsyncClient if is_async else httpx.Client
        return client(transport=httpx.MockTransport(handle), trust_env=False)

    def send_aws(self, request, **_):
        from botocore.awsrequest import AWSResponse
        from urllib3 import HTTPResponse

        answer = self.answer(request.url, request.headers, request.body)
        raw = HTTPResponse(io.BytesIO(b"".join(answer)), answer.headers, answer.status, preload_content=False)
        return AWSResponse(request.url, answer.status, answer.headers, raw)

    @contextlib.contextmanager
    def on_loopback(self):
        answer_to = self.answer

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self):
                self.close_connection = True
                length = int(self.headers["content-length"] or 0)
                with contextlib.suppress(OSError):  # the client has left, or the script cuts the connection
                    if len(content := self.rfile.read(length)) == length:
                        self.send(answer_to(self.path, self.headers, content, self.command))

            def send(self, answer):
                self.send_response(answer.status)
                is_chunked = "content-length" not in answer.headers
                framing = {"transfer-encoding": "chunked"} if is_chunked else {}
                for name, value in {**answer.headers, **framing, "connection": "close"}.items():
                    self.send_header(name, value)
                self.end_headers()
                for chunk in answer:
                    self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk) if is_chunked else chunk)
                self.wfile.write(b"0\r\n\r\n" * is_chunked)

            do_GET = do_DELETE = do_POST

            def log_message(self, *_):
                pass

        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
            try:
                yield f"http://127.0.0.1:{server.server_port}"
            finally:
                server.shutdown()
