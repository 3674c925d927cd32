"""Saves the telemetry when the process ends: normally, through `os._exit`, or on SIGTERM.

Python runs `atexit` only for the first. The workers of Celery, RQ and multiprocessing leave through
`os._exit`, and uvicorn ends a graceful stop by raising SIGTERM again with its default action.
"""

import atexit
import contextlib
import functools
import os
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any, NoReturn, Protocol

from otel_cache.faults import Guard
from otel_cache.telemetry.sigterm import DefaultSigterm, Replacement

# How long an exit waits for a backend. Encoding thousands of series takes seconds more on a busy machine,
# so that time is not counted, up to a total inside the 10 seconds that Docker allows before SIGKILL.
IDLE_SECONDS, LONGEST_SECONDS = 3.0, 8.0
# The process counts as working in a slice of the wait in which it used this share of a core.
_SLICE_SECONDS, _BUSY_SHARE = 0.1, 0.05
# Ending open calls takes milliseconds, unless it needs a lock that the dying thread holds.
_CLEAN_UP_SECONDS = 1.0
_CLEANING_UP = Guard("cleaning up at exit")
_EXPORTING = Guard("exporting")


class Outlet(Protocol):
    """Holds telemetry that is not yet exported."""

    has_recorded: bool  # in this process: an idle fork would export its parent's totals again

    def flush(self, timeout: float) -> None:
        """For a process that ends without `atexit`, where nothing else will export."""

    def close(self) -> None:
        """For a process that ends normally."""


def run_within(seconds: float, jobs: Iterable[Callable[[], object]]) -> None:
    """Runs the jobs side by side, and stops waiting for those that are not done in time."""
    deadline = time.monotonic() + seconds
    for thread in _start(jobs):
        thread.join(deadline - time.monotonic())


def wait_for_exports(threads: Iterable[threading.Thread]) -> None:
    """Gives up on a backend that does not answer, but not as soon on an export that is being encoded."""
    deadline, idle_seconds = time.monotonic() + LONGEST_SECONDS, 0.0
    for thread in threads:
        while thread.is_alive() and idle_seconds < IDLE_SECONDS and time.monotonic() < deadline:
            cpu_before = time.process_time()
            thread.join(_SLICE_SECONDS)
            if time.process_time() - cpu_before < _SLICE_SECONDS * _BUSY_SHARE:
                idle_seconds += _SLICE_SECONDS


def _start(jobs: Iterable[Callable[[], object]]) -> list[threading.Thread]:
    def guarded(job: Callable[[], object]) -> None:
        with _EXPORTING:
            job()

    started = []
    for job in jobs:
        thread = threading.Thread(target=guarded, args=(job,), name="otel_cache.flush", daemon=True)
        with contextlib.suppress(RuntimeError):  # Python 3.12 starts no thread once it is shutting down
            thread.start()
            started.append(thread)
    return started


class _Ending:
    def __init__(self) -> None:
        self._clean_ups: dict[tuple[int, Callable[[], None]], None] = {}  # an ordered set, with the pid
        self._outlets: dict[Outlet, None] = {}
        self._sigterm = DefaultSigterm(self._rescue)
        self._exit = Replacement(os, "_exit", self._rescue_and_exit)

    def register(self, clean_up: Callable[[], None]) -> None:
        """`clean_up` must be safe to call twice. It runs in this process only, not in its forks.

        The latest runs first, and all run before any outlet is emptied.
        """
        self._clean_ups[os.getpid(), clean_up] = None
        atexit.unregister(self._clean_up)
        atexit.register(self._clean_up)  # anew, to run before the exit hook of a provider made since

    def watch(self, outlet: Outlet) -> None:
        """Call it again in a fork that has something to lose, and from the main thread if possible."""
        if not self._outlets:
            atexit.unregister(self._close)
            atexit.register(self._close)
        self._outlets[outlet] = None
        self._exit.install()
        self._sigterm.install()

    def unwatch(self, outlet: Outlet) -> None:
        self._outlets.pop(outlet, None)
        if not self._outlets:
            self._exit.remove()
            self._sigterm.remove()

    def _clean_up(self) -> None:
        for pid, clean_up in reversed(list(self._clean_ups)):
            if pid == os.getpid():
                with _CLEANING_UP:
                    clean_up()

    def _close(self) -> None:
        self._clean_up()
        for outlet in list(self._outlets):
            with _CLEANING_UP:
                outlet.close()

    def _rescue(self) -> None:
        if any(pid == os.getpid() for pid, _ in list(self._clean_ups)):
            run_within(_CLEAN_UP_SECONDS, [self._clean_up])
        outlets = [outlet for outlet in list(self._outlets) if outlet.has_recorded]
        wait_for_exports(_start(functools.partial(outlet.flush, LONGEST_SECONDS) for outlet in outlets))

    def _rescue_and_exit(self, real_exit: Callable[[int], NoReturn], status: Any) -> NoReturn:
        try:
            self._rescue()
        finally:
            real_exit(status)


_ending = _Ending()
register, watch, unwatch = _ending.register, _ending.watch, _ending.unwatch
