"""The body of a urllib3 response, which requests and botocore both hand to the application."""

from collections.abc import Iterator, Mapping
from typing import Any

from otel_cache.intercept.taps import BlockingBody, Tap
from otel_cache.intercept.watcher import Watcher, decoder_for

_CHUNK_SIZE = 2**16  # urllib3's own default


class RawTap(Tap):
    def __init__(self, raw: Any, watcher: Watcher, headers: Mapping[str, str], *, can_resume: bool) -> None:
        """`headers` has lower-cased names."""
        super().__init__(raw, watcher)
        length = headers.get("content-length", "")
        # A reader that knows the length makes no last, empty read.
        self._self_unread = int(length) if length.isdecimal() and "content-encoding" not in headers else -1
        self._self_decoder = decoder_for(headers.get("content-encoding"))
        self._self_can_resume = can_resume
        # Before urllib3 2.3, nothing can interrupt a read.
        self._self_body = BlockingBody(watcher, raw.close, getattr(raw, "shutdown", None))

    def stream(self, amt: int | None = _CHUNK_SIZE, decode_content: bool | None = None) -> Iterator[bytes]:
        self._note_decoding(decode_content)
        raw = self.__wrapped__
        # An adapter of the application's own may give requests a plain file.
        chunks = (
            raw.stream(amt, decode_content=decode_content)
            if hasattr(raw, "stream")
            else iter(lambda: raw.read(amt), b"")
        )
        return self._self_body.chunks(chunks, can_resume=self._self_can_resume)

    def read_chunked(self, amt: int | None = None, decode_content: bool | None = None) -> Iterator[bytes]:
        self._note_decoding(bool(decode_content))
        return self._self_body.chunks(self.__wrapped__.read_chunked(amt, decode_content), can_resume=True)

    def read(self, amt: int | None = None, decode_content: bool | None = None, **more: Any) -> bytes:
        return self._read_with(
            self.__wrapped__.read, amt, decode_content, more, reads_all=amt is None or amt < 0
        )

    def read1(self, amt: int | None = None, decode_content: bool | None = None) -> bytes:
        return self._read_with(self.__wrapped__.read1, amt, decode_content, {}, reads_all=False)

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        data = self.read(len(view))
        view[: len(data)] = data
        return len(data)

    def readline(self, size: int | None = -1) -> bytes:
        line = bytearray()
        while len(line) != size and not line.endswith(b"\n") and (byte := self.read(1)):
            line += byte
        return bytes(line)

    def readlines(self, hint: int | None = -1) -> list[bytes]:
        lines, size = [], 0
        while not 0 < (hint or 0) <= size and (line := self.readline()):
            lines.append(line)
            size += len(line)
        return lines

    def __iter__(self) -> Iterator[bytes]:
        return type(self.__wrapped__).__iter__(self)  # type: ignore[no-any-return]  # it splits `stream()`

    def __enter__(self) -> "RawTap":
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

    def close(self) -> None:
        self._self_body.close()

    def release_conn(self) -> None:
        """requests calls it right after `close`. The pool must not get a connection that is being read."""
        if release := getattr(self.__wrapped__, "release_conn", None):
            self._self_body.after_reading_on(release)

    def _note_decoding(self, decode_content: bool | None) -> None:
        decodes = (
            getattr(self.__wrapped__, "decode_content", False) if decode_content is None else decode_content
        )
        self._self_watcher.decoder = None if decodes else self._self_decoder

    def _read_with(
        self,
        read: Any,
        amt: int | None,
        decode_content: bool | None,
        more: dict[str, Any],
        *,
        reads_all: bool,
    ) -> bytes:
        watcher = self._self_watcher
        self._note_decoding(decode_content)
        try:
            data: bytes = (
                read(amt, **more)
                if decode_content is None
                else read(amt, decode_content=decode_content, **more)
            )
        except BaseException as error:
            watcher.call.end(error)
            raise
        if data:
            watcher.see(data)
            self._self_unread -= len(data)
        if reads_all or (not data and amt != 0) or self._self_unread == 0:
            watcher.see_end()
        return data
