"""Chat servers with random habits. Each answer depends on the request alone, so two runs can be compared."""

import contextlib
import json
import threading
import time
import zlib
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from testbed import answers
from testbed.programs import HANG

WORDS = ("one", 'x,"usage":null [DONE]', "thrée")
FINISH_AT = len(WORDS) + 1  # the role comes first
COMPLAINT = {"error": {"message": "Unknown field"}}
REFUSALS = (400, 401, 403, 404, 422, 500, 503, "event", "named event", "json", "empty", "cut", "hang-up")
# Where asking has worked, these are taken for the outage that they would be.
OUTAGES = (401, 503, "empty", "cut", "hang-up")


@dataclass
class Turn:
    """What happens to one stream, whether or not it is asked for usage."""

    status: int = 200
    cut_at: int | None = None  # the first event that is not sent
    is_cut_cleanly: bool = False
    stalls_at: int | None = None  # until the reader has left
    delay: float = 0.0  # after the finish reason


@dataclass
class Habits:
    usage: str
    place: str
    nulls: str
    refusal: object
    refuses_from: int
    line_end: bytes
    separators: tuple
    usage_is_first: bool
    prefix: bytes
    comment: bytes
    gzip: bool
    framing: str
    redirects: bool
    piece: int | None
    turns: list = field(default_factory=list)

    @classmethod
    def drawn(cls, random):
        usage = random.choice(["asked"] * 4 + ["unasked", "unasked", "never"])
        # Nobody who stops at [DONE] can learn that a server sends usage after it, unasked.
        places = ["own chunk"] * 3 + ["empty choice", "finish", "choice", "every chunk"]
        refusal = random.choice(REFUSALS) if random.random() < 0.35 else None
        return cls(
            usage,
            random.choice(places + ["after done"] * (usage == "asked")),
            random.choice(["never", "asked", "asked", "always", "at the finish"]),
            refusal,
            0 if refusal in OUTAGES else random.choice([0, 0, 2]),
            random.choice([b"\n", b"\n", b"\r\n", b"\r\n", b"\r"]),
            random.choice([(",", ":"), (", ", ": ")]),
            random.random() < 0.2,
            random.choice([b""] * 4 + [b"event: message\n"]),
            random.choice([b""] * 3 + [b": busy\n\n"]),
            random.random() < 0.25,
            random.choice(["chunked"] * 4 + ["length", "close"]),
            random.random() < 0.15,
            random.choice([None, None, 7, 61, 10_000]),
        )

    def refuses(self, number):
        return self.refusal if number >= self.refuses_from else None

    def events(self, is_asked):
        sends = self.usage == "unasked" or (is_asked and self.usage == "asked")
        deltas = [{"role": "assistant", "content": ""}, *({"content": word} for word in WORDS)]
        choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
        chunks = [
            {"choices": [each]} for each in [*choices, {"index": 0, "delta": {}, "finish_reason": "stop"}]
        ]
        with_null = {"always": chunks, "asked": chunks * is_asked, "at the finish": chunks[-1:]}
        for chunk in with_null.get(self.nulls, ()):
            chunk["usage"] = None
        carriers = {"finish": chunks[-1:], "choice": chunks[-1]["choices"], "every chunk": chunks}
        if sends and self.place not in carriers:
            chunks.append({"choices": [{"index": 0, "delta": {}}] * (self.place == "empty choice")})
        for carrier in carriers.get(self.place, chunks[-1:]) if sends else ():
            carrier["usage"] = answers.chat_usage()
        events = [*map(self._chunk, chunks), self.event(b"[DONE]")]
        if sends and self.place == "after done":
            events[-2:] = events[:-3:-1]
        return events

    def _chunk(self, members):
        chunk = {
            "id": "c-1",
            "object": "chat.completion.chunk",
            "created": 1,
            "model": answers.GPT,
            **members,
        }
        chunk = dict(sorted(chunk.items(), key=lambda member: self.usage_is_first and member[0] != "usage"))
        return self.event(json.dumps(chunk, separators=self.separators, ensure_ascii=False).encode())

    def event(self, data, prefix=None):
        return ((prefix or self.prefix) + b"data: " + data + b"\n\n").replace(b"\n", self.line_end)


class Run:
    """One application's dealings with a server."""

    def __init__(self, habits):
        self.habits, self.billed, self.received = habits, [], []
        self.has_left = [threading.Event() for _ in habits.turns]


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def handle(self):
        with contextlib.suppress(OSError):  # the reader has left
            super().handle()

    def do_GET(self):
        self.send_whole(200, b"well")

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        run, number = self.server.run, int(body["messages"][0]["content"])
        habits, turn, is_asked = run.habits, run.habits.turns[number], "stream_options" in body
        if habits.redirects and not self.path.startswith("/moved"):
            return self.send_whole(307, b"", location=f"/moved{self.path}")
        run.received.append(number)
        if turn.status != 200:
            return self.send_whole(turn.status, b'{"error": {"message": "Not now"}}')
        if is_asked and (refusal := habits.refuses(number)):
            return self.refuse(habits, refusal)
        run.billed.append(number)
        events = habits.events(is_asked)[: turn.cut_at]
        pauses = {FINISH_AT + 1: lambda: time.sleep(turn.delay)} if turn.delay else {}
        pauses[turn.stalls_at] = lambda: run.has_left[number].wait(HANG)
        return self.send_stream(habits, events, pauses, turn.cut_at is None or turn.is_cut_cleanly)

    def refuse(self, habits, refusal):
        complaint = json.dumps(COMPLAINT).encode()
        if refusal == "hang-up":
            self.close_connection = True
        elif refusal == "json" or isinstance(refusal, int):
            self.send_whole(200 if refusal == "json" else refusal, complaint, **{"set-cookie": "refused=1"})
        else:
            events = {
                "event": [habits.event(complaint), habits.event(b"[DONE]")],
                "named event": [habits.event(b'{"message": "No"}', b"event: error\n")],
            }
            self.send_stream(habits, events.get(refusal, []), {}, refusal != "cut")

    def send_head(self, status, headers):
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def send_whole(self, status, body, **headers):
        self.send_head(status, {"content-type": "application/json", "content-length": len(body), **headers})
        self.wfile.write(body)

    def send_stream(self, habits, events, pauses, ends_cleanly):
        stretches = [[habits.comment.replace(b"\n", habits.line_end)]]  # of events, between the pauses
        for position, event in enumerate(events):
            stretches += [pauses[position], []] if position in pauses else []
            stretches[-1].append(event)
        steps, packer = [], zlib.compressobj(wbits=31)
        for stretch in stretches:
            if callable(stretch):
                steps.append(stretch)
                continue
            data, size = b"".join(stretch), habits.piece
            pieces = [data[n : n + size] for n in range(0, len(data), size)] if size else stretch
            steps += [
                packer.compress(p) + packer.flush(zlib.Z_SYNC_FLUSH) if habits.gzip else p for p in pieces
            ]
        steps += [packer.flush()] * (habits.gzip and ends_cleanly)
        length = sum(len(step) for step in steps if not callable(step)) + (not ends_cleanly)
        framing = {
            "chunked": {"transfer-encoding": "chunked"},
            "length": {"content-length": length},
            "close": {"connection": "close"},
        }
        encoding = {"content-encoding": "gzip"} if habits.gzip else {}
        self.send_head(200, {"content-type": "text/event-stream", **framing[habits.framing], **encoding})
        is_chunked = habits.framing == "chunked"
        for step in filter(None, steps):
            if callable(step):
                step()
            else:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(step), step) if is_chunked else step)
        self.wfile.write(b"0\r\n\r\n" * (is_chunked and ends_cleanly))
        self.close_connection |= not ends_cleanly

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving():
    """A server that keeps its connections alive. Set its `run` before each use."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.block_on_close, server.url = False, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
