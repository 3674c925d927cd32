"""Passes a body's chunks through its watcher, and sees how the reading ends.

A reader that stops at the finish reason has been billed in full, and on some formats the usage is the next
event. So the taps read on for a moment before they hang up, where they can interrupt that reading.
"""

import asyncio
import contextlib
import copy
import functools
import inspect
import sys
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent import futures
from itertools import islice
from time import perf_counter
from typing import Any, TypeVar

import wrapt

from otel_cache.intercept.watcher import Watcher
from otel_cache.runtime.finalizers import may_be_in_finalizer
from otel_cache.runtime.process import PROCESS

_Value = TypeVar("_Value")

USAGE_PATIENCE = 0.04  # seconds: close() is promised to take no more than 50 ms longer
_HANG_UP_PATIENCE = 0.01
_READER = "otel_cache.usage"
_MOST_READS_AHEAD = 16  # usage is the next event, unless other choices are still being written


class Tap(wrapt.ObjectProxy):  # type: ignore[type-arg]
    """Stands in for an object deep inside a response. A copy is of the object itself."""

    def __init__(self, wrapped: Any, watcher: Watcher) -> None:
        super().__init__(wrapped)
        self._self_watcher = watcher

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _itself, (self.__wrapped__,)

    def __copy__(self) -> Any:
        return copy.copy(self.__wrapped__)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return copy.deepcopy(self.__wrapped__, memo)


def _itself(value: _Value) -> _Value:
    return value


class BlockingBody:
    """The reading of a body that blocks. Only a thread can bound the wait for its next chunk."""

    _rest: Iterator[bytes] | None = None
    _reading_on: futures.Future[None] | None = None  # done when its thread has hung up

    def __init__(
        self, watcher: Watcher, hang_up: Callable[[], None], interrupt: Callable[[], None] | None
    ) -> None:
        """`interrupt` makes a read that blocks in another thread return. Without it, nothing reads on."""
        self._watcher, self._hang_up, self._interrupt = watcher, hang_up, interrupt
        self._first_to_wait, self._hanging_up = threading.Lock(), threading.Lock()

    def chunks(self, source: Iterator[bytes], *, can_resume: bool = False) -> Iterator[bytes]:
        """With `can_resume`, the application may go on through another iterator once it drops this one."""
        watcher, call = self._watcher, self._watcher.call
        reply, put_off, self._rest = call.reply, call.unread.append, source if self._interrupt else None
        try:
            for chunk in source:
                watcher.see(chunk)
                if reply.has_finished and not (can_resume or reply.usage):
                    call.kept_alive = self._rest  # a collection would close it along with this generator
                yield chunk
                for passed in islice(source, watcher.room) if watcher.room else ():
                    call.last_heard = perf_counter()
                    put_off(passed)
                    yield passed
            watcher.see_end()
        except GeneratorExit:
            if not (self._reading_on or self._awaits_usage()):
                self._rest = call.kept_alive = None
                if not can_resume:
                    call.leave()
            elif not can_resume:
                self.close()
            raise
        except BaseException as error:
            call.end(error)
            raise

    def close(self) -> None:
        if self._reading_on is None:
            if not self._awaits_usage():
                try:
                    self._hang_up()
                finally:
                    self._watcher.call.leave()
                return
            self._reading_on = futures.Future()
        if may_be_in_finalizer():
            PROCESS.finalizers.put(functools.partial(self._wait_for_usage, self._reading_on))
        else:
            self._wait_for_usage(self._reading_on)

    def after_reading_on(self, job: Callable[[], None]) -> None:
        if self._reading_on is None:
            job()
        else:
            self._reading_on.add_done_callback(lambda _: job())

    def __del__(self) -> None:
        if self._reading_on is None and self._awaits_usage():
            self.close()

    def _awaits_usage(self) -> bool:
        return self._rest is not None and self._watcher.call.awaits_usage()

    def _wait_for_usage(self, reading: futures.Future[None]) -> None:
        """Both the application and the finalizers' thread may come here. The first starts the reading."""
        try:
            if self._first_to_wait.acquire(blocking=False):
                threading.Thread(target=self._read_on, args=(reading,), name=_READER, daemon=True).start()
            if not futures.wait([reading], USAGE_PATIENCE).done:
                # Once it has hung up, the connection may be another request's.
                with self._hanging_up, contextlib.suppress(Exception):
                    if self._interrupt and not reading.done():
                        self._interrupt()
                futures.wait([reading], _HANG_UP_PATIENCE)
        except RuntimeError:  # no thread is to be had
            self._stop_reading_on(reading)
        finally:
            self._watcher.call.end()

    def _read_on(self, reading: futures.Future[None]) -> None:
        # The application has left, so nothing that goes wrong now is an error of its call.
        with contextlib.suppress(Exception):
            for chunk in self._rest or ():
                self._watcher.see(chunk)
                if not self._watcher.call.awaits_usage():
                    break
        self._stop_reading_on(reading)

    def _stop_reading_on(self, reading: futures.Future[None]) -> None:
        with self._hanging_up:
            with contextlib.suppress(Exception):
                self._hang_up()
            reading.set_result(None)


class AsyncBody:
    """The reading of an async body.

    A dropped async generator is closed only at a later collection, along with those beneath it. So a task
    reads ahead from the finish reason, whether or not the application comes back for more.
    """

    _reader: asyncio.Task[None] | None = None
    _deadline: asyncio.TimerHandle | None = None  # once it is set, the reader closes the body

    def __init__(
        self, watcher: Watcher, hang_up: Callable[[], Awaitable[None]], *, reads_ahead: bool
    ) -> None:
        self._watcher, self._hang_up, self._reads_ahead = watcher, hang_up, reads_ahead

    async def chunks(self, source: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        watcher, call = self._watcher, self._watcher.call
        reply, put_off, room = call.reply, call.unread.append, 0
        try:
            async for chunk in source:
                if room:
                    room, call.last_heard = room - 1, perf_counter()
                    put_off(chunk)
                    yield chunk
                    continue
                watcher.see(chunk)
                room = watcher.room
                ahead = self._start_reading_ahead(source) if reply.has_finished and not reply.usage else None
                yield chunk
                while ahead and (item := await ahead.get()) is not None:
                    if isinstance(item, Exception):
                        raise item
                    yield item
            watcher.see_end()
        except GeneratorExit:
            await self._stop_reading_ahead(USAGE_PATIENCE)
            raise
        except BaseException as error:
            call.end(error)
            await self._stop_reading_ahead(0)
            raise
        finally:
            if not self._deadline:
                await close_generator(source)

    async def close(self) -> None:
        try:
            await self._stop_reading_ahead(USAGE_PATIENCE)
        finally:
            if not self._deadline:
                await self._hang_up_and_end()

    async def _hang_up_and_end(self) -> None:
        try:
            await self._hang_up()
        finally:
            self._watcher.call.leave()

    async def _stop_reading_ahead(self, patience: float) -> None:
        reader = self._reader
        if reader is None or reader.done() or self._deadline:
            return
        self._deadline = reader.get_loop().call_later(patience, reader.cancel)
        # A collection closes each generator above us too, and the loop logs an error if one is waiting.
        if not _is_collecting_a_generator():
            with shielded():
                await asyncio.wait([reader])

    def _start_reading_ahead(
        self, source: AsyncIterator[bytes]
    ) -> asyncio.Queue[bytes | Exception | None] | None:
        if not (self._reads_ahead and self._reader is None and self._watcher.call.awaits_usage()):
            return None
        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:  # trio
            return None
        ahead: asyncio.Queue[bytes | Exception | None] = asyncio.Queue()
        self._reader = loop.create_task(self._read_ahead(source, ahead), name=_READER)
        self._reader.add_done_callback(lambda _: ahead.put_nowait(None))
        self._watcher.call.kept_alive = self._reader  # a loop holds its tasks weakly
        return ahead

    async def _read_ahead(
        self, source: AsyncIterator[bytes], ahead: asyncio.Queue[bytes | Exception | None]
    ) -> None:
        call = self._watcher.call
        try:
            for _ in range(_MOST_READS_AHEAD):
                ahead.put_nowait(chunk := await anext(source))
                self._watcher.see(chunk)
                if not call.awaits_usage():
                    call.end()
                    break
        except StopAsyncIteration:
            self._watcher.see_end()
        except Exception as error:
            ahead.put_nowait(error)
        finally:
            if self._deadline:
                self._deadline.cancel()
                with contextlib.suppress(Exception):  # there is nobody left to raise it to
                    await close_generator(source)
                    await self._hang_up_and_end()
            call.kept_alive = None


def shielded() -> contextlib.AbstractContextManager[object]:
    """anyio cancels every wait in a cancelled scope, so one of ours would cut short the cleanup around it."""
    anyio = sys.modules.get("anyio")
    return anyio.CancelScope(shield=True) if anyio else contextlib.nullcontext()


async def close_generator(source: Any) -> None:
    """httpx closes the generator that it iterates."""
    if inspect.isasyncgen(source):
        await source.aclose()


def _is_collecting_a_generator() -> bool:
    """asyncio closes a dropped async generator in a task that runs its `aclose()`, which is no coroutine."""
    task = asyncio.current_task()
    return task is not None and not inspect.iscoroutine(task.get_coro())
