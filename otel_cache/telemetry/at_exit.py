"""Ends the open calls and exports what is waiting, as the process ends."""

import atexit
import contextlib
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable
from typing import Protocol

from otel_cache.faults import Guard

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

    has_recorded: bool  # since `save`, and in this process: an idle fork would export its parent's totals

    def start_flush(self, timeout: float) -> list[threading.Thread]: ...

    def after_fork(self) -> None: ...

    def close(self) -> None: ...


OUTLETS: set[Outlet] = set()
_clean_ups: dict[tuple[int, Callable[[], None]], None] = {}  # an ordered set, with the pid


def register(clean_up: Callable[[], None]) -> None:
    """`clean_up` must be safe to call twice. It runs before any export, in this process and in no fork."""
    _clean_ups[os.getpid(), clean_up] = None
    atexit.unregister(_before_providers_exit)
    atexit.register(_before_providers_exit)  # anew, to run before the exit hook of a provider made since


def watch(outlet: Outlet) -> None:
    if not OUTLETS:
        atexit.unregister(_close)
        atexit.register(_close)
    OUTLETS.add(outlet)


def save() -> None:
    """For a process that is about to end without `atexit`."""
    if any(pid == os.getpid() for pid, _ in _clean_ups.copy()):
        join_within(_CLEAN_UP_SECONDS, start_threads([_clean_up]))
    for outlet in export():
        outlet.has_recorded = False  # where two hooks run, the second does not wait again


def export() -> list[Outlet]:
    """Empties the outlets that have something to lose, and returns them. Open calls go on."""
    outlets = [outlet for outlet in OUTLETS.copy() if outlet.has_recorded]
    wait_for_exports([thread for outlet in outlets for thread in outlet.start_flush(LONGEST_SECONDS)])
    return outlets


def is_multiprocessing_child() -> bool:
    module = sys.modules.get("multiprocessing.process")
    # By name too, because a spawned worker imports the main module before it is told of its parent.
    return module is not None and bool(
        module.parent_process() or module.current_process().name != "MainProcess"
    )


def start_threads(jobs: Iterable[Callable[[], object]]) -> list[threading.Thread]:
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


def join_within(seconds: float, threads: Iterable[threading.Thread]) -> None:
    deadline = time.monotonic() + seconds
    for thread in threads:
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


def _clean_up() -> None:
    for pid, clean_up in reversed(_clean_ups.copy()):
        if pid == os.getpid():
            with _CLEANING_UP:
                clean_up()


def _before_providers_exit() -> None:
    _clean_up()
    if is_multiprocessing_child():  # from Python 3.13 it runs `atexit`, but not the hooks that it inherited
        save()


def _close() -> None:
    _clean_up()
    for outlet in OUTLETS.copy():
        with _CLEANING_UP:
            outlet.close()
