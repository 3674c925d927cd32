"""Where tasks run: in this process, on this machine's cores, or on a Dask cluster."""

import contextlib
import functools
import gc
import itertools
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from typing import TypeVar

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")

_TASKS_A_WORKER = 3  # that are under way or waiting, so that one slow task leaves no worker idle


class EngineError(Exception):
    """Its message says why the work could not be done."""


class Engine:
    """Runs tasks in this process."""

    def map(
        self, work: Callable[[Task], Outcome], tasks: Iterable[Task], worth: int = 2
    ) -> Iterator[Outcome]:
        """In order. Starting other processes pays from `worth` tasks on."""
        return (without_collection(work, task) for task in tasks)

    def close(self) -> None:
        pass


class Processes(Engine):
    def __init__(self, jobs: int | None) -> None:
        """Without `jobs`, there is one for each core, where that pays."""
        self._jobs, self._is_asked_for = jobs or cores(), jobs is not None
        self._pool: ProcessPoolExecutor | None = None

    def map(
        self, work: Callable[[Task], Outcome], tasks: Iterable[Task], worth: int = 2
    ) -> Iterator[Outcome]:
        if self._pool is None:
            tasks, worth = iter(tasks), 2 if self._is_asked_for else worth
            first = list(itertools.islice(tasks, worth))
            tasks = itertools.chain(first, tasks)
            if self._jobs == 1 or len(first) < worth:
                yield from super().map(work, tasks)
                return
            self._pool = ProcessPoolExecutor(self._jobs, initializer=_follow_parent)
        try:
            yield from in_order(self._pool.submit, self._jobs, work, tasks)
        except BrokenExecutor:
            raise EngineError("a worker was killed, perhaps for lack of memory. Try fewer --jobs.") from None

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_order(
    submit: Callable[[Callable[[], Outcome]], Future[Outcome]],
    workers: int,
    work: Callable[[Task], Outcome],
    tasks: Iterable[Task],
) -> Iterator[Outcome]:
    """`Executor.map` would take all of the tasks at once."""
    pending: deque[Future[Outcome]] = deque()
    for task in tasks:
        pending.append(submit(functools.partial(without_collection, work, task)))
        if len(pending) >= _TASKS_A_WORKER * workers:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def without_collection(work: Callable[[Task], Outcome], task: Task) -> Outcome:
    with no_collection():
        return work(task)


@contextlib.contextmanager
def no_collection() -> Iterator[None]:
    """The analysis makes no cycles, and searching its model for them takes a seventh of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _follow_parent() -> None:
    """A worker leaves Ctrl-C to the command, and ends with it however it ends."""

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=wait, daemon=True).start()
