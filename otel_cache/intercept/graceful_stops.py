"""Saves the telemetry of the programs that stop gracefully and run no `atexit`.

uvicorn raises the signal again with its default action. The workers of Celery and of `multiprocessing` leave
through `os._exit`.
"""

import contextlib
import functools
import signal
import threading
from typing import Any

import wrapt

from otel_cache.faults import Guard
from otel_cache.intercept.patching import Seam
from otel_cache.telemetry import at_exit

_HOOKING = Guard("hooking the end of a worker")
_SAVING = Guard("saving the telemetry of a worker")
_LAST = -1000  # multiprocessing runs its finalizers from the highest priority down


@functools.cache  # once: the hooks do nothing while nothing is recorded
def hook_workers() -> None:
    wrapt.register_post_import_hook(_hook_celery, "celery.signals")
    wrapt.register_post_import_hook(_hook_multiprocessing, "multiprocessing.util")


def _save(**_: object) -> None:
    with _SAVING:
        at_exit.save()


def _hook_celery(signals: Any) -> None:
    with _HOOKING:
        signals.worker_process_shutdown.connect(_save)


def _hook_multiprocessing(util: Any) -> None:
    def finalize(_: object) -> None:
        util.Finalize(None, _end_child, exitpriority=_LAST)

    with _HOOKING:
        finalize(util)  # this may be a child already
        util.register_after_fork(util, finalize)  # a new child drops the finalizers that it inherits


def _end_child() -> None:
    """Before Python 3.13, a child runs its finalizers first, and then waits for its threads."""
    if not at_exit.is_multiprocessing_child():
        return
    if _awaited_threads() and threading.main_thread().is_alive():
        with _SAVING:
            threading.Thread(target=_save_after_threads, name="otel_cache.flush", daemon=False).start()
    else:
        _save()


def _awaited_threads() -> list[threading.Thread]:
    others = set(threading.enumerate()) - {threading.main_thread(), threading.current_thread()}
    return [thread for thread in others if not thread.daemon]


def _save_after_threads() -> None:
    while threads := _awaited_threads():
        with contextlib.suppress(RuntimeError):  # it is only just starting
            threads[0].join()
    _save()


async def _shutdown(wrapped: Any, server: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    try:
        return await wrapped(*args, **kwargs)
    finally:
        # After Ctrl-C, or where the application stopped the server itself, the process goes on to `atexit`.
        if set(getattr(server, "_captured_signals", [signal.SIGTERM])) - {signal.SIGINT}:
            _save()


SEAMS = (Seam("uvicorn", ("uvicorn.server",), {"Server": {"shutdown": _shutdown}}),)
