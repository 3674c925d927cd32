"""The body of an aiohttp response, by each of the ways that it can be read."""

import asyncio
import contextlib
import sys
from collections.abc import Awaitable
from typing import Any

from otel_cache.intercept import taps
from otel_cache.intercept.taps import Tap


def _streams() -> Any:
    return sys.modules["aiohttp.streams"]


class ContentTap(Tap):
    """Gives the application what aiohttp's own reader does."""

    def __aiter__(self) -> Any:
        return _streams().AsyncStreamIterator(self.readline)

    def iter_chunked(self, n: int) -> Any:
        self.__wrapped__.iter_chunked(n)  # it sizes the buffer
        return _streams().AsyncStreamIterator(lambda: self.read(n))

    def iter_any(self) -> Any:
        return _streams().AsyncStreamIterator(self.readany)

    def iter_chunks(self) -> Any:
        return _streams().ChunkTupleAsyncStreamIterator(self)

    async def read(self, n: int = -1) -> bytes:
        return await self._through(self.__wrapped__.read(n))

    async def readany(self) -> bytes:
        return await self._through(self.__wrapped__.readany())

    async def readexactly(self, n: int) -> bytes:
        return await self._through(self.__wrapped__.readexactly(n))

    async def readline(self, **options: Any) -> bytes:
        return await self.readuntil(b"\n", **({"max_size": options["max_line_length"]} if options else {}))

    async def readuntil(self, separator: bytes = b"\n", **options: Any) -> bytes:
        return await self._through(self.__wrapped__.readuntil(separator, **options))

    async def readchunk(self) -> tuple[bytes, bool]:
        data, ends_chunk = await self._awaited(self.__wrapped__.readchunk())
        return self._see(data), ends_chunk

    def read_nowait(self, n: int = -1) -> bytes:
        return self._see(self.__wrapped__.read_nowait(n))

    def set_exception(self, *args: Any) -> None:
        """aiohttp calls it as the response is released or closed. What has arrived by then was billed."""
        watcher = self._self_watcher
        if watcher.call.is_open:
            with contextlib.suppress(RuntimeError):  # another task is waiting to read
                if data := self.__wrapped__.read_nowait():
                    watcher.see(data)
        self.__wrapped__.set_exception(*args)
        self.leave()

    def leave(self) -> None:
        self._self_watcher.call.leave()

    async def wait_for_usage(self) -> None:
        # The application has left, so a timeout or a lost connection is no error of its call.
        with contextlib.suppress(OSError, RuntimeError, sys.modules["aiohttp"].ClientError):
            if self._self_watcher.call.awaits_usage():
                with taps.shielded():
                    async with asyncio.timeout(taps.USAGE_PATIENCE):
                        while self._self_watcher.call.awaits_usage():
                            self._see(await self.__wrapped__.readany())

    async def _through(self, reading: Awaitable[bytes]) -> bytes:
        return self._see(await self._awaited(reading))

    async def _awaited(self, reading: Awaitable[Any]) -> Any:
        try:
            return await reading
        except asyncio.CancelledError:  # a reader that polls with a timeout comes back for more
            raise
        except BaseException as error:
            self._self_watcher.call.end(error)
            raise

    def _see(self, data: bytes) -> bytes:
        if data:
            self._self_watcher.see(data)
        if self.__wrapped__.at_eof():
            self._self_watcher.see_end()
        return data
