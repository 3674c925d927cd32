"""Follows a response body as the application reads it, on any client. It changes nothing."""

import zlib
from collections.abc import Callable, Iterable

from otel_cache.faults import is_from_signal_handler
from otel_cache.runtime.call import Call
from otel_cache.runtime.stream_usage import Target
from otel_cache.wire.asked_usage import Survey

Decoder = Callable[[bytes], Iterable[bytes]]


class Watcher:
    """Whatever the application holds the response by holds this, so it is collected with the response."""

    decoder: Decoder | None = None  # for a body that the application takes compressed
    room = 0  # how many of the next chunks need not pass through `see`, as `Call.hear` describes

    def __init__(self, call: Call, target: Target | None = None) -> None:
        """`target` learns from a chat stream for which the application has not asked for usage."""
        self.call, self._target = call, target
        self._survey = Survey() if target and target.may_ask and not target.needs_asking else None

    def see(self, chunk: bytes) -> None:
        call = self.call
        if self.decoder is not None:
            self._see_compressed(self.decoder, chunk)
        else:
            if self._survey is not None:
                self._survey.feed(chunk)
            self.room = call.hear(chunk)
        if self._target is not None and (call.reply.has_finished or call.reply.error_type):
            self._teach()

    def see_end(self) -> None:
        self.call.reply.is_exhausted = True
        self.call.end()
        self._teach()

    def see_whole(self, body: bytes) -> None:
        if self._survey is not None:
            self._survey.feed(body)
        self.call.hear_body(body)
        self.see_end()

    def _teach(self) -> None:
        if self._target is not None:
            self._target.note_stream(self.call.reply, self._survey, was_asked=self.call.is_asked)

    def _see_compressed(self, decoder: Decoder, chunk: bytes) -> None:
        try:
            for piece in () if self.call.reply.is_unreadable else decoder(chunk):
                if self._survey is not None:
                    self._survey.feed(piece)
                self.call.hear(piece)
        except Exception as error:  # the application's own decoder is about to raise it too
            if is_from_signal_handler(error):
                raise
            self.call.reply.is_unreadable = True

    def __del__(self) -> None:
        if self.call.kept_alive is None:  # otherwise the generator that reads it is about to read on
            self.call.leave()


def decoder_for(encoding: str | None) -> Decoder | None:
    """For clients that lend none. What zlib does not know makes the body unreadable."""
    if not encoding or encoding == "identity":
        return None
    inflate = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress  # with a gzip or a zlib header
    return lambda chunk: (inflate(chunk),)
