"""Asks for a stream's usage just above the transport, so that hooks, auth and redirects see none of it."""

import contextlib
import functools
from collections.abc import AsyncIterator, Iterable, Iterator
from typing import Any

from otel_cache.faults import is_from_signal_handler
from otel_cache.intercept.failures import may_be_billed, status_of
from otel_cache.intercept.sending import Sending
from otel_cache.intercept.taps import close_generator
from otel_cache.runtime.stream_usage import ERROR_EVENT, NO_ANSWER, Target
from otel_cache.wire.asked_usage import Refusal, UsageFilter


class Asking:
    """Stands in for the transport, and then for the stream of its answer.

    The answer is handed over as soon as its headers come. If it then opens with a refusal, the body of the
    answer to the application's own request takes its place.
    """

    _decoder: Any = None
    _was_refused = _is_closed = False

    def __init__(self, httpx: Any, transport: Any, sending: Sending, target: Target) -> None:
        self._httpx, self._transport, self._sending, self._target = httpx, transport, sending, target
        self._client, self._own_body = sending.sender
        self._filter = UsageFilter(
            sending.call.hear_event,
            keeps_nulls=target.has_own_nulls,
            may_refuse=target.may_have_refused(ERROR_EVENT),
        )

    def handle_request(self, request: Any) -> Any:
        if changed := self._changed(request):
            with self._unless_refused():
                response = self._transport.handle_request(changed)
                if not self._is_refusal(response.status_code):
                    return self._shown(response, response.read() if _is_whole(response) else None)
                response.close()
        return self._own_answer(self._transport.handle_request(request))

    async def handle_async_request(self, request: Any) -> Any:
        if changed := self._changed(request):
            with self._unless_refused():
                response = await self._transport.handle_async_request(changed)
                if not self._is_refusal(response.status_code):
                    return self._shown(response, await response.aread() if _is_whole(response) else None)
                await response.aclose()
        return self._own_answer(await self._transport.handle_async_request(request))

    def __iter__(self) -> Iterator[bytes]:
        try:
            for piece in self._source:
                yield self._filter.feed(self._decode(piece) if self._decoder else piece)
            yield self._rest()
        except Exception as error:
            if self._is_refused_opening(error):
                self._source.close()
                with self._sending.resumed():
                    own = self._own_answer(self._transport.handle_request(self._request))
                if self._go_on_with(own):
                    yield from self
                    return
                own.close()
            yield self._filter.give_up()
            if not isinstance(error, Refusal):
                raise

    async def __aiter__(self) -> AsyncIterator[bytes]:
        pieces = aiter(self._source)
        try:
            async for piece in pieces:
                yield self._filter.feed(self._decode(piece) if self._decoder else piece)
            yield self._rest()
        except Exception as error:
            if self._is_refused_opening(error):
                await close_generator(pieces)
                await self._source.aclose()
                with self._sending.resumed():
                    own = self._own_answer(await self._transport.handle_async_request(self._request))
                if self._go_on_with(own):
                    async for piece in (pieces := aiter(self)):
                        yield piece
                    return
                await own.aclose()
            yield self._filter.give_up()
            if not isinstance(error, Refusal):
                raise
        finally:
            await close_generator(pieces)

    def close(self) -> None:
        self._is_closed = True
        self._source.close()

    async def aclose(self) -> None:
        self._is_closed = True
        await self._source.aclose()

    def _changed(self, request: Any) -> Any:
        """None where a hook, a redirect or an auth flow has put another body in the application's place."""
        self._request, content = request, self._sending.asking
        if content is None or request.stream is not self._own_body:
            return None
        self._sending.call.is_asked, length = True, b"%d" % len(content)
        headers = [(n, length if n.lower() == b"content-length" else v) for n, v in request.headers.raw]
        return self._httpx.Request(
            request.method, request.url, headers=headers, content=content, extensions=request.extensions
        )

    @contextlib.contextmanager
    def _unless_refused(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self._is_refusing_error(error):
                raise

    def _is_refusal(self, status: int) -> bool:
        if self._target.may_have_refused(status):
            self._target.note_refusal(status)
            self._was_refused, self._sending.asking, self._sending.call.is_asked = True, None, False
        return self._was_refused

    def _is_refusing_error(self, error: Exception) -> bool:
        """A transport can be made to raise for a status, and a server can refuse by hanging up."""
        if status := ERROR_EVENT if isinstance(error, Refusal) else status_of(error):
            return self._is_refusal(status)
        is_hang_up = may_be_billed(error) and not isinstance(
            error, self._httpx.TimeoutException | TimeoutError
        )
        if is_hang_up and not is_from_signal_handler(error) and self._is_refusal(NO_ANSWER):
            self._sending.call.has_lost_attempt = True
        return self._was_refused

    def _is_refused_opening(self, error: Exception) -> bool:
        if self._was_refused or self._is_closed or self._client.is_closed:
            return False
        return (isinstance(error, Refusal) or not self._filter.has_begun) and self._is_refusing_error(error)

    def _own_answer(self, response: Any) -> Any:
        if self._was_refused:
            self._target.note_own_answer(response.status_code)
        return response

    def _shown(self, response: Any, whole: bytes | None) -> Any:
        """The application gets fewer bytes, decoded, and may pass the headers on."""
        if not response.is_success:
            return response
        self._headers, self._extensions = response.headers, response.extensions
        had_length = "content-length" in response.headers
        self._read_from(response)
        if whole is None:
            response.stream = self
            return response
        self._decoder = None
        body = self._filter.feed(whole) + self._rest()
        if had_length:
            response.headers["content-length"] = str(len(body))
        stream = self._httpx.ByteStream(body)
        shown = self._httpx.Response(
            response.status_code, headers=response.headers, stream=stream, extensions=response.extensions
        )
        if isinstance(response.stream, self._httpx.ByteStream):  # httpx reads those as it makes them
            shown.read()
        return shown

    def _go_on_with(self, own: Any) -> bool:
        """An error status comes too late to be shown, so the application then gets the refusal."""
        if own.is_success:
            self._filter.start_over()
            self._read_from(own)
            self._headers.clear()
            self._headers.update(own.headers)
            self._extensions.update(own.extensions)
        return bool(own.is_success)

    def _read_from(self, response: Any) -> None:
        self._source, encoding = response.stream, response.headers.pop("content-encoding", None)
        self._decoder = encoding and content_decoder(self._httpx, encoding)
        response.headers.pop("content-length", None)

    def _decode(self, piece: bytes) -> bytes:
        return b"".join(decoded_pieces(self._decoder.decode(piece)))

    def _rest(self) -> bytes:
        flushed = b"".join(decoded_pieces(self._decoder.flush())) if self._decoder else b""
        rest = self._filter.feed(flushed) + self._filter.finish()
        if not (self._filter.has_begun or self._was_refused) and self._target.may_have_refused(NO_ANSWER):
            raise Refusal  # a gateway may end its stream with no word of why
        return rest


@functools.cache
def asking_for(httpx: Any) -> type[Asking]:
    """httpx checks the type of a stream."""
    return type("Asking", (Asking, httpx.SyncByteStream, httpx.AsyncByteStream), {})


def content_decoder(httpx: Any, encoding: str) -> Any:
    blank = httpx.Response(200, headers={"content-encoding": encoding}, stream=httpx.ByteStream(b""))
    return blank._get_content_decoder()


def decoded_pieces(decoded: bytes | Iterable[bytes]) -> Iterable[bytes]:
    """A decoder of httpx returns bytes, and one of httpx2 yields them."""
    return [decoded] if isinstance(decoded, bytes) else decoded


def _is_whole(response: Any) -> bool:
    """Whether the transport has read the answer, or it is no stream and so may be an error under a 200."""
    headers = response.headers
    is_json = "json" in headers.get("content-type", "") and "content-length" in headers
    return bool(response.is_success and (response.is_stream_consumed or is_json))
