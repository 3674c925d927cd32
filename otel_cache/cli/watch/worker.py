"""The one thread that does all the work, in turns, so that the server can always answer."""

import asyncio
import json
import math
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from otel_cache.cli.watch.bodies import Refusal
from otel_cache.faults import logger
from otel_cache.fleet.inputs.spans import Span
from otel_cache.fleet.watch.watcher import Watcher
from otel_cache.report.document import as_document
from otel_cache.report.html import as_html
from otel_cache.report.report import Report

_IDLE_SECONDS = 0.2
_MOST_SHARE_FOR_A_PAGE = 0.1  # of the time, however often it is asked for

_Outcome = TypeVar("_Outcome")


def behind() -> Refusal:
    return Refusal(503, "too many calls are waiting, for want of CPU or of --memory")


class Worker:
    def __init__(self, watcher: Watcher) -> None:
        self._watcher, self._thread = watcher, ThreadPoolExecutor(1, "otel_cache.watch")
        self._pages: dict[object, tuple[float, str]] = {}  # each with the moment until which it is served

    @property
    def is_full(self) -> bool:
        return self._watcher.is_full

    async def take(self, spans: Iterable[Span]) -> int:
        """Returns how many could not be read. `spans` is iterated in the thread."""
        return await self._run(lambda: self._take(spans))

    async def page(self) -> str:
        return await self._run(lambda: self._rendered(as_html))

    async def document(self) -> str:
        return await self._run(lambda: self._rendered(_as_json))

    def warn(self, note: str) -> None:
        self._thread.submit(self._watcher.warn, note)

    async def keep_judging(self) -> None:
        while True:
            if not await self._run(lambda: self._judge(time.monotonic())):
                await asyncio.sleep(_IDLE_SECONDS)

    def finish(self) -> None:
        """Judges all that still wait."""
        self._thread.shutdown()
        while self._judge(math.inf):
            pass

    async def _run(self, job: Callable[[], _Outcome]) -> _Outcome:
        return await asyncio.wrap_future(self._thread.submit(job))

    def _take(self, spans: Iterable[Span]) -> int:
        if self.is_full:
            raise behind()
        return self._watcher.take(spans, time.monotonic(), time.time())

    def _judge(self, moment: float) -> bool:
        """Whether more may be due."""
        try:
            return self._watcher.judge_due(moment)
        except Exception:
            logger.exception("The analysis failed.")
            self._watcher.warn(
                "The analysis failed on some calls, so the totals are too low. The log has more."
            )
            return True

    def _rendered(self, render: Callable[[Report], str]) -> str:
        good_until, text = self._pages.get(render, (-math.inf, ""))
        if time.monotonic() > good_until:
            began, cpu_before = time.monotonic(), time.thread_time()
            text = render(self._watcher.report())
            self._pages[render] = began + (time.thread_time() - cpu_before) / _MOST_SHARE_FOR_A_PAGE, text
        return text


def _as_json(report: Report) -> str:
    return json.dumps(as_document(report))
